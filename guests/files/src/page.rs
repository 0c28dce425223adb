//! As many lines as a model is shown at once.

use lockgate_sdk::tools::{MAX_BYTES, MAX_LINES};

pub struct Page {
    text: String,
    lines: usize,
    most_lines: usize,
    overflowed: bool,
}

impl Page {
    /// A page of at most `limit` lines. A limit of 0 is none.
    pub fn new(limit: Option<usize>) -> Self {
        let most_lines = limit.filter(|limit| *limit > 0).unwrap_or(MAX_LINES).min(MAX_LINES);
        Self { text: String::new(), lines: 0, most_lines, overflowed: false }
    }

    /// Adds a line with its line end. Returns false when there is no room for it.
    pub fn push(&mut self, line: &str) -> bool {
        self.overflowed |=
            self.lines == self.most_lines || self.text.len() + line.len() > MAX_BYTES;
        if !self.overflowed {
            self.text.push_str(line);
            self.lines += 1;
        }
        !self.overflowed
    }

    pub fn lines(&self) -> usize {
        self.lines
    }

    /// The text, or `if_empty`, and then `advice` if something was left out.
    pub fn finish(self, if_empty: &str, advice: &str) -> String {
        match (self.overflowed, self.lines) {
            (true, _) => format!("{}[There is more. {advice}]", self.text),
            (false, 0) => if_empty.into(),
            (false, _) => self.text,
        }
    }
}
