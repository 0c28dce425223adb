//! Putting a reply together from its events.

use std::collections::BTreeMap;

use lockgate_sdk::api::{self, text};
use lockgate_sdk::failure::{self, unfinished};
use lockgate_sdk::provider::{
    Content, Failure, FailureKind, Finish, Part, Reply, Request, ToolCall, Usage, streamed,
};
use serde_json::{Map, Value};

#[derive(Default)]
pub struct Turn {
    blocks: BTreeMap<Option<u64>, Block>,
    stop_reason: Option<String>,
    /// Why the model refused, if it did.
    explanation: Option<String>,
    /// Each count is a running total, so the last one counts.
    counts: BTreeMap<String, u64>,
}

#[derive(Default)]
struct Block {
    start: Map<String, Value>,
    /// Its text, its thinking or its arguments.
    streamed: String,
    signature: String,
}

impl Turn {
    pub fn take(&mut self, event: &Value) {
        let delta = &event["delta"];
        match text(&event["type"]) {
            "content_block_start" => {
                let start = event["content_block"].as_object().cloned().unwrap_or_default();
                self.blocks.insert(event["index"].as_u64(), Block { start, ..Block::default() });
            }
            "content_block_delta" => {
                let block = self.blocks.entry(event["index"].as_u64()).or_default();
                let piece =
                    ["text", "thinking", "partial_json"].map(|key| text(&delta[key])).concat();
                streamed(&piece);
                block.streamed += &piece;
                block.signature += text(&delta["signature"]);
            }
            "message_delta" if delta["stop_reason"].is_string() => {
                self.stop_reason = Some(text(&delta["stop_reason"]).into());
                self.explanation = delta["stop_details"]["explanation"].as_str().map(Into::into);
            }
            _ => {}
        }
        let usage =
            [&event["message"]["usage"], &event["usage"]].into_iter().flat_map(Value::as_object);
        self.counts.extend(
            usage.flatten().filter_map(|(name, count)| Some((name.clone(), count.as_u64()?))),
        );
    }

    pub fn usage(&self) -> Option<Usage> {
        let count = |name: &str| self.counts.get(name).copied().unwrap_or(0);
        (!self.counts.is_empty()).then(|| Usage {
            input: count("input_tokens"),
            output: count("output_tokens"),
            cache_read: count("cache_read_input_tokens"),
            cache_write: count("cache_creation_input_tokens"),
        })
    }

    pub fn into_reply(self, request: &Request) -> Result<Reply, Failure> {
        let finish = match self.stop_reason.as_deref().ok_or_else(unfinished)? {
            "end_turn" | "tool_use" | "stop_sequence" => Finish::Complete,
            "max_tokens" | "pause_turn" => Finish::CutOff,
            "model_context_window_exceeded" => {
                let kind = FailureKind::ContextOverflow(None);
                return Err(Failure::new(kind, "the reply filled the context window"));
            }
            reason => {
                let why = self.explanation.map(|why| format!(": {why}")).unwrap_or_default();
                return Err(failure::other(format!("the reply ended with `{reason}`{why}")));
            }
        };
        let usage = self.usage();
        let parts = self.blocks.into_values().filter_map(Block::into_part).collect();
        Ok(api::reply(request, parts, finish, usage))
    }
}

impl Block {
    fn into_part(self) -> Option<Part> {
        let mut block = Value::Object(self.start);
        let whole = |key: &str, more: &str| format!("{}{more}", text(&block[key]));
        let (content, opaque) = match text(&block["type"]) {
            "text" => (Content::Text(whole("text", &self.streamed)), None),
            "thinking" => {
                let (thinking, signature) =
                    (whole("thinking", &self.streamed), whole("signature", &self.signature));
                (block["thinking"], block["signature"]) =
                    (thinking.as_str().into(), signature.as_str().into());
                (Content::Reasoning(thinking), (!signature.is_empty()).then(|| block.to_string()))
            }
            "redacted_thinking" => (Content::Reasoning(String::new()), Some(block.to_string())),
            "tool_use" => {
                let arguments = if self.streamed.is_empty() {
                    api::arguments(&block["input"])
                } else {
                    self.streamed
                };
                (
                    Content::ToolCall(ToolCall {
                        id: whole("id", ""),
                        name: whole("name", ""),
                        arguments,
                    }),
                    None,
                )
            }
            _ => return None,
        };
        Some(Part { content, opaque })
    }
}
