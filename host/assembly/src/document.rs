//! A Markdown file as fenced YAML frontmatter and a body.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::fault::{Code, Fault};
use crate::keys::{Field, Fields};
use crate::markdown;

const MAX_YAML_BYTES: usize = 1 << 20;
const MAX_YAML_NODES: usize = 100_000;
pub const BOM: &[u8] = b"\xEF\xBB\xBF";
pub(crate) const BOM_SENTENCE: &str =
    "It starts with a byte-order mark. Save it as UTF-8 without one.";

pub const CR_SENTENCE: &str = "Its lines end in a lone CR. Save it with LF or CRLF line ends.";

/// Whether the first line runs on past a carriage return, as in a file from a classic Mac.
pub fn has_cr_line_ends(bytes: &[u8]) -> bool {
    let first_line = bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    first_line.trim_ascii_end().contains(&b'\r')
}

pub(crate) struct Document {
    pub fields: Fields,
    /// With LF line ends, without comments, and trimmed.
    pub body: String,
}

impl Document {
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let (fields, body) = frontmatter(path, bytes)?.ok_or_else(|| {
            let sentence = "It has no frontmatter. Start it with two lines that each hold `---`.";
            let sentence = if has_cr_line_ends(bytes) { CR_SENTENCE } else { sentence };
            Fault::new(Code::FrontmatterInvalid, path, sentence).at_line(Some(1))
        })?;
        Ok(Self { fields, body: markdown::without_comments(&text(body)).trim().into() })
    }
}

/// The frontmatter's keys and the exact bytes after it, or `None` if the file has no opening fence.
pub(crate) fn frontmatter<'a>(
    path: &str,
    bytes: &'a [u8],
) -> Result<Option<(Fields, &'a [u8])>, Fault> {
    let invalid = |sentence| Fault::new(Code::FrontmatterInvalid, path, sentence).at_line(Some(1));
    if has_bom(bytes) {
        return Err(invalid(BOM_SENTENCE));
    }
    if !opens_with_fence(bytes) {
        return Ok(None);
    }
    let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let start = lines.next().unwrap_or_default().len();
    let mut end = start;
    for line in lines {
        if is_fence(line) {
            return Ok(Some((fields(path, &bytes[start..end], 1)?, &bytes[end + line.len()..])));
        }
        end += line.len();
    }
    Err(invalid("Its frontmatter is never closed. End it with a line that holds `---`."))
}

/// In UTF-8, or in either UTF-16.
pub fn has_bom(bytes: &[u8]) -> bool {
    [BOM, b"\xFF\xFE", b"\xFE\xFF"].iter().any(|mark| bytes.starts_with(mark))
}

pub(crate) fn opens_with_fence(bytes: &[u8]) -> bool {
    bytes.split(|byte| *byte == b'\n').next().is_some_and(is_fence)
}

fn is_fence(line: &[u8]) -> bool {
    line.trim_ascii_end() == b"---"
}

/// Prompt text: decoded lossily, with LF line ends.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace("\r\n", "\n")
}

/// The top-level keys of YAML that starts after `lines_before` lines of its file.
pub(crate) fn fields(path: &str, yaml: &[u8], lines_before: u64) -> Result<Fields, Fault> {
    let parsed: Option<BTreeMap<String, Spanned<Value>>> = parse_yaml(path, yaml)
        .map_err(|fault| Fault { line: fault.line.map(|line| line + lines_before), ..fault })?;
    let field = |value: Spanned<Value>| Field {
        line: Some(value.referenced.line() + lines_before),
        value: value.value,
    };
    Ok(parsed.into_iter().flatten().map(|(key, value)| (key, field(value))).collect())
}

/// Parses YAML 1.2 within the limits that hold for every file that Lockgate reads.
pub fn parse_yaml<T: DeserializeOwned>(path: &str, yaml: &[u8]) -> Result<T, Fault> {
    let invalid = |sentence: String| Fault::new(Code::FrontmatterInvalid, path, sentence);
    if yaml.len() > MAX_YAML_BYTES {
        let sentence = "Its YAML passes the limit of 1 MiB. Move long text to the body.";
        return Err(Fault::new(Code::LimitExceeded, path, sentence));
    }
    if has_bom(yaml) {
        return Err(invalid(BOM_SENTENCE.into()));
    }
    let yaml = str::from_utf8(yaml).map_err(|error| {
        let line = yaml[..error.valid_up_to()].split(|byte| *byte == b'\n').count() as u64;
        invalid("Its YAML is not UTF-8. Save it as UTF-8.".into()).at_line(Some(line))
    })?;
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_YAML_NODES,
            max_total_scalar_bytes: 4 * MAX_YAML_BYTES,
        },
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        let words = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        // The parser counts lines from the fence, so its own position would mislead.
        let words = words.split(" at line ").next().unwrap_or_default();
        let fault = match is_limit(&error) {
            true => Fault::new(Code::LimitExceeded, path, format!("{words}. Use fewer aliases.")),
            false => invalid(format!("Fix its YAML: {words}.")),
        };
        fault.at_line(error.location().map(|at| at.line()))
    })
}

fn is_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget};
    match error {
        AliasError { error, .. } => is_limit(error),
        _ => matches!(error, Budget { .. } | AliasReplayLimitExceeded { .. }),
    }
}

/// The `description` of a `SKILL.md`, on one line.
pub fn skill_description(path: &str, bytes: &[u8]) -> Result<String, Fault> {
    let fields = Document::parse(path, bytes)?.fields;
    let Some(Field { value, line }) = fields.get("description") else {
        return Err(Fault::new(
            Code::KeyMissing,
            path,
            "Add `description`: what the skill is for.",
        ));
    };
    let words = value.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>();
    if words.is_empty() {
        let sentence = "`description` must be text that says what the skill is for.";
        return Err(Fault::new(Code::ValueInvalid, path, sentence).at_line(*line));
    }
    Ok(words.join(" "))
}
