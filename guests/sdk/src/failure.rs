//! Telling a model server's errors apart, so that the host can do the right thing about each.

use std::time::Duration;

use serde_json::Value;

use crate::provider::{Failure, FailureKind, Usage};

const OVERFLOW_SIGNS: &[&str] = &[
    "context_length",
    "context length",
    "context limit",
    "context size",
    "context window",
    "context_size",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
    "exceed the configured limit",
    "reduce the length of the messages",
    "request too large",
    "request_too_large",
];
/// These could be about a rate or a quota too, so they count only in a refusal of the request itself.
const VAGUE_OVERFLOW_SIGNS: &[&str] = &[
    "prompt token count of",
    "model token limit",
    "range of input length",
    "`max_new_tokens` must be <=",
    "exceeds max length",
    "maximum model length",
    "max_tokens must be at least 1, got",
    "too many tokens",
];
/// In an overflow error, the size of the context window comes soon after one of these.
const BEFORE_WINDOW: [&str; 12] = [
    "\"n_ctx\"",
    "maximum context length is",
    "maximum prompt length is",
    "available context size",
    "number of tokens allowed",
    "configured limit of",
    "model with",
    "exceeds the limit of",
    "model token limit",
    "maximum model length of",
    "must be <=",
    " > ",
];
const QUOTA_SIGNS: &[&str] = &[
    "insufficient_quota",
    "insufficient balance",
    "billing_hard_limit",
    "billing_error",
    "credit balance",
    "all available credits",
    // Google's error for this names a short wait, which is not true.
    "perday",
];
/// A daily limit is waited out if the server says for how long.
const DAILY_SIGNS: &[&str] = &["per day", "per-day"];
const AUTH_SIGNS: &[&str] = &["api_key_invalid", "authentication_error", "permission_error"];
const REFUSAL_SIGNS: &[&str] = &["invalid_", "_policy", "not_found"];
const RATE_SIGNS: &[&str] =
    &["rate_limit", "rate limit", "too_many_requests", "resource_exhausted"];
const OVERLOAD_SIGNS: &[&str] = &["overloaded_error", "is overloaded", "currently overloaded"];
/// OpenRouter's 402 for too many requests at once, which passes.
const IN_FLIGHT_SIGNS: &[&str] = &["in_flight_budget"];
const MALFORMED_SIGNS: &[&str] = &[
    "tool_use_failed",
    "tool call validation failed",
    "error parsing tool call",
    "failed to parse tool call",
];
const IMAGE_SIGNS: &[&str] = &["image", " vision", "multimodal", "multi-modal", "must be a string"];
/// With one of those, these say that the model takes no image at all.
const NO_IMAGE_SIGNS: &[&str] = &[
    "not support",
    "only supported",
    "not accept",
    "not enabled",
    "not allowed",
    "not a multi",
    "no endpoints",
    "unknown variant",
    "must be a string",
    "required for image input",
];
const BEFORE_WAIT: [&str; 5] = ["again in ", "again after ", "retry in ", "retry after ", "wait "];
const MAX_SHOWN_CALL_BYTES: usize = 1000;

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), after_ms: None, usage: None, cost: None }
    }

    /// The same failure, with what the reply had used by then.
    pub fn billed(self, usage: Option<Usage>, cost: Option<f64>) -> Self {
        Self { usage, cost, ..self }
    }

    /// The same failure, of a request that has images. The server may be refusing those.
    pub(crate) fn of_request_with_images(self) -> Self {
        let kind = match self.kind {
            _ if !mentions(&self.message, IMAGE_SIGNS) => self.kind,
            FailureKind::Other | FailureKind::Retryable
                if mentions(&self.message, NO_IMAGE_SIGNS) =>
            {
                FailureKind::ImagesUnsupported
            }
            FailureKind::Other => FailureKind::ImageRefused,
            kind => kind,
        };
        Self { kind, ..self }
    }
}

/// The failure in a response that is not a stream of events.
pub fn from_response(status: u16, wait: Option<Duration>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let error = &json.get(0).unwrap_or(&json)["error"];
    match status {
        200 if error.is_null() => other("the server did not stream a reply"),
        200 => from_stream(error),
        _ => {
            let words = format!("HTTP {status}: {}", message(error).unwrap_or(body.trim().into()));
            classify(status, wait.or_else(|| wait_in(error)), body, words)
        }
    }
}

