//! Telling the server's errors apart, so that only those that may clear are retried.

use std::time::Duration;

use lockgate_sdk::provider::{Failure, Retryable};
use serde_json::Value;

const OVERFLOW_SIGNS: [&str; 6] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "context_size",
    "prompt is too long",
];
const QUOTA_SIGNS: [&str; 3] = ["insufficient_quota", "insufficient balance", "billing_hard_limit"];
const EFFORT_SIGNS: [&str; 3] = ["reasoning_effort", "reasoning effort", "support thinking"];

/// The failure in a response that is not a stream of events.
pub fn from_response(status: u16, wait: Option<Duration>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let error = &json["error"];
    match status {
        200 if error.is_null() => {
            Failure::Other("the server did not stream a Chat Completions reply".into())
        }
        200 => from_stream(error),
        _ => {
            let words = format!("HTTP {status}: {}", message(error).unwrap_or(body.trim()));
            classify(status, wait, body, words)
        }
    }
}

/// The failure in an error object that came with status 200.
pub fn from_stream(error: &Value) -> Failure {
    let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    let whole = error.to_string();
    classify(code.unwrap_or(500), None, &whole, message(error).unwrap_or(&whole).into())
}

pub fn refuses_effort(words: &str) -> bool {
    mentions(words, &EFFORT_SIGNS)
}

fn classify(status: u16, wait: Option<Duration>, body: &str, words: String) -> Failure {
    match status {
        _ if status == 402 || mentions(body, &QUOTA_SIGNS) => Failure::Quota(words),
        401 | 403 => Failure::Auth(words),
        _ if mentions(body, &OVERFLOW_SIGNS) => Failure::ContextOverflow(words),
        408 | 409 | 429 | 500.. => Failure::Retryable(Retryable {
            message: words,
            after_ms: wait.and_then(|wait| wait.as_millis().try_into().ok()),
        }),
        _ => Failure::Other(words),
    }
}

fn message(error: &Value) -> Option<&str> {
    error["message"].as_str().or(error.as_str())
}

fn mentions(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}
