use serde_json::{Value, json};

use super::Answer;

/// One of the four APIs, for a test that is the same through each.
#[derive(Clone, Copy, Debug)]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

impl Api {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Anthropic, Self::Gemini];

    pub fn plugin(self) -> &'static str {
        match self {
            Self::Chat => "openai",
            Self::Responses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }

    /// A reply to a prompt of `tokens`, with reasoning that has `signature`. `said` is a text, or a
    /// pair of a tool's name and its arguments.
    pub fn reply(self, said: &Value, signature: &str, tokens: usize) -> Answer {
        let (name, arguments) = (&said[0], &said[1]);
        let id = format!(
            "id{}",
            signature.bytes().map(usize::from).fold(7, |a, b| (a * 31 + b) % 999_983)
        );
        let either = |text: Value, call: Value| if said.is_string() { text } else { call };
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        Answer::events(&match self {
            Self::Chat => {
                let call =
                    json!({ "tool_calls": [{ "index": 0, "id": id, "function": function }] });
                let mut delta = either(json!({ "content": said }), call);
                delta["reasoning_details"] =
                    json!([{ "type": "reasoning.encrypted", "data": signature }]);
                vec![json!({
                    "choices": [{ "delta": delta, "finish_reason": "stop" }],
                    "usage": { "prompt_tokens": tokens, "completion_tokens": 5 },
                })]
            }
            Self::Responses => {
                let item = either(
                    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": said }] }),
                    json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string() }),
                );
                let output = json!([{ "type": "reasoning", "encrypted_content": signature }, item]);
                let usage = json!({ "input_tokens": tokens, "output_tokens": 5 });
                vec![
                    json!({ "type": "response.completed", "response": { "output": output, "usage": usage } }),
                ]
            }
            Self::Anthropic => {
                let thinking =
                    json!({ "type": "thinking", "thinking": "Hm.", "signature": signature });
                let call =
                    json!({ "type": "tool_use", "id": id, "name": name, "input": arguments });
                let blocks = [thinking, either(json!({ "type": "text", "text": said }), call)];
                let starts = (0..).zip(blocks).map(|(index, block)| {
                    json!({ "type": "content_block_start", "index": index, "content_block": block })
                });
                let usage = json!({ "input_tokens": tokens, "output_tokens": 5 });
                let end = json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": usage });
                starts.chain([end]).collect()
            }
            Self::Gemini => {
                let call = json!({ "functionCall": { "name": name, "args": arguments } });
                let mut part = either(json!({ "text": said }), call);
                part["thoughtSignature"] = signature.into();
                vec![json!({
                    "candidates": [{ "content": { "parts": [part] }, "finishReason": "STOP" }],
                    "usageMetadata": { "promptTokenCount": tokens, "candidatesTokenCount": 5 },
                })]
            }
        })
    }

    /// The messages of a request, less the marks for the cache, which move.
    pub fn messages(self, body: &Value) -> Vec<String> {
        let key = match self {
            Self::Chat | Self::Anthropic => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        };
        let unmarked =
            |it: &Value| it.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
        body[key].as_array().unwrap().iter().map(unmarked).collect()
    }

    pub fn forbids_tools(self, body: &Value) -> bool {
        match self {
            Self::Chat | Self::Responses => body["tool_choice"] == "none",
            Self::Anthropic => body["tool_choice"]["type"] == "none",
            Self::Gemini => body["toolConfig"]["functionCallingConfig"]["mode"] == "NONE",
        }
    }
}
