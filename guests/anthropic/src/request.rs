//! A request, in the API's own shape.

use lockgate_sdk::api::{self, parse};
use lockgate_sdk::blocks;
use lockgate_sdk::provider::{
    Block, Content, Effort, Failure, Message, Part, Request, ToolChoice, ToolResult, ToolSpec,
};
use serde_json::{Value, json};

pub fn body(request: &Request, cap: u32) -> Result<Value, Failure> {
    let mut messages = Vec::new();
    for message in &request.messages {
        let (role, blocks): (_, Vec<Value>) = match message {
            Message::User(blocks) => ("user", blocks.iter().map(shown_block).collect()),
            // The API refuses a message that ends in thinking, as one that was cut off may.
            Message::Assistant(parts) => (
                "assistant",
                without_last_thoughts(parts)
                    .iter()
                    .filter_map(|part| block(part).transpose())
                    .collect::<Result<_, _>>()?,
            ),
            Message::ToolResults(results) => ("user", results.iter().map(result_block).collect()),
        };
        // The API refuses an empty message, and joins the neighbours that this leaves.
        messages.extend((!blocks.is_empty()).then(|| json!({ "role": role, "content": blocks })));
    }
    // Nothing is cached unless it is marked. The tools come before the system prompt, so two marks
    // cover what stages share and the conversation so far.
    let mut system = text_block(&request.system);
    let last = messages.last_mut().and_then(|last| last["content"].as_array_mut()?.last_mut());
    for block in last.into_iter().chain([&mut system]) {
        block["cache_control"] = json!({ "type": "ephemeral" });
    }
    let mut body = json!({
        "model": request.model,
        "stream": true,
        "max_tokens": cap,
        "thinking": { "type": "adaptive" },
        "output_config": { "effort": api::effort_name(request.effort.max(Effort::Low)) },
    });
    body["messages"] = messages.into();
    if !request.system.is_empty() {
        body["system"] = json!([system]);
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect::<Result<_, _>>()?;
        if request.tool_choice == ToolChoice::None {
            body["tool_choice"] = json!({ "type": "none" });
        }
    }
    Ok(body)
}

fn without_last_thoughts(parts: &[Part]) -> &[Part] {
    let last_said = parts.iter().rposition(|part| match &part.content {
        Content::Text(text) => !text.trim().is_empty(),
        Content::Reasoning(_) => false,
        Content::ToolCall(_) => true,
    });
    &parts[..last_said.map_or(0, |last| last + 1)]
}

fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Result<Value, Failure> {
    Ok(json!({ "name": name, "description": description, "input_schema": parse(parameters)? }))
}

fn block(part: &Part) -> Result<Option<Value>, Failure> {
    Ok(match (&part.content, &part.opaque) {
        (Content::Text(text), _) => (!text.trim().is_empty()).then(|| text_block(text)),
        // A thinking block goes back exactly as it came. One that was cut off has no signature.
        (Content::Reasoning(_), block) => block.as_deref().map(parse).transpose()?,
        (Content::ToolCall(call), _) => {
            let input = parse(&call.arguments)?;
            Some(json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input }))
        }
    })
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn shown_block(block: &Block) -> Value {
    match block {
        Block::Text(text) => text_block(text),
        Block::Image(image) => json!({
            "type": "image",
            "source": { "type": "base64", "media_type": image.media_type, "data": image.base64() },
        }),
    }
}

fn result_block(ToolResult { call_id, content, is_error, .. }: &ToolResult) -> Value {
    let content: Value = if blocks::has_images(content) {
        content.iter().map(shown_block).collect()
    } else {
        blocks::text(content).into()
    };
    json!({ "type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": is_error })
}
