//! A provider for the core of the Chat Completions API. Change it to speak your server's.
//! The host keeps the conversation, adds the key and retries; sdk/wit/agent/provider.wit has the types.

use std::collections::BTreeMap;

use lockgate_sdk::provider::{
    Content, Failure, FailureKind, Finish, Guest, Message, Part, Reply, Request, ToolCall,
    ToolChoice, export, streamed,
};
use lockgate_sdk::{api, blocks, failure};
use serde_json::{Value, json};

struct Provider;
export!(Provider);

impl Guest for Provider {
    fn turn(request: Request) -> Result<Reply, Failure> {
        if request.has_images() {
            return Err(Failure::new(FailureKind::ImagesUnsupported, "it sends only text"));
        }
        let (mut text, mut calls) = (String::new(), BTreeMap::new());
        let (mut finish, mut usage) = (None, None);
        api::stream(&request, "chat/completions", &[], body(&request)?, &[], |event| {
            let (choice, used) = (&event["choices"][0], &event["usage"]);
            let piece = api::text(&choice["delta"]["content"]);
            streamed(piece);
            text += piece;
            for piece in api::items(&choice["delta"]["tool_calls"]) {
                let call = calls.entry(piece["index"].as_u64()).or_insert_with(|| ToolCall {
                    id: api::text(&piece["id"]).into(),
                    name: api::text(&piece["function"]["name"]).into(),
                    arguments: String::new(),
                });
                call.arguments += &api::arguments(&piece["function"]["arguments"]);
            }
            if let Some(reason) = choice["finish_reason"].as_str() {
                finish = Some(if reason == "length" { Finish::CutOff } else { Finish::Complete });
            }
            let (input, output) = (&used["prompt_tokens"], &used["completion_tokens"]);
            usage = api::usage(input, output, &Value::Null, &Value::Null).or(usage);
            Ok(())
        })?;
        let text = (!text.is_empty()).then_some(Content::Text(text));
        let contents = text.into_iter().chain(calls.into_values().map(Content::ToolCall));
        let parts = contents.map(|content| Part { content, opaque: None }).collect();
        Ok(api::reply(&request, parts, finish.ok_or_else(failure::unfinished)?, usage))
    }
}

fn body(request: &Request) -> Result<Value, Failure> {
    let mut messages = vec![json!({ "role": "system", "content": request.system })];
    for message in &request.messages {
        match message {
            Message::User(content) => {
                messages.push(json!({ "role": "user", "content": blocks::text(content) }));
            }
            Message::Assistant(parts) => messages.push(assistant(parts)),
            Message::ToolResults(results) => messages.extend(results.iter().map(|result| {
                let text = blocks::text(&result.content);
                json!({ "role": "tool", "tool_call_id": result.call_id, "content": text })
            })),
        }
    }
    let mut body = json!({
        "model": request.model,
        "messages": messages,
        "stream": true,
        "stream_options": { "include_usage": true },
    });
    if let Some(most) = request.max_output_tokens {
        body["max_tokens"] = most.into();
    }
    if request.tool_choice == ToolChoice::None && !request.tools.is_empty() {
        body["tool_choice"] = "none".into();
    }
    for tool in &request.tools {
        let (name, text, schema) = (&tool.name, &tool.description, api::parse(&tool.parameters)?);
        let function = json!({ "name": name, "description": text, "parameters": schema });
        push(&mut body["tools"], json!({ "type": "function", "function": function }));
    }
    Ok(body)
}

fn assistant(parts: &[Part]) -> Value {
    let (mut message, mut text) = (json!({ "role": "assistant" }), String::new());
    for part in parts {
        match &part.content {
            Content::Text(piece) => text += piece,
            Content::ToolCall(ToolCall { id, name, arguments }) => {
                let function = json!({ "name": name, "arguments": arguments });
                let call = json!({ "id": id, "type": "function", "function": function });
                push(&mut message["tool_calls"], call);
            }
            Content::Reasoning(_) => {}
        }
    }
    message["content"] = text.into();
    message
}

/// Servers refuse an empty list, so one is made only when it has an item.
fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}
