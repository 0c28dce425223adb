//! Putting a reply together from its chunks.

use lockgate_sdk::api::{self, items, remove, text};
use lockgate_sdk::failure::{self, unfinished};
use lockgate_sdk::provider::{
    Content, Failure, FailureKind, Finish, Part, Reply, Request, ToolCall, Usage, streamed,
};
use serde_json::Value;

#[derive(Default)]
pub struct Turn {
    parts: Vec<Part>,
    finish_reason: Option<String>,
    finish_message: Option<String>,
    pub usage: Option<Usage>,
}

impl Turn {
    pub fn take(&mut self, chunk: &Value) -> Result<(), Failure> {
        let candidate = &chunk["candidates"][0];
        items(&candidate["content"]["parts"]).iter().cloned().for_each(|part| self.take_part(part));
        self.finish_reason =
            candidate["finishReason"].as_str().map(Into::into).or(self.finish_reason.take());
        self.finish_message =
            candidate["finishMessage"].as_str().map(Into::into).or(self.finish_message.take());
        let counts = &chunk["usageMetadata"];
        let [answer, thoughts] = ["candidatesTokenCount", "thoughtsTokenCount"]
            .map(|key| counts[key].as_u64().unwrap_or(0));
        let (input, output) =
            (&counts["promptTokenCount"], &answer.saturating_add(thoughts).into());
        self.usage = api::usage(input, output, &counts["cachedContentTokenCount"], &Value::Null)
            .or(self.usage);
        match chunk["promptFeedback"]["blockReason"].as_str() {
            Some(reason) => Err(failure::other(format!("the prompt was blocked with `{reason}`"))),
            None => Ok(()),
        }
    }

    fn take_part(&mut self, mut part: Value) {
        let (call, words) = (&part["functionCall"], text(&part["text"]).to_owned());
        let is_signed = part["thoughtSignature"].is_string();
        streamed(&words);
        let content = match (call.is_object(), part["thought"] == true) {
            (true, _) => Content::ToolCall(ToolCall {
                id: text(&call["id"]).into(),
                name: text(&call["name"]).into(),
                arguments: api::arguments(&call["args"]),
            }),
            _ if words.is_empty() && !is_signed => return,
            (false, true) => Content::Reasoning(words),
            (false, false) => Content::Text(words),
        };
        remove(&mut part, "text");
        part.get_mut("functionCall").into_iter().for_each(|call| remove(call, "args"));
        let opaque = Some(part.to_string());
        // Plain pieces of text are joined. A signed one must stay a part of its own.
        let last = self.parts.last_mut().filter(|last| last.opaque == opaque && !is_signed);
        match (last.map(|last| &mut last.content), content) {
            (Some(Content::Text(so_far)), Content::Text(more))
            | (Some(Content::Reasoning(so_far)), Content::Reasoning(more)) => *so_far += &more,
            (_, content) => self.parts.push(Part { content, opaque }),
        }
    }

    pub fn into_reply(self, request: &Request) -> Result<Reply, Failure> {
        let finish = match self.finish_reason.as_deref().ok_or_else(unfinished)? {
            "STOP" => Finish::Complete,
            "MAX_TOKENS" | "CONTINUATION" => Finish::CutOff,
            reason => {
                let why = self.finish_message.map(|why| format!(": {why}")).unwrap_or_default();
                let is_a_slip = reason.starts_with("MALFORMED") || reason == "UNEXPECTED_TOOL_CALL";
                let kind = if is_a_slip { FailureKind::MalformedCall } else { FailureKind::Other };
                return Err(Failure::new(kind, format!("the reply ended with `{reason}`{why}")));
            }
        };
        Ok(api::reply(request, self.parts, finish, self.usage))
    }
}
