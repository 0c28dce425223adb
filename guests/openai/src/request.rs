//! A request, in the API's own shape.

use lockgate_sdk::api::{self, parse, remove};
use lockgate_sdk::blocks;
use lockgate_sdk::provider::{
    Block, Content, Failure, Message, Part, Request, ToolChoice, ToolResult, ToolSpec,
};
use serde_json::{Value, json};

/// Mistral refuses an empty reply, and a user's message straight after a tool's.
const SILENCE: &str = "(No reply.)";

pub fn body(request: &Request) -> Result<Value, Failure> {
    let mut messages = vec![json!({ "role": "system", "content": request.system })];
    for message in &request.messages {
        match message {
            Message::User(blocks) => add_user(&mut messages, blocks),
            Message::Assistant(parts) => messages.push(assistant(parts)),
            Message::ToolResults(results) => add_results(&mut messages, results),
        }
    }
    // A gateway caches a Claude model's prompt only up to a mark.
    if request.model.trim_start_matches('~').starts_with("anthropic/") {
        for at in [0, messages.len() - 1] {
            mark_for_cache(&mut messages[at]["content"]);
        }
    }
    let has_reasoning = messages.iter().any(|message| message["reasoning_content"].is_string());
    let mut body = json!({
        "model": request.model,
        "stream": true,
        "stream_options": { "include_usage": true },
        "reasoning_effort": api::effort_name(request.effort),
    });
    body["messages"] = messages.into();
    if has_reasoning {
        fill_reasoning(&mut body);
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect::<Result<_, _>>()?;
        if request.tool_choice == ToolChoice::None {
            body["tool_choice"] = "none".into();
        }
    }
    if let Some(cap) = request.max_output_tokens {
        // OpenAI's reasoning models refuse the old name, and other servers ignore the new one.
        let is_openai = request.base_url.starts_with("https://api.openai.com/");
        body[if is_openai { "max_completion_tokens" } else { "max_tokens" }] = cap.into();
    }
    Ok(body)
}

fn add_user(messages: &mut Vec<Value>, blocks: &[Block]) {
    if messages.last().is_some_and(|last| last["role"] == "tool") {
        messages.push(assistant(&[]));
    }
    let piece = |block: &Block| match block {
        Block::Text(text) => json!({ "type": "text", "text": text }),
        Block::Image(image) => {
            json!({ "type": "image_url", "image_url": { "url": image.data_url() } })
        }
    };
    let content: Value = if blocks::has_images(blocks) {
        blocks.iter().map(piece).collect()
    } else {
        blocks::text(blocks).into()
    };
    messages.push(json!({ "role": "user", "content": content }));
}

/// A tool's message cannot hold an image, so the images follow in a user's.
fn add_results(messages: &mut Vec<Value>, results: &[ToolResult]) {
    let mut attached = Vec::new();
    for ToolResult { call_id, name, content, .. } in results {
        let text = blocks::text(content);
        messages.push(json!({ "role": "tool", "tool_call_id": call_id, "content": text }));
        if blocks::has_images(content) {
            attached.push(Block::Text(format!("From the call {call_id} of `{name}`:")));
            attached.extend(blocks::images(content).cloned().map(Block::Image));
        }
    }
    if !attached.is_empty() {
        add_user(messages, &attached);
    }
}

fn mark_for_cache(content: &mut Value) {
    if content.is_string() {
        *content = json!([{ "type": "text", "text": content }]);
    }
    if let Some(last) = content.as_array_mut().and_then(|pieces| pieces.last_mut()) {
        last["cache_control"] = json!({ "type": "ephemeral" });
    }
}

pub fn remove_cache_marks(body: &mut Value) {
    let pieces = messages_of(body).filter_map(|it| it.get_mut("content")?.as_array_mut());
    pieces.flatten().for_each(|piece| remove(piece, "cache_control"));
}

/// DeepSeek wants the field on every reply, even on one that had no reasoning.
pub fn fill_reasoning(body: &mut Value) {
    for reply in messages_of(body).filter(|message| message["role"] == "assistant") {
        reply["reasoning_content"] = api::text(&reply["reasoning_content"]).into();
    }
}

fn messages_of(body: &mut Value) -> impl Iterator<Item = &mut Value> {
    body["messages"].as_array_mut().into_iter().flatten()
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
    if text.is_empty() && calls.is_empty() {
        text = SILENCE.into();
    }
    // Mistral's thinking is a piece of the content, which the text must follow.
    match message["content"].as_array_mut() {
        Some(_) if text.is_empty() => {}
        Some(pieces) => pieces.push(json!({ "type": "text", "text": text })),
        None => message["content"] = text.into(),
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}
