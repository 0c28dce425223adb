//! A Markdown file as frontmatter and a body.

use lockgate_source::{CR_SENTENCE, first_line_not_utf8, has_bom, has_cr_line_ends, without_bom};

use crate::problem::Problem;
use crate::yaml::Yaml;

pub struct FlowDocument {
    /// A mapping.
    pub front: Yaml,
    /// With LF line ends.
    pub body: String,
    pub body_line: u64,
}

impl FlowDocument {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let refuse = |message: &str| Problem::new("not-a-flow", message).on_line(1);
        let text = decode(bytes)?;
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let is_fence = |line: &&str| line.trim_end() == "---";
        if !lines.first().is_some_and(is_fence) {
            return Err(refuse(match has_cr_line_ends(bytes) {
                true => CR_SENTENCE,
                false => "It has no frontmatter. Put its keys at the top, between two `---` lines.",
            }));
        }
        let Some(length) = lines[1..].iter().position(is_fence) else {
            return Err(refuse("Its frontmatter is never closed. End it with a `---` line."));
        };
        // With the opening fence, the parser's lines are the file's.
        let front = Yaml::parse(lines[..=length].concat().as_bytes())?;
        if front.entries().is_none() {
            return Err(refuse("Its frontmatter must be keys with values, such as `name: …`."));
        }
        Ok(Self { front, body: lines[length + 2..].concat(), body_line: length as u64 + 3 })
    }

    /// A key's text on one line, unless it is blank.
    pub fn line(&self, key: &str) -> Option<String> {
        Some(one_line(self.front.get(key)?.as_str()?)).filter(|text| !text.is_empty())
    }
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn decode(bytes: &[u8]) -> Result<String, Problem> {
    let bytes = without_bom(bytes);
    let text = str::from_utf8(bytes).map_err(|_| {
        let line = first_line_not_utf8(bytes).unwrap_or(1);
        let cause = if has_bom(bytes) { "UTF-16" } else { "not UTF-8" };
        Problem::new("not-a-flow", format!("It is {cause}. Save it as UTF-8.")).on_line(line)
    })?;
    Ok(text.replace("\r\n", "\n"))
}
