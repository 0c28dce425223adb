//! Putting a reply together from its chunks.

use lockgate_sdk::api::{self, items, text};
use lockgate_sdk::failure::{self, retryable, unfinished};
use lockgate_sdk::provider::{
    Content, Failure, Finish, Part, Reply, Request, ToolCall, Usage, streamed,
};
use serde_json::{Value, json};

const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];
/// The field that has Mistral's reasoning, as pieces of the type `thinking`.
const CONTENT_FIELD: &str = "content";

#[derive(Default)]
pub struct Turn {
    text: String,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed reasoning, in the pieces that it came in.
    reasoning_details: Vec<Value>,
    calls: Vec<Call>,
    finish_reason: Option<String>,
    done: bool,
    usage: Option<Usage>,
    /// The tokens of reasoning that xAI bills, but leaves out of its count of the output.
    uncounted_tokens: u64,
    pub cost: Option<f64>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    /// Gemini's compatible endpoint signs a call here and wants it back.
    extra_content: Option<String>,
}

impl Turn {
    pub fn take(&mut self, chunk: &Value) -> Result<(), Failure> {
        self.done |= chunk.is_null();
        let choice = &chunk["choices"][0];
        self.take_usage(&chunk["x_groq"]["usage"]);
        self.take_usage(&chunk["usage"]);
        if let Some(error) =
            [&choice["error"], &chunk["x_groq"]["error"]].iter().find(|e| !e.is_null())
        {
            return Err(failure::from_stream(error));
        }
        if let Some(reason) = nonempty(&choice["finish_reason"]) {
            self.finish_reason = Some(reason.into());
        }
        self.take_delta(&choice["delta"]);
        Ok(())
    }

    /// Some servers send a running total, so the last one counts.
    fn take_usage(&mut self, counts: &Value) {
        let [input, output] = ["prompt_tokens", "completion_tokens"].map(|key| &counts[key]);
        let cache = &counts["prompt_tokens_details"];
        let cached = cache.get("cached_tokens").unwrap_or(&counts["prompt_cache_hit_tokens"]);
        let Some(usage) = api::usage(input, output, cached, &cache["cache_write_tokens"]) else {
            return;
        };
        let count = |value: &Value| value.as_u64().unwrap_or(0);
        let counted = count(input).saturating_add(usage.output);
        self.uncounted_tokens = count(&counts["total_tokens"]).saturating_sub(counted);
        self.usage = Some(usage);
        self.cost = api::cost(counts);
    }

    pub fn billed_usage(&self) -> Option<Usage> {
        let usage = self.usage?;
        Some(Usage { output: usage.output.saturating_add(self.uncounted_tokens), ..usage })
    }

    fn take_reasoning(&mut self, field: &'static str, text: &str) {
        streamed(text);
        self.reasoning.push_str(text);
        self.reasoning_field = Some(field);
    }

    fn take_delta(&mut self, delta: &Value) {
        // Mistral's content may be a list of pieces.
        let listed = items(&delta["content"]).iter().map(|piece| &piece["text"]);
        for text in
            [&delta["content"], &delta["refusal"]].into_iter().chain(listed).filter_map(nonempty)
        {
            streamed(text);
            self.text.push_str(text);
        }
        items(&delta["reasoning_details"]).iter().for_each(|detail| self.take_detail(detail));
        let reasoning =
            REASONING_FIELDS.iter().find_map(|field| Some((*field, nonempty(&delta[field])?)));
        if let Some((field, text)) = reasoning {
            self.take_reasoning(field, text);
        } else if delta["reasoning_content"] == "" {
            self.reasoning_field.get_or_insert("reasoning_content");
        }
        for thought in items(&delta["content"]).iter().flat_map(|piece| items(&piece["thinking"])) {
            self.take_reasoning(CONTENT_FIELD, text(&thought["text"]));
        }
        for fragment in items(&delta["tool_calls"]) {
            self.take_fragment(fragment);
        }
    }

    /// A signature covers a whole text, so the pieces of one are joined.
    fn take_detail(&mut self, detail: &Value) {
        let continues = |last: &&mut Value| {
            let is_same = ["type", "index"].iter().all(|key| last[key] == detail[key]);
            is_same && last["type"] == "reasoning.text" && nonempty(&last["signature"]).is_none()
        };
        let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
            return self.reasoning_details.push(detail.clone());
        };
        for key in ["text", "signature"].into_iter().filter(|key| nonempty(&detail[key]).is_some())
        {
            last[key] = [text(&last[key]), text(&detail[key])].concat().into();
        }
    }

    fn take_fragment(&mut self, fragment: &Value) {
        let index = fragment["index"].as_u64();
        let id = nonempty(&fragment["id"]);
        let name = nonempty(&fragment["function"]["name"]);
        // Servers leave the index out or send 0 for every call, so a new id opens a call too,
        // and so does a name, with no id, once the last call's arguments are whole.
        let continued = self.calls.iter().rposition(|call| {
            (index.is_none() || call.index == index) && id.is_none_or(|id| call.id == id)
        });
        let continued =
            continued.filter(|&at| id.is_some() || name.is_none() || !self.calls[at].is_whole());
        let at = continued.unwrap_or_else(|| {
            let id = id.unwrap_or_default().into();
            self.calls.push(Call { index, id, ..Call::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if let Some(name) = name {
            call.name = name.into();
        }
        let arguments = api::arguments(&fragment["function"]["arguments"]);
        streamed(&arguments);
        call.arguments.push_str(&arguments);
        if !fragment["extra_content"].is_null() {
            call.extra_content = Some(fragment["extra_content"].to_string());
        }
    }

    pub fn into_reply(self, request: &Request) -> Result<Reply, Failure> {
        let finish = match self.finish_reason.as_deref() {
            None if !self.done => return Err(unfinished()),
            Some("error" | "insufficient_system_resource" | "abort") => {
                return Err(retryable("the server ended the reply with an error"));
            }
            Some("content_filter") => {
                return Err(failure::other("the server's content filter ended the reply"));
            }
            Some("length" | "model_length") => Finish::CutOff,
            _ => Finish::Complete,
        };
        let mut parts = Vec::new();
        let said = self.reasoning_field.map(|field| match field {
            CONTENT_FIELD => {
                let thinking = json!([{ "type": "text", "text": self.reasoning }]);
                (field, json!([{ "type": "thinking", "thinking": thinking }]))
            }
            _ => (field, json!(self.reasoning)),
        });
        let details = Some(self.reasoning_details).filter(|details| !details.is_empty());
        let fields: Vec<_> =
            said.into_iter().chain(details.map(|all| ("reasoning_details", all.into()))).collect();
        if !fields.is_empty() {
            let opaque = Some(Value::from_iter(fields).to_string());
            parts.push(Part { content: Content::Reasoning(self.reasoning), opaque });
        }
        if !self.text.is_empty() {
            parts.push(Part { content: Content::Text(self.text), opaque: None });
        }
        parts.extend(self.calls.into_iter().map(Call::into_part));
        Ok(api::reply(request, parts, finish, self.usage))
    }
}

impl Call {
    fn is_whole(&self) -> bool {
        serde_json::from_str::<Value>(&self.arguments).is_ok()
    }

    fn into_part(self) -> Part {
        let call = ToolCall { id: self.id, name: self.name, arguments: self.arguments };
        Part { content: Content::ToolCall(call), opaque: self.extra_content }
    }
}

fn nonempty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
