//! A run's request, and the options of a task file.

use std::io::Read;
use std::path::Path;

use lockgate_source::{Code, Diagnostic, NOT_UTF8_SENTENCE, first_line_not_utf8, without_bom};

use crate::document;
use crate::keys::KeyReader;
use crate::options::{Authored, ConfigSource};

pub const MAX_REQUEST_BYTES: usize = 4 << 20;
/// This leaves room for the largest request after the largest frontmatter.
const MAX_TASK_BYTES: u64 = 6 << 20;

/// Where a run's request comes from. A string converts to [`Self::Text`].
#[derive(Clone)]
pub enum RequestSource {
    Text(String),
    /// The path of a task file, whose frontmatter may set options.
    File(String),
    /// Any bytes, as a command reads them from its standard input.
    Bytes(Vec<u8>),
    /// The request of an earlier run.
    Recorded(Request),
}

impl RequestSource {
    /// Reads a command's argument, in which `@PATH` names a task file.
    pub fn from_argument(argument: String) -> Self {
        match argument.strip_prefix('@') {
            Some(path) => Self::File(path.into()),
            None => Self::Text(argument),
        }
    }
}

impl From<String> for RequestSource {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for RequestSource {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

#[derive(Clone)]
pub struct Request {
    pub bytes: Vec<u8>,
    pub extension: String,
    /// How the request was given: `argument`, `task` or `stdin`.
    pub via: &'static str,
}

/// The request, and the options that came with it.
pub(crate) fn read(
    source: RequestSource,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<(Request, Authored), Diagnostic> {
    let text = |bytes, via| (Request { bytes, extension: "txt".into(), via }, Authored::default());
    let (name, (request, options)) = match source {
        RequestSource::Recorded(request) => ("request".into(), (request, Authored::default())),
        RequestSource::Bytes(bytes) => ("stdin".into(), text(bytes, "stdin")),
        RequestSource::Text(request) => ("request".into(), text(request.into_bytes(), "argument")),
        RequestSource::File(path) => (path.clone(), task(&path, diagnostics)?),
    };
    if request.bytes.len() > MAX_REQUEST_BYTES {
        let sentence = "The request passes the limit of 4 MiB. Share large files with --in.";
        return Err(Diagnostic::new(Code::RequestInvalid, name, sentence));
    }
    Ok((request, options))
}

fn task(path: &str, diagnostics: &mut Vec<Diagnostic>) -> Result<(Request, Authored), Diagnostic> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    file.and_then(|file| file.take(MAX_TASK_BYTES).read_to_end(&mut bytes))
        .map_err(|error| Diagnostic::unreadable(path, error))?;
    let extension = Path::new(path).extension().and_then(|extension| extension.to_str());
    let extension = extension.filter(|text| Request::is_extension(text)).unwrap_or("txt");
    let has_fence = document::FRONTMATTER.opens_with_fence(without_bom(&bytes));
    // Any other file is data, which may start as it likes.
    let is_document = extension == "md" || (has_fence && ["markdown", "txt"].contains(&extension));
    // A file that was cut off in the middle of a letter is refused for its size.
    let is_whole = (bytes.len() as u64) < MAX_TASK_BYTES;
    let garbled_line = first_line_not_utf8(&bytes).filter(|_| is_document && is_whole);
    let mut options = Authored::default();
    if is_document && let Some((fields, body)) = document::frontmatter(path, &bytes)? {
        let mut keys = KeyReader::of_file(path, fields, diagnostics);
        options = Authored::read(&mut keys, ConfigSource::Task);
        let before = keys.diagnostics.len();
        keys.finish();
        for diagnostic in &mut diagnostics[before..] {
            diagnostic.sentence += " To pass the file as it is, give it on stdin.";
        }
        bytes = body.to_vec();
    }
    if let Some(line) = garbled_line {
        let sentence = format!("{NOT_UTF8_SENTENCE} To pass the file as it is, give it on stdin.");
        return Err(Diagnostic::new(Code::RequestInvalid, path, sentence).at_line(Some(line)));
    }
    Ok((Request { bytes, extension: extension.into(), via: "task" }, options))
}

impl Request {
    /// Whether `request.<text>` is a name that a request can have.
    pub fn is_extension(text: &str) -> bool {
        (1..=247).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric())
    }
}
