//! A run's changes as a patch that `git apply` takes.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use flate2::read::ZlibEncoder;
use lockgate_record::{Version, ViewChange};
use sha1::{Digest, Sha1};
use similar::TextDiff;

use super::{Changes, path_in_repository};

/// A larger file goes into the patch whole, as a binary one does.
pub(crate) const MAX_TEXT_BYTES: u64 = 16 << 20;
/// After this, a file's diff is still right, but no longer the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(1);
const BINARY_LINE_BYTES: u64 = 52;

/// One side of one file.
struct Side {
    mode: &'static str,
    file: File,
}

/// What a patch says of one side of one file.
pub(crate) struct Blob {
    pub mode: &'static str,
    pub id: String,
    /// `None` for a binary file.
    pub text: Option<String>,
}

impl Changes<'_> {
    /// Writes the patch. Returns the paths that it lacks, because their content is not in the run.
    pub fn write_patch(&self, patch: &mut impl Write) -> io::Result<Vec<&str>> {
        // Git reads a patch's paths from the top of the repository, wherever it is run.
        let within = self.workspace.as_deref().map(path_in_repository).unwrap_or_default();
        let mut lacking = Vec::new();
        for ViewChange { path, before, after } in self.all {
            let (Ok(old), Ok(new)) = (self.side(before), self.side(after)) else {
                lacking.push(path.as_str());
                continue;
            };
            let path = within.join(path);
            let path = &path.to_string_lossy();
            if matches!(before, Some(Version::Link { .. })) {
                write_file(patch, path, old, None)?;
                write_file(patch, path, None, new)?;
            } else {
                write_file(patch, path, old, new)?;
            }
        }
        Ok(lacking)
    }

    fn side(&self, version: &Option<Version>) -> anyhow::Result<Option<Side>> {
        let (mode, sha256) = match version {
            None | Some(Version::Folder) => return Ok(None),
            Some(Version::Link { sha256 }) => ("120000", sha256),
            Some(Version::File { sha256, mode }) if mode & 0o100 != 0 => ("100755", sha256),
            Some(Version::File { sha256, .. }) => ("100644", sha256),
        };
        Ok(Some(Side { mode, file: self.content(sha256)? }))
    }
}

fn write_file(
    patch: &mut impl Write,
    path: &str,
    mut old: Option<Side>,
    mut new: Option<Side>,
) -> io::Result<()> {
    let [before, after] =
        [&mut old, &mut new].map(|side| side.as_mut().map(Side::blob).transpose());
    if write_text(patch, path, before?, after?)? {
        return Ok(());
    }
    writeln!(patch, "GIT binary patch")?;
    write_literal(patch, new)?;
    write_literal(patch, old)
}

/// Writes one file's header and hunks. Returns false, after the header, if a side is binary.
pub(crate) fn write_text(
    patch: &mut impl Write,
    path: &str,
    old: Option<Blob>,
    new: Option<Blob>,
) -> io::Result<bool> {
    let (a, b) = (quoted(&format!("a/{path}")), quoted(&format!("b/{path}")));
    let id = |side: &Option<Blob>| side.as_ref().map_or("0".repeat(40), |blob| blob.id.clone());
    let ids = format!("{}..{}", id(&old), id(&new));
    let (header, from, to) = match (&old, &new) {
        (None, None) => return Ok(true),
        (None, Some(new)) => (format!("new file mode {}\nindex {ids}", new.mode), "/dev/null", &*b),
        (Some(old), None) => {
            (format!("deleted file mode {}\nindex {ids}", old.mode), &*a, "/dev/null")
        }
        (Some(old), Some(_)) => (format!("index {ids} {}", old.mode), &*a, &*b),
    };
    writeln!(patch, "diff --git {a} {b}\n{header}")?;
    let text = |side: Option<Blob>| side.map_or(Some(String::new()), |blob| blob.text);
    let Some((old, new)) = text(old).zip(text(new)) else { return Ok(false) };
    if old != new {
        writeln!(patch, "--- {from}\n+++ {to}")?;
        write_hunks(patch, &old, &new)?;
    }
    Ok(true)
}

/// The library's own printer would take a lone carriage return for the end of a line. Git does not.
fn write_hunks(patch: &mut impl Write, old: &str, new: &str) -> io::Result<()> {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(SEARCH_TIME).diff_slices(&old, &new);
    for hunk in diff.unified_diff().iter_hunks() {
        writeln!(patch, "{}", hunk.header())?;
        for line in hunk.iter_changes() {
            let end =
                if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            write!(patch, "{}{}{end}", line.tag(), line.value())?;
        }
    }
    Ok(())
}

fn write_literal(patch: &mut impl Write, side: Option<Side>) -> io::Result<()> {
    let (size, content): (u64, Box<dyn Read>) = match side {
        Some(Side { file, .. }) => (file.metadata()?.len(), Box::new(file)),
        None => (0, Box::new(io::empty())),
    };
    writeln!(patch, "literal {size}")?;
    let mut deflated = io::BufReader::new(ZlibEncoder::new(content, Default::default()));
    loop {
        let mut line = Vec::new();
        let letter = match (&mut deflated).take(BINARY_LINE_BYTES).read_to_end(&mut line)? as u8 {
            0 => return writeln!(patch),
            count @ ..=26 => b'A' + (count - 1),
            count => b'a' + (count - 27),
        };
        line.resize(line.len().next_multiple_of(4), 0);
        writeln!(patch, "{}{}", char::from(letter), base85::encode(&line))?;
    }
}

impl Side {
    fn blob(&mut self) -> io::Result<Blob> {
        let blob = Blob::read(self.mode, self.file.metadata()?.len(), &self.file)?;
        self.file.rewind()?;
        Ok(blob)
    }
}

impl Blob {
    pub fn read(mode: &'static str, size: u64, mut content: impl Read) -> io::Result<Self> {
        let mut hasher = Sha1::new_with_prefix(format!("blob {size}\0"));
        let mut text = None;
        if size > MAX_TEXT_BYTES {
            io::copy(&mut content, &mut hasher)?;
        } else {
            let mut bytes = Vec::new();
            content.read_to_end(&mut bytes)?;
            hasher.update(&bytes);
            text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        }
        Ok(Self { mode, id: hex::encode(hasher.finalize()), text })
    }
}

/// A path in git's quoting, if it needs that to stay one word on one line.
fn quoted(path: &str) -> String {
    let is_plain = |c: char| !c.is_control() && !matches!(c, '"' | '\\');
    if path.chars().all(|c| is_plain(c) && c != ' ') {
        return path.into();
    }
    let spell = |c: char| match is_plain(c) {
        true => c.to_string(),
        false => c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
    };
    format!("\"{}\"", path.chars().map(spell).collect::<String>())
}
