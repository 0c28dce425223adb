//! A request, in the API's own shape.

use lockgate_sdk::api::{self, parse};
use lockgate_sdk::blocks;
use lockgate_sdk::provider::{
    Block, Content, Effort, Failure, Message, Part, Request, ToolChoice, ToolResult, ToolSpec,
};
use lockgate_sdk::tool::Image;
use serde_json::{Value, json};

pub fn body(request: &Request) -> Result<Value, Failure> {
    let mut contents: Vec<Value> = Vec::new();
    for message in &request.messages {
        let (role, parts): (_, Vec<Value>) = match message {
            Message::User(blocks) => ("user", blocks.iter().map(shown_part).collect()),
            // One message, with each signature on the part that it came on.
            Message::Assistant(parts) => {
                ("model", parts.iter().map(part).collect::<Result<_, _>>()?)
            }
            Message::ToolResults(results) => {
                let before =
                    contents.last().into_iter().flat_map(|last| api::items(&last["parts"]));
                let calls = before.filter_map(|part| part.get("functionCall"));
                let responses = results.iter().zip(calls).map(|(it, call)| response(it, call));
                ("user", responses.collect())
            }
        };
        contents.extend((!parts.is_empty()).then(|| json!({ "role": role, "parts": parts })));
        // The models differ in where among the results an image may stand, but all take it after them.
        if let Message::ToolResults(results) = message {
            let images = results.iter().flat_map(|result| blocks::images(&result.content));
            let parts: Vec<Value> = images.map(image_part).collect();
            contents.extend((!parts.is_empty()).then(|| json!({ "role": "user", "parts": parts })));
        }
    }
    let level = api::effort_name(request.effort.min(Effort::Xhigh)).to_uppercase();
    let mut body = json!({ "generationConfig": { "thinkingConfig": { "thinkingLevel": level } } });
    // The API takes a level or a budget, and not both.
    if parse(&request.options)?.pointer("/generationConfig/thinkingConfig/thinkingBudget").is_some()
    {
        body["generationConfig"] = json!({});
    }
    body["contents"] = contents.into();
    if !request.system.is_empty() {
        body["systemInstruction"] = json!({ "parts": [{ "text": request.system }] });
    }
    if !request.tools.is_empty() {
        let declarations: Value = request.tools.iter().map(tool).collect::<Result<_, _>>()?;
        body["tools"] = json!([{ "functionDeclarations": declarations }]);
        if request.tool_choice == ToolChoice::None {
            body["toolConfig"] = json!({ "functionCallingConfig": { "mode": "NONE" } });
        }
    }
    if let Some(cap) = request.max_output_tokens {
        body["generationConfig"]["maxOutputTokens"] = cap.into();
    }
    Ok(body)
}

/// The field `parameters` takes only a part of JSON Schema.
fn tool(ToolSpec { name, description, parameters, .. }: &ToolSpec) -> Result<Value, Failure> {
    Ok(
        json!({ "name": name, "description": description, "parametersJsonSchema": parse(parameters)? }),
    )
}

/// A part's opaque data is the API's own part, less its text or its arguments.
fn part(Part { content, opaque }: &Part) -> Result<Value, Failure> {
    let mut part = parse(opaque.as_deref().unwrap_or("{}"))?;
    match content {
        Content::Text(text) | Content::Reasoning(text) => part["text"] = json!(text),
        Content::ToolCall(call) => {
            part["functionCall"]["name"] = json!(call.name);
            part["functionCall"]["args"] = parse(&call.arguments)?;
        }
    }
    Ok(part)
}

fn shown_part(block: &Block) -> Value {
    match block {
        Block::Text(text) => json!({ "text": text }),
        Block::Image(image) => image_part(image),
    }
}

fn image_part(image: &Image) -> Value {
    json!({ "inlineData": { "mimeType": image.media_type, "data": image.base64() } })
}

/// It has an id only if the server gave its call one.
fn response(result: &ToolResult, call: &Value) -> Value {
    let kind = if result.is_error { "error" } else { "output" };
    let text = blocks::text(&result.content);
    let mut response = json!({ "name": result.name, "response": { kind: text } });
    if let Some(id) = call.get("id") {
        response["id"] = id.clone();
    }
    json!({ "functionResponse": response })
}
