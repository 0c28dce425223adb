//! A flow's body, cut at its `##` headings.

pub struct Section {
    pub id: String,
    pub line: u64,
    pub text: String,
}

pub struct Body {
    /// The line of the first text that is under no heading.
    pub preamble: Option<u64>,
    pub sections: Vec<Section>,
}

impl Body {
    /// Splits the body line by line. A full Markdown parser would let a prompt's `<tag>` swallow
    /// the heading after it.
    pub fn parse(text: &str, first_line: u64) -> Self {
        let mut body = Self { preamble: None, sections: Vec::new() };
        let mut open_fence: Option<&str> = None;
        for (line, text) in (first_line..).zip(text.split_inclusive('\n')) {
            match (open_fence, fence(text)) {
                (None, found) => open_fence = found,
                (Some(open), Some(found)) if found.starts_with(open) && found == text.trim() => {
                    open_fence = None;
                }
                _ => {}
            }
            if let Some(id) = heading(text).filter(|_| open_fence.is_none()) {
                body.sections.push(Section { id: id.into(), line, text: String::new() });
            } else if let Some(section) = body.sections.last_mut() {
                section.text += text;
            } else if !text.trim().is_empty() {
                body.preamble.get_or_insert(line);
            }
        }
        body
    }
}

fn heading(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("##")?;
    rest.starts_with(char::is_whitespace).then(|| rest.trim())
}

/// The run of backticks or tildes, if the line is a fence.
fn fence(line: &str) -> Option<&str> {
    let line = line.trim_start();
    let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'))?;
    let rest = line.trim_start_matches(mark);
    let run = &line[..line.len() - rest.len()];
    let is_code_span = mark == '`' && rest.contains('`');
    (run.len() >= 3 && !is_code_span).then_some(run)
}
