//! A request, in the API's own shape.

use lockgate_sdk::api::{self, parse};
use lockgate_sdk::provider::{Content, Failure, Message, Part, Request, ToolSpec};
use serde_json::{Value, json};

/// Mistral refuses an empty reply, and a user's message straight after a tool's.
const SILENCE: &str = "(No reply.)";

pub fn body(request: &Request) -> Result<Value, Failure> {
    let mut messages = vec![json!({ "role": "system", "content": request.system })];
    for message in &request.messages {
        match message {
            Message::User(text) => {
                if messages.last().is_some_and(|last| last["role"] == "tool") {
                    messages.push(assistant(&[]));
                }
                messages.push(json!({ "role": "user", "content": text }));
            }
            Message::Assistant(parts) => messages.push(assistant(parts)),
            Message::ToolResults(results) => messages.extend(results.iter().map(|result| {
                json!({ "role": "tool", "tool_call_id": result.call_id, "content": result.text })
            })),
        }
    }
    let mut body = json!({
        "model": request.model,
        "stream": true,
        "stream_options": { "include_usage": true },
        "reasoning_effort": api::effort_name(request.effort),
    });
    body["messages"] = messages.into();
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect::<Result<_, _>>()?;
    }
    if let Some(cap) = request.max_output_tokens {
        // OpenAI's reasoning models refuse the old name, and other servers ignore the new one.
        let is_openai = request.base_url.starts_with("https://api.openai.com/");
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = cap.into();
    }
    Ok(body)
}

fn tool(spec: &ToolSpec) -> Result<Value, Failure> {
    let parameters: Value = parse(&spec.parameters)?;
    let function =
        json!({ "name": spec.name, "description": spec.description, "parameters": parameters });
    Ok(json!({ "type": "function", "function": function }))
}

fn assistant(parts: &[Part]) -> Value {
    let mut message = json!({ "role": "assistant" });
    let mut text = String::new();
    let mut calls = Vec::new();
    for part in parts {
        match (&part.content, &part.opaque) {
            (Content::Text(more), _) => text.push_str(more),
            // The opaque data is the message's fields that the reasoning came in.
            (Content::Reasoning(_), Some(fields)) => {
                for (name, value) in parse(fields).iter().filter_map(Value::as_object).flatten() {
                    message[name] = value.clone();
                }
            }
            (Content::Reasoning(_), None) => {}
            (Content::ToolCall(call), extra) => {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                let mut call = json!({ "id": call.id, "type": "function", "function": function });
                if let Some(Ok(extra)) = extra.as_deref().map(parse) {
                    call["extra_content"] = extra;
                }
                calls.push(call);
            }
        }
    }
    message["content"] =
        if text.is_empty() && calls.is_empty() { SILENCE.into() } else { text.into() };
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}
