//! Putting a reply together from its chunks.

use lockgate_sdk::http::retryable;
use lockgate_sdk::provider::{Content, Failure, Finish, Part, Reply, ToolCall, Usage, streamed};
use serde_json::Value;

use crate::failure;

const REASONING_FIELDS: [&str; 2] = ["reasoning_content", "reasoning"];

#[derive(Default)]
pub struct Turn {
    text: String,
    reasoning: String,
    reasoning_field: Option<&'static str>,
    calls: Vec<Call>,
    finish_reason: Option<String>,
    done: bool,
    usage: Option<Usage>,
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
    /// Takes the data of one event.
    pub fn take(&mut self, data: &str) -> Result<(), Failure> {
        if data.trim() == "[DONE]" {
            self.done = true;
            return Ok(());
        }
        let chunk: Value = serde_json::from_str(data)
            .map_err(|error| retryable(format!("the stream held bad JSON: {error}")))?;
        let choice = &chunk["choices"][0];
        if let Some(error) = [&chunk["error"], &choice["error"]].iter().find(|e| !e.is_null()) {
            return Err(failure::from_stream(error));
        }
        // Some servers send a running total, so the last one counts.
        self.usage = usage(&chunk["usage"]).or(self.usage);
        if let Some(reason) = nonempty(&choice["finish_reason"]) {
            self.finish_reason = Some(reason.into());
        }
        self.take_delta(&choice["delta"]);
        Ok(())
    }

    fn take_delta(&mut self, delta: &Value) {
        if let Some(text) = nonempty(&delta["content"]).or(nonempty(&delta["refusal"])) {
            streamed(text);
            self.text.push_str(text);
        }
        let reasoning =
            REASONING_FIELDS.iter().find_map(|field| Some((*field, nonempty(&delta[field])?)));
        if let Some((field, text)) = reasoning {
            streamed(text);
            self.reasoning.push_str(text);
            self.reasoning_field = Some(field);
        }
        for fragment in delta["tool_calls"].as_array().into_iter().flatten() {
            self.take_fragment(fragment);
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
        let arguments = match &fragment["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            object => object.to_string(),
        };
        streamed(&arguments);
        call.arguments.push_str(&arguments);
        if !fragment["extra_content"].is_null() {
            call.extra_content = Some(fragment["extra_content"].to_string());
        }
    }

    pub fn into_reply(self, cap: Option<u32>) -> Result<Reply, Failure> {
        // Some servers label a turn that the cap cut short as if it had finished.
        let spent_cap = self.usage.zip(cap).is_some_and(|(used, cap)| used.output >= cap.into());
        let finish = match self.finish_reason.as_deref() {
            None if !self.done => return Err(retryable("the stream ended before the reply did")),
            Some("error") => return Err(retryable("the server ended the reply with an error")),
            Some("content_filter") => {
                return Err(Failure::Other("the server's content filter ended the reply".into()));
            }
            Some("length") => Finish::CutOff,
            _ if spent_cap => Finish::CutOff,
            _ => Finish::Complete,
        };
        let mut parts = Vec::new();
        if let Some(field) = self.reasoning_field {
            let content = Content::Reasoning(self.reasoning);
            parts.push(Part { content, opaque: Some(field.into()) });
        }
        if !self.text.is_empty() {
            parts.push(Part { content: Content::Text(self.text), opaque: None });
        }
        parts.extend(self.calls.into_iter().map(Call::into_part));
        Ok(Reply { parts, finish, usage: self.usage })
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

fn usage(usage: &Value) -> Option<Usage> {
    let cache_read = usage["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap_or(0);
    Some(Usage {
        input: usage["prompt_tokens"].as_u64()?.saturating_sub(cache_read),
        output: usage["completion_tokens"].as_u64()?,
        cache_read,
        cache_write: 0,
    })
}

fn nonempty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}
