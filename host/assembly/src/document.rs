//! An assembly's Markdown file, as the keys of its frontmatter and a body.

use lockgate_source::{
    BOM_SENTENCE, Code, Diagnostic, FrontmatterRules, collapse_whitespace, has_bom, lf_text,
    without_bom,
};

use crate::keys::{KeyValue, KeyValues};
use crate::{markdown, yaml};

pub(crate) const FRONTMATTER: FrontmatterRules = FrontmatterRules {
    code: Code::FrontmatterInvalid,
    missing: "It has no frontmatter. Start it with two lines that each hold `---`.",
    unclosed: "Its frontmatter is never closed. End it with a line that holds `---`.",
    allows_unicode_spaces: false,
};

pub(crate) struct AssemblyDocument {
    pub fields: KeyValues,
    /// The body is trimmed, and has LF line ends and no comments.
    pub body: String,
}

impl AssemblyDocument {
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let (fields, body) = keys_and_body(path, bytes)?;
        Ok(Self { fields, body: prompt_text(body) })
    }
}

/// The frontmatter's keys and the exact bytes after it, or `None` if the file has no opening fence.
pub(crate) fn frontmatter<'a>(
    path: &str,
    bytes: &'a [u8],
) -> Result<Option<(KeyValues, &'a [u8])>, Diagnostic> {
    // A byte-order mark may hide a fence, so it is refused here too.
    if has_bom(bytes) || FRONTMATTER.opens_with_fence(bytes) {
        keys_and_body(path, bytes).map(Some)
    } else {
        Ok(None)
    }
}

fn keys_and_body<'a>(path: &str, bytes: &'a [u8]) -> Result<(KeyValues, &'a [u8]), Diagnostic> {
    if has_bom(bytes) {
        return Err(Diagnostic::new(FRONTMATTER.code, path, BOM_SENTENCE).at_line(Some(1)));
    }
    let parts = FRONTMATTER.split(path, bytes)?;
    Ok((yaml::fields(path, parts.yaml, 1)?, parts.body))
}

/// The text that an agent is given for `bytes`: trimmed, with LF line ends and no comments.
pub(crate) fn prompt_text(bytes: &[u8]) -> String {
    markdown::without_comments(&lf_text(bytes)).trim().into()
}

/// The `description` of a `SKILL.md`, on one line.
pub(crate) fn skill_description(path: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    let fields = AssemblyDocument::parse(path, bytes)?.fields;
    let Some(KeyValue { value, line }) = fields.get("description") else {
        return Err(Diagnostic::new(
            Code::KeyMissing,
            path,
            "Add `description`: what the skill is for.",
        ));
    };
    let description = collapse_whitespace(value.as_str().unwrap_or_default());
    if description.is_empty() {
        let sentence = "`description` must be text that says what the skill is for.";
        return Err(Diagnostic::new(Code::ValueInvalid, path, sentence).at_line(*line));
    }
    Ok(description)
}

/// The `description` of a `SKILL.md` that was written for another agent. Those take frontmatter
/// that is not YAML, such as `description: Use when: …`, so the key is also looked for by its line.
pub fn loose_skill_description(path: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    skill_description(path, bytes).or_else(|diagnostic| {
        let text = lf_text(without_bom(bytes));
        let parts = FRONTMATTER.split(path, text.trim_start().as_bytes())?;
        let yaml = String::from_utf8_lossy(parts.yaml);
        let mut lines = yaml.lines();
        let Some(first) = lines.find_map(|line| line.strip_prefix("description:")) else {
            return Err(diagnostic);
        };
        let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
        let value = [first].into_iter().chain(rest).collect::<Vec<_>>().join("\n");
        let alone = format!("---\ndescription:{value}\n---\n");
        let as_written =
            Some(collapse_whitespace(&value)).filter(|text| text.contains(char::is_alphanumeric));
        skill_description(path, alone.as_bytes()).ok().or(as_written).ok_or(diagnostic)
    })
}
