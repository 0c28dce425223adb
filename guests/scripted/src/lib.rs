//! The provider behind `--script`. It answers with the reply that its options hold.

use lockgate_sdk::failure;
use lockgate_sdk::provider::{
    Content, Failure, Finish, Guest, Part, Reply, Request, ToolCall, export,
};
use serde::Deserialize;
use serde_json::{Map, Value};

struct Scripted;
export!(Scripted);

#[derive(Deserialize)]
struct Options {
    reply: Value,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Block {
    Text { text: String },
    Thinking { thinking: String },
    ToolCall { id: String, name: String, arguments: Map<String, Value> },
}

impl Guest for Scripted {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let blocks = blocks(&request.options).map_err(|error| failure::other(error.to_string()))?;
        Ok(Reply {
            parts: blocks.into_iter().map(part).collect(),
            finish: Finish::Complete,
            usage: None,
            cost: None,
        })
    }
}

fn blocks(options: &str) -> serde_json::Result<Vec<Block>> {
    match serde_json::from_str::<Options>(options)?.reply {
        Value::String(text) => Ok(vec![Block::Text { text }]),
        blocks => serde_json::from_value(blocks),
    }
}

fn part(block: Block) -> Part {
    let content = match block {
        Block::Text { text } => Content::Text(text),
        Block::Thinking { thinking } => Content::Reasoning(thinking),
        Block::ToolCall { id, name, arguments } => {
            let arguments = Value::Object(arguments).to_string();
            Content::ToolCall(ToolCall { id, name, arguments })
        }
    };
    Part { content, opaque: None }
}
