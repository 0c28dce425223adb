//! A Markdown file as fenced YAML frontmatter and a body.

use lockgate_source::{BOM_SENTENCE, CR_SENTENCE, Code, Diagnostic, has_bom, has_cr_line_ends};

use crate::keys::{KeyValue, KeyValues};
use crate::{markdown, yaml};

pub(crate) struct AssemblyDocument {
    pub fields: KeyValues,
    /// With LF line ends, without comments, and trimmed.
    pub body: String,
}

impl AssemblyDocument {
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let (fields, body) = frontmatter(path, bytes)?.ok_or_else(|| {
            let sentence = "It has no frontmatter. Start it with two lines that each hold `---`.";
            let sentence = if has_cr_line_ends(bytes) { CR_SENTENCE } else { sentence };
            Diagnostic::new(Code::FrontmatterInvalid, path, sentence).at_line(Some(1))
        })?;
        Ok(Self { fields, body: markdown::without_comments(&text(body)).trim().into() })
    }
}

/// The frontmatter's keys and the exact bytes after it, or `None` if the file has no opening fence.
pub(crate) fn frontmatter<'a>(
    path: &str,
    bytes: &'a [u8],
) -> Result<Option<(KeyValues, &'a [u8])>, Diagnostic> {
    let invalid =
        |sentence| Diagnostic::new(Code::FrontmatterInvalid, path, sentence).at_line(Some(1));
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
            return Ok(Some((
                yaml::fields(path, &bytes[start..end], 1)?,
                &bytes[end + line.len()..],
            )));
        }
        end += line.len();
    }
    Err(invalid("Its frontmatter is never closed. End it with a line that holds `---`."))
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

/// The `description` of a `SKILL.md`, on one line.
pub fn skill_description(path: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    let fields = AssemblyDocument::parse(path, bytes)?.fields;
    let Some(KeyValue { value, line }) = fields.get("description") else {
        return Err(Diagnostic::new(
            Code::KeyMissing,
            path,
            "Add `description`: what the skill is for.",
        ));
    };
    let words = value.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>();
    if words.is_empty() {
        let sentence = "`description` must be text that says what the skill is for.";
        return Err(Diagnostic::new(Code::ValueInvalid, path, sentence).at_line(*line));
    }
    Ok(words.join(" "))
}
