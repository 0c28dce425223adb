//! `session.jsonl`: one line for each message of a stage's conversation.
//!
//! The shape is spelt out here, because stored runs must outlive changes to the plugin interface.

use std::io;

use lockgate_sandbox::plugin::{Content, Finish, Part, Reply, ToolResult};
use serde_json::{Value, json};

use crate::log::StageLog;

pub(crate) fn user(log: &StageLog, text: &str) -> io::Result<()> {
    append(log, json!({ "role": "user", "text": text }))
}

pub(crate) fn assistant(log: &StageLog, reply: &Reply) -> io::Result<()> {
    let parts: Vec<Value> = reply.parts.iter().map(part).collect();
    append(
        log,
        json!({ "role": "assistant", "parts": parts, "cut_off": reply.finish == Finish::CutOff }),
    )
}

pub(crate) fn tool(log: &StageLog, result: &ToolResult) -> io::Result<()> {
    let ToolResult { call_id, name, text, is_error } = result;
    append(
        log,
        json!({ "role": "tool", "id": call_id, "name": name, "text": text, "is_error": is_error }),
    )
}

fn part(part: &Part) -> Value {
    let mut json = match &part.content {
        Content::Text(text) => json!({ "type": "text", "text": text }),
        Content::Reasoning(text) => json!({ "type": "reasoning", "text": text }),
        Content::ToolCall(call) => {
            json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments })
        }
    };
    if let Some(opaque) = &part.opaque {
        json["opaque"] = opaque.as_str().into();
    }
    json
}

fn append(log: &StageLog, mut message: Value) -> io::Result<()> {
    message["retry"] = log.at.retry.into();
    log.run.writer.append_to(&format!("{}/session.jsonl", log.at.stage_folder()), &message)
}
