//! A tool that is written in Rust.

use serde_json::Value;

/// A tool for agents to call. Add one with [`crate::RuntimeBuilder::tool`].
///
/// It runs in your process, outside the sandbox, on arguments that a model wrote. So it must check
/// them, and it can carry out whatever the agent has read. A replay does not call it again.
#[async_trait::async_trait]
pub trait Tool: Send + Sync {
    /// The name that models call it by. It replaces a file tool or a plugin's tool of that name, but
    /// cannot be that of a control tool, such as `submit`.
    fn name(&self) -> &str;

    /// What models are told that it does.
    fn description(&self) -> &str;

    /// The JSON Schema of its arguments, which are always an object.
    fn parameters(&self) -> Value;

    /// Returns the text for the agent, or an error that the agent is told of. The future is
    /// dropped if the stage runs out of time or the run is cancelled, so it must not block.
    async fn call(&self, arguments: Value) -> Result<String, String>;
}

/// Makes `name` one that every provider takes for a tool: up to 64 letters, digits, `_` and `-`.
pub fn offered_name(name: &str) -> String {
    let plain =
        |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    let offered: String = name.chars().map(plain).collect();
    let hash = lockgate_record::sha256_of(name.as_bytes()).unwrap_or_default();
    if offered.len() <= 64 { offered } else { format!("{offered:.55}_{hash:.8}") }
}
