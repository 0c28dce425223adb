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

/// The keys that agent and skill files have, in this format and in others.
const KEYS: &str = "name description tools disallowedTools allowed-tools model thinking skills \
    mustCallTool disable-model-invocation color license metadata permissionMode";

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

    /// Reads the file of an agent or a skill. People write its `description` as free text, which is
    /// no YAML if it has a colon, so it is taken as it stands if that mends the file.
    pub fn parse_described(bytes: &[u8]) -> Result<Self, Problem> {
        Self::parse(bytes).or_else(|problem| {
            let text = decode(bytes).ok().filter(|_| problem.code == Code::YamlSyntax);
            let mended = text.as_deref().and_then(with_description_quoted);
            mended.and_then(|text| Self::parse(text.as_bytes()).ok()).ok_or(problem)
        })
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

/// Puts the description in quotes. It runs to the fence, or to the next line that starts with a key.
fn with_description_quoted(text: &str) -> Option<String> {
    let mut lines: Vec<&str> = text.split('\n').collect();
    let fence = (1..lines.len()).find(|&at| lines[at].trim_end() == "---")?;
    let first = (1..fence).find(|&at| lines[at].starts_with("description:"))?;
    let starts_with_key = |line: &str| {
        let key = line.split_once(':').map(|(key, _)| key.trim_end().trim_matches(['"', '\'']));
        KEYS.split_whitespace().any(|known| key == Some(known))
    };
    let end = (first + 1..fence).find(|&at| starts_with_key(lines[at])).unwrap_or(fence);
    // An indented key is a slip, and must not be lost in the description.
    if lines[first + 1..end].iter().any(|line| starts_with_key(line.trim_start())) {
        return None;
    }
    let whole = lines[first..end].join("\n");
    let quoted = format!("description: {}", serde_json::json!(whole.split_once(':')?.1.trim()));
    // The later lines keep their numbers.
    lines[first..end].fill("");
    lines[first] = &quoted;
    Some(lines.join("\n"))
}
