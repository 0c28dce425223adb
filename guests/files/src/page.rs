//! As many lines as a model is shown at once.

use lockgate_sdk::tools::{MAX_BYTES, MAX_LINES};

#[derive(Default)]
pub struct Page {
    text: String,
    lines: usize,
    overflowed: bool,
}

impl Page {
    /// Adds a line with its line end. Returns false when there is no room for it.
    pub fn push(&mut self, line: &str) -> bool {
        self.overflowed |= self.lines == MAX_LINES || self.text.len() + line.len() > MAX_BYTES;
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
