//! Putting a reply together. Each item arrives whole at its end, so deltas are only shown.

use lockgate_sdk::api::{self, items, text};
use lockgate_sdk::failure::{self, unfinished};
use lockgate_sdk::provider::{
    Content, Failure, Finish, Part, Reply, Request, ToolCall, Usage, streamed,
};
use serde_json::Value;

#[derive(Default)]
pub struct Turn {
    items: Vec<Value>,
    response: Option<Value>,
}

impl Turn {
    pub fn take(&mut self, event: &Value) -> Result<(), Failure> {
        match text(&event["type"]) {
            "error" => return Err(failure::from_stream(event.get("error").unwrap_or(event))),
            "response.failed" => {
                self.response = Some(event["response"].clone());
                return Err(failure::from_stream(&event["response"]["error"]));
            }
            "response.output_item.done" => self.items.push(event["item"].clone()),
            "response.completed" | "response.incomplete" => {
                self.response = Some(event["response"].clone())
            }
            _ => streamed(text(&event["delta"])),
        }
        Ok(())
    }

    pub fn usage(&self) -> Option<Usage> {
        let counts = &self.response.as_ref()?["usage"];
        let cache = &counts["input_tokens_details"];
        api::usage(
            &counts["input_tokens"],
            &counts["output_tokens"],
            &cache["cached_tokens"],
            &cache["cache_write_tokens"],
        )
    }

    pub fn cost(&self) -> Option<f64> {
        api::cost(&self.response.as_ref()?["usage"])
    }

    pub fn into_reply(self, request: &Request) -> Result<Reply, Failure> {
        let usage = self.usage();
        let response = self.response.ok_or_else(unfinished)?;
        let finish =
            match (text(&response["status"]), text(&response["incomplete_details"]["reason"])) {
                (_, "content_filter") => {
                    return Err(failure::other("the server's content filter ended the reply"));
                }
                ("incomplete", _) => Finish::CutOff,
                _ => Finish::Complete,
            };
        let output = Some(items(&response["output"])).filter(|output| !output.is_empty());
        let parts = output.unwrap_or(&self.items).iter().filter_map(part).collect();
        Ok(api::reply(request, parts, finish, usage))
    }
}

fn part(item: &Value) -> Option<Part> {
    let pieces = items(&item["summary"]).iter().chain(items(&item["content"]));
    let words = pieces.flat_map(|piece| [text(&piece["text"]), text(&piece["refusal"])]).collect();
    let content = match text(&item["type"]) {
        "message" => Content::Text(words),
        // The server would look such an item up by its id, and it has stored nothing.
        "reasoning"
            if item["encrypted_content"].is_null() && items(&item["content"]).is_empty() =>
        {
            return Some(Part { content: Content::Reasoning(words), opaque: None });
        }
        "reasoning" => Content::Reasoning(words),
        "function_call" => Content::ToolCall(ToolCall {
            id: text(&item["call_id"]).into(),
            name: text(&item["name"]).into(),
            arguments: api::arguments(&item["arguments"]),
        }),
        _ => return None,
    };
    Some(Part { content, opaque: Some(item.to_string()) })
}
