//! A request, in the API's own shape.

use lockgate_sdk::api::{self, parse};
use lockgate_sdk::provider::{Content, Failure, Message, Part, Request, ToolSpec};
use serde_json::{Value, json};

pub fn body(request: &Request) -> Result<Value, Failure> {
    let mut input = Vec::new();
    for message in &request.messages {
        match message {
            Message::User(text) => input.push(json!({ "role": "user", "content": text })),
            Message::Assistant(parts) => {
                // The API refuses reasoning that nothing follows, as in a reply that was cut off.
                let last = parts.iter().rposition(|part| !matches!(part.content, Content::Reasoning(_)));
                for part in &parts[..last.map_or(0, |last| last + 1)] {
                    input.extend(item(part)?);
                }
            }
            Message::ToolResults(results) => input.extend(results.iter().map(|result| {
                json!({ "type": "function_call_output", "call_id": result.call_id, "output": result.text })
            })),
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
    }
    if let Some(cap) = request.max_output_tokens {
        body["max_output_tokens"] = cap.into();
    }
    Ok(body)
}

/// Strict mode would make every optional parameter required.
fn tool(ToolSpec { name, description, parameters }: &ToolSpec) -> Result<Value, Failure> {
    let parameters = parse(parameters)?;
    Ok(
        json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false }),
    )
}

/// A part's opaque data is the output item that it came as.
fn item(part: &Part) -> Result<Option<Value>, Failure> {
    let Some(mut item) = part.opaque.as_deref().map(parse).transpose()? else { return Ok(None) };
    if let Content::ToolCall(call) = &part.content {
        (item["call_id"], item["arguments"]) = (json!(call.id), json!(call.arguments));
    }
    Ok(Some(item))
}
