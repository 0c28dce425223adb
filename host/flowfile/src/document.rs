//! The file of a flow, an agent or a skill, as a YAML tree and a body.

use lockgate_source::{
    Code, FrontmatterRules, collapse_whitespace, first_line_not_utf8, has_bom, lf_text, without_bom,
};

use crate::problem::Problem;
use crate::yaml::Yaml;

const FRONTMATTER: FrontmatterRules = FrontmatterRules {
    code: Code::NotAFlow,
    missing: "It has no frontmatter. Put its keys at the top, between two `---` lines.",
    unclosed: "Its frontmatter is never closed. End it with a `---` line.",
    allows_unicode_spaces: true,
};

pub struct FlowDocument {
    /// The frontmatter, which is always a mapping.
    pub front: Yaml,
    /// The text after the frontmatter, with LF line ends.
    pub body: String,
    pub body_line: u64,
}

impl FlowDocument {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let text = decode(bytes)?;
        let parts = FRONTMATTER.split("", text.as_bytes())?;
        let front = Yaml::parse(parts.yaml_with_fence)?;
        if front.entries().is_none() {
            let message = "Its frontmatter must be keys with values, such as `name: …`.";
            return Err(Problem::new(Code::NotAFlow, message).on_line(1));
        }
        let body = String::from_utf8_lossy(parts.body).into();
        Ok(Self { front, body, body_line: parts.body_line })
    }

    /// A key's text on one line, unless it is blank.
    pub fn line(&self, key: &str) -> Option<String> {
        Some(collapse_whitespace(self.front.get(key)?.as_str()?)).filter(|text| !text.is_empty())
    }
}

fn decode(bytes: &[u8]) -> Result<String, Problem> {
    let bytes = without_bom(bytes);
    let Some(line) = first_line_not_utf8(bytes) else { return Ok(lf_text(bytes)) };
    let cause = if has_bom(bytes) { "UTF-16" } else { "not UTF-8" };
    Err(Problem::new(Code::NotAFlow, format!("It is {cause}. Save it as UTF-8.")).on_line(line))
}
