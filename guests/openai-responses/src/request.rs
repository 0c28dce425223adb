//! A request, in the API's own shape.

use lockgate_sdk::api::{self, parse};
use lockgate_sdk::blocks;
use lockgate_sdk::provider::{
    Block, Content, Failure, Message, Part, Request, ToolChoice, ToolResult, ToolSpec,
};
use serde_json::{Value, json};

pub fn body(request: &Request) -> Result<Value, Failure> {
    let mut input = Vec::new();
    for message in &request.messages {
        match message {
            Message::User(blocks) => {
                input.push(json!({ "role": "user", "content": shown(blocks) }))
            }
            Message::Assistant(parts) => {
                // The API refuses reasoning that nothing follows, as in a reply that was cut off.
                let last =
                    parts.iter().rposition(|part| !matches!(part.content, Content::Reasoning(_)));
                for part in &parts[..last.map_or(0, |last| last + 1)] {
                    input.extend(item(part)?);
                }
            }
            Message::ToolResults(results) => input.extend(results.iter().map(result_item)),
        }
    }
    let mut body = json!({
        "model": request.model,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "reasoning": { "effort": api::effort_name(request.effort) },
        "instructions": request.system,
    });
    body["input"] = input.into();
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(tool).collect::<Result<_, _>>()?;
        if request.tool_choice == ToolChoice::None {
            body["tool_choice"] = "none".into();
        }
    }
    if let Some(cap) = request.max_output_tokens {
        body["max_output_tokens"] = cap.into();
    }
    Ok(body)
}

/// Strict mode would make every optional parameter required.
fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Result<Value, Failure> {
    let parameters = parse(parameters)?;
    Ok(
        json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false }),
    )
}

fn shown(blocks: &[Block]) -> Value {
    if !blocks::has_images(blocks) {
        return blocks::text(blocks).into();
    }
    let pieces = blocks.iter().map(|block| match block {
        Block::Text(text) => json!({ "type": "input_text", "text": text }),
        Block::Image(image) => json!({ "type": "input_image", "image_url": image.data_url() }),
    });
    pieces.collect()
}

fn result_item(ToolResult { call_id, content, .. }: &ToolResult) -> Value {
    json!({ "type": "function_call_output", "call_id": call_id, "output": shown(content) })
}

/// A part's opaque data is the output item that it came as. Without that it must have no id,
/// since the server would ask for the reasoning that came with the id.
fn item(part: &Part) -> Result<Option<Value>, Failure> {
    let mut item = match (&part.opaque, &part.content) {
        (Some(item), _) => parse(item)?,
        (None, Content::Reasoning(_)) => return Ok(None),
        (None, Content::Text(text)) => json!({
            "type": "message",
            "role": "assistant",
            "content": [{ "type": "output_text", "text": text }],
        }),
        (None, Content::ToolCall(call)) => json!({ "type": "function_call", "name": call.name }),
    };
    if let Content::ToolCall(call) = &part.content {
        (item["call_id"], item["arguments"]) = (json!(call.id), json!(call.arguments));
    }
    Ok(Some(item))
}
