//! What every adapter for a streamed JSON API does the same way.

use std::ops::ControlFlow;

use serde_json::Value;

use crate::failure::{self, retryable};
use crate::fallback::{Fallback, Fallbacks};
use crate::http::{self, Response};
use crate::provider::{Effort, Failure, FailureKind, Finish, Part, Reply, Request, Usage};

/// The types of the events that end a stream. Some gateways keep the connection open after them.
const LAST_EVENTS: [&str; 3] = ["message_stop", "response.completed", "response.incomplete"];

/// Posts `body` to `path` under the base URL, with the operator's options laid over it, and hands
/// `each` every event of the answer. OpenAI's closing `[DONE]` comes as a null.
pub fn stream(
    request: &Request,
    path: &str,
    headers: &[(&str, &str)],
    body: Value,
    fallbacks: &[Fallback],
    mut each: impl FnMut(&Value) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let url = format!("{}/{path}", request.base_url.trim_end_matches('/'));
    let streamed = open(request, &url, headers, body, fallbacks).and_then(|response| {
        response.events(|data| {
            let event = event_in(data)?;
            // An error's event may also say what the reply has used.
            each(&event)?;
            if !event["error"].is_null() {
                return Err(failure::from_stream(&event["error"]));
            }
            let is_last = event.is_null() || LAST_EVENTS.contains(&text(&event["type"]));
            Ok(if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })
    });
    if request.has_images() { streamed.map_err(Failure::of_request_with_images) } else { streamed }
}

fn event_in(data: &str) -> Result<Value, Failure> {
    match data.trim() {
        "[DONE]" => Ok(Value::Null),
        data => serde_json::from_str(data)
            .map_err(|error| retryable(format!("the stream held bad JSON: {error}"))),
    }
}

/// Posts `body`, and then each fallback that the server's refusal calls for.
fn open(
    request: &Request,
    url: &str,
    headers: &[(&str, &str)],
    mut body: Value,
    fallbacks: &[Fallback],
) -> Result<Response, Failure> {
    let options = parse(&request.options)?;
    let add_options = |body: &mut Value| overlay(body, &options);
    let mut fallbacks = Fallbacks::resume(fallbacks, request.note.as_deref());
    fallbacks.apply_used(&mut body);
    add_options(&mut body);
    let mut refused = Vec::new();
    loop {
        match post(url, headers, &body) {
            Err(refusal) if matches!(refusal.kind, FailureKind::Other) => {
                refused.push(body);
                body = fallbacks.next(&refused, &refusal.message, add_options).ok_or(refusal)?;
            }
            answer => {
                fallbacks.remember();
                return answer;
            }
        }
    }
}

fn post(url: &str, headers: &[(&str, &str)], body: &Value) -> Result<Response, Failure> {
    let headers = headers.iter().chain(&[("content-type", "application/json")]);
    let headers: Vec<_> = headers.map(|&(name, value)| (name.into(), value.into())).collect();
    let response = http::request("POST", url, &headers, body.to_string().as_bytes())?;
    let is_stream = response
        .header("content-type")
        .is_none_or(|kind| !kind.starts_with("application/json") && !kind.starts_with("text/html"));
    if response.status() == 200 && is_stream {
        return Ok(response);
    }
    let (status, wait) = (response.status(), response.retry_after());
    let mut failure =
        failure::from_response(status, wait, &String::from_utf8_lossy(&response.bytes()?));
    if matches!((failure.kind, status), (FailureKind::Other, 200..400 | 404 | 405)) {
        failure.message += &format!(" (from {url}; check the base-url and the model's name)");
    }
    Err(failure)
}

/// Objects are merged, and a null takes a member out.
fn overlay(body: &mut Value, options: &Value) {
    for (name, value) in options.as_object().into_iter().flatten() {
        match value {
            Value::Null => remove(body, name),
            Value::Object(_) if body[name].is_object() => overlay(&mut body[name], value),
            _ => body[name] = value.clone(),
        }
    }
}

/// Some servers label a turn that the cap cut short as if it had finished, so the count decides too.
pub fn reply(request: &Request, parts: Vec<Part>, finish: Finish, usage: Option<Usage>) -> Reply {
    let cap = usage.zip(request.max_output_tokens);
    let is_spent = cap.is_some_and(|(used, cap)| used.output >= cap.into());
    Reply { parts, finish: if is_spent { Finish::CutOff } else { finish }, usage, cost: None }
}

/// Usage from an API whose count of input tokens has the cached ones in it.
pub fn usage(
    input: &Value,
    output: &Value,
    cache_read: &Value,
    cache_write: &Value,
) -> Option<Usage> {
    let [cache_read, cache_write] =
        [cache_read, cache_write].map(|count| count.as_u64().unwrap_or(0));
    let input = input.as_u64()?.saturating_sub(cache_read).saturating_sub(cache_write);
    Some(Usage { input, output: output.as_u64()?, cache_read, cache_write })
}

/// The dollars that a reply cost, from an OpenAI-style `usage` object that says so.
pub fn cost(usage: &Value) -> Option<f64> {
    // With the user's own key at the vendor, OpenRouter's `cost` is only its fee.
    let at_vendor = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let at_vendor = at_vendor.filter(|_| usage["is_byok"] == true).unwrap_or(0.0);
    let of_openrouter = usage["cost"].as_f64().map(|fee| fee + at_vendor);
    let of_xai = usage["cost_in_usd_ticks"].as_f64().map(|ticks| ticks / 1e10);
    of_openrouter.or(of_xai)
}

pub fn effort_name(effort: Effort) -> &'static str {
    match effort {
        Effort::Minimal => "minimal",
        Effort::Low => "low",
        Effort::Medium => "medium",
        Effort::High => "high",
        Effort::Xhigh => "xhigh",
        Effort::Max => "max",
    }
}

/// The nearest of `low`, `medium` and `high`, which every model that has levels knows.
pub fn common_effort_name(effort: Effort) -> &'static str {
    effort_name(effort.clamp(Effort::Low, Effort::High))
}

/// For models that take a number of thinking tokens instead of a level.
pub fn thinking_budget(effort: Effort) -> u32 {
    match effort {
        Effort::Minimal => 1024,
        Effort::Low => 2048,
        Effort::Medium => 8192,
        Effort::High => 16_384,
        Effort::Xhigh | Effort::Max => 24_576,
    }
}

/// Parses JSON that came from the host: options, a schema, arguments or opaque data.
pub fn parse(json: &str) -> Result<Value, Failure> {
    serde_json::from_str(json).map_err(|error| failure::other(format!("bad request: {error}")))
}

pub fn remove(object: &mut Value, name: &str) {
    object.as_object_mut().and_then(|object| object.shift_remove(name));
}

/// A string member, or nothing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An array member's items, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A tool call's arguments as text. Some servers send an object where the API has a string.
pub fn arguments(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        object => object.to_string(),
    }
}
