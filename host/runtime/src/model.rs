//! A model that is written in Rust, and the types of its requests and replies.

pub use lockgate_sandbox::plugin::{
    Block, Content, Effort, Failure, FailureKind, Finish, Image, Message, Part, Reply, Request,
    ToolCall, ToolChoice, ToolResult, ToolSpec, Usage,
};

use serde_json::Value;

/// Answers agents in place of a provider. Add one with [`crate::RuntimeBuilder::model`].
///
/// It runs in your process, outside the sandbox. Its replies are recorded, counted against the
/// budgets and replayed as a provider's are.
#[async_trait::async_trait]
pub trait Model: Send + Sync {
    /// Gives the next reply to the conversation in `request`. The future is dropped if the stage
    /// runs out of time or the run is cancelled. A failure's [kind](FailureKind) says what is done next.
    async fn reply(&self, request: &Request) -> Result<Reply, Failure>;
}

/// A reply that ends the agent's turn with `text`.
pub fn text(text: impl Into<String>) -> Reply {
    reply_of(Content::Text(text.into()))
}

/// A reply that calls one tool.
pub fn tool_call(name: &str, arguments: Value) -> Reply {
    let call = ToolCall { id: String::new(), name: name.into(), arguments: arguments.to_string() };
    reply_of(Content::ToolCall(call))
}

/// All the text of a user's message or a tool's result, as paragraphs.
pub fn text_of(blocks: &[Block]) -> String {
    blocks.iter().filter_map(Block::text).collect::<Vec<_>>().join("\n\n")
}

fn reply_of(content: Content) -> Reply {
    let parts = vec![Part { content, opaque: None }];
    Reply { parts, finish: Finish::Complete, usage: None, cost: None }
}
