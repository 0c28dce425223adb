//! What every tool needs: its description, its arguments, and a limit on what it shows.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::tool::ToolSpec;

/// A tool shows the model at most this many lines at once.
pub const MAX_LINES: usize = 2000;
/// A tool shows the model at most this many bytes at once.
pub const MAX_BYTES: usize = 50 * 1024;

/// Describes a tool whose arguments are an object with these `properties`.
pub fn spec(name: &str, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    ToolSpec {
        name: name.into(),
        description: description.into(),
        parameters: parameters.to_string(),
    }
}

/// Reads a call's arguments, or says what is wrong with them.
pub fn parse<T: DeserializeOwned>(arguments: &str) -> Result<T, String> {
    serde_json::from_str(arguments).map_err(|error| format!("Invalid arguments: {error}"))
}
