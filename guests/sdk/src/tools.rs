//! What every tool needs: its description, its output, and a limit on what it shows.

use serde_json::{Value, json};

use crate::tool::{Block, ToolOutput, ToolSpec};

/// A tool shows the model at most this many lines at once.
pub const MAX_LINES: usize = 2000;
/// A tool shows the model at most this many bytes at once.
pub const MAX_BYTES: usize = 50 * 1024;

/// Describes a tool whose arguments are an object with these `properties`, and which only reads.
pub fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: parameters.to_string(),
        writes: false,
    }
}

impl ToolSpec {
    /// The same tool, with the right to change `$PWD`.
    pub fn writing(self) -> Self {
        Self { writes: true, ..self }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { content: vec![Block::Text(text)], failed: false }
    }
}