/// The failure in an error object that came with status 200.
pub fn from_stream(error: &Value) -> Failure {
    let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    let kind = format!("{} {}", error["type"], error["code"]);
    let status = code.unwrap_or(if mentions(&kind, REFUSAL_SIGNS) { 400 } else { 500 });
    let whole = error.to_string();
    classify(status, wait_in(error), &whole, message(error).unwrap_or(whole.clone()))
}

/// A failure worth another try, with no wait asked for.
pub fn retryable(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Retryable, message)
}

/// A failure that another try would not mend.
pub fn other(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Other, message)
}

/// For a stream that closes with no finish marker.
pub fn unfinished() -> Failure {
    retryable("the stream ended before the reply did")
}

fn classify(status: u16, wait: Option<Duration>, body: &str, words: String) -> Failure {
    let wait = wait.or_else(|| wait_in_words(&words));
    let is_overflow = mentions(body, OVERFLOW_SIGNS)
        || matches!(status, 400 | 422) && mentions(body, VAGUE_OVERFLOW_SIGNS);
    let kind = match status {
        // Such an error quotes the model, whose words could be any of the other signs.
        _ if mentions(body, MALFORMED_SIGNS) => FailureKind::MalformedCall,
        _ if mentions(body, IN_FLIGHT_SIGNS) => FailureKind::RateLimited,
        _ if status == 402 || mentions(body, QUOTA_SIGNS) => FailureKind::Quota,
        _ if wait.is_none() && mentions(body, DAILY_SIGNS) => FailureKind::Quota,
        _ if matches!(status, 401 | 403) || mentions(body, AUTH_SIGNS) => FailureKind::Auth,
        _ if status == 413 || is_overflow => {
            FailureKind::ContextOverflow(window_in(&words).or_else(|| window_in(body)))
        }
        _ if status == 529 || mentions(body, OVERLOAD_SIGNS) => FailureKind::Overloaded,
        _ if status == 429 || mentions(body, RATE_SIGNS) => FailureKind::RateLimited,
        408 | 409 | 500.. => FailureKind::Retryable,
        _ => FailureKind::Other,
    };
    let after_ms = wait.and_then(|wait| wait.as_millis().try_into().ok());
    Failure { after_ms, ..Failure::new(kind, words) }
}

fn window_in(error: &str) -> Option<u64> {
    let error = error.to_lowercase();
    BEFORE_WINDOW.iter().find_map(|lead| {
        let rest = error.split_once(lead)?.1.trim_start_matches([' ', ':', '(']);
        let number = rest.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
        number.replace(',', "").parse().ok()
    })
}

/// Google's APIs give the wait in the body, as in `"retryDelay": "1.5s"`.
fn wait_in(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|part| part["retryDelay"].as_str())?;
    leading_duration(delay)
}

/// The wait in a sentence such as "Please try again in 1m2.5s" or "Retry after 3 seconds".
fn wait_in_words(message: &str) -> Option<Duration> {
    let message = message.to_lowercase();
    BEFORE_WAIT.iter().find_map(|lead| leading_duration(message.split_once(lead)?.1))
}

fn leading_duration(mut text: &str) -> Option<Duration> {
    let mut seconds = None;
    while let Some((more, rest)) = leading_seconds(text) {
        seconds = Some(seconds.unwrap_or(0.0) + more);
        text = rest;
    }
    Duration::try_from_secs_f64(seconds?).ok()
}

/// The seconds in the number and the unit that `text` starts with, and the text after them.
fn leading_seconds(text: &str) -> Option<(f64, &str)> {
    let (number, rest) = split_while(text.trim_start(), |c| c.is_ascii_digit() || c == '.');
    let (unit, rest) = split_while(rest.trim_start(), |c| c.is_ascii_alphabetic());
    let unit = match unit {
        "ms" | "millisecond" | "milliseconds" => 0.001,
        "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * unit, rest))
}

fn split_while(text: &str, is_part: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !is_part(c)).unwrap_or(text.len()))
}

/// OpenRouter keeps the real error apart from its own, and Groq the call that it turned down.
fn message(error: &Value) -> Option<String> {
    let message = error["message"].as_str().or(error.as_str())?;
    let call = error["failed_generation"].as_str().filter(|call| !call.is_empty());
    Some(match (&error["metadata"]["raw"], call) {
        (Value::Null, None) => message.into(),
        (Value::Null, Some(call)) => {
            let start = &call[..call.floor_char_boundary(MAX_SHOWN_CALL_BYTES)];
            format!("{message}\nThe call was: {start}")
        }
        (raw, _) => format!("{message}: {}", raw.as_str().map_or(raw.to_string(), Into::into)),
    })
}

pub(crate) fn mentions(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}
