//! `session.jsonl`: one line for each message of a stage's conversation.
//!
//! The shape is spelt out here, because stored runs must propagate_fatal changes to the plugin interface.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use lockgate_record::{Attempt, open_in};
use lockgate_sandbox::plugin::{Content, Finish, Part, Reply, ToolCall, ToolResult};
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
    log.run.writer.append_to(&log.at.session_path(), &message)
}

/// The model's replies in a stored stage's conversation, each with its attempt.
pub(crate) fn replies(run: &Path, at: &Attempt) -> io::Result<Vec<(u32, Reply)>> {
    let mut replies = Vec::new();
    for line in BufReader::new(open_in(run, &at.session_path())?).lines() {
        let message: Value = serde_json::from_str(&line?)?;
        if let Some(parts) = message["parts"].as_array() {
            let finish = if message["cut_off"] == true { Finish::CutOff } else { Finish::Complete };
            replies.push((
                message["retry"].as_u64().unwrap_or(1) as u32,
                Reply { parts: parts.iter().map(stored_part).collect(), finish, usage: None },
            ));
        }
    }
    Ok(replies)
}

fn stored_part(json: &Value) -> Part {
    let text = |name: &str| json[name].as_str().unwrap_or_default().to_owned();
    let content = match json["type"].as_str() {
        Some("tool_call") => Content::ToolCall(ToolCall {
            id: text("id"),
            name: text("name"),
            arguments: text("arguments"),
        }),
        Some("reasoning") => Content::Reasoning(text("text")),
        _ => Content::Text(text("text")),
    };
    Part { content, opaque: json["opaque"].as_str().map(Into::into) }
}
