//! Telling a model server's errors apart, so that only those that may clear are retried.

use std::time::Duration;

use serde_json::Value;

use crate::provider::{Failure, Retryable};

const OVERFLOW_SIGNS: [&str; 7] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "context_size",
    "prompt is too long",
    "exceeds the maximum number of tokens",
];
const QUOTA_SIGNS: [&str; 7] = [
    "insufficient_quota",
    "insufficient balance",
    "billing_hard_limit",
    "billing_error",
    "credit balance",
    "perday",
    "per day",
];
const AUTH_SIGNS: [&str; 3] = ["api_key_invalid", "authentication_error", "permission_error"];
const REFUSAL_SIGNS: [&str; 3] = ["invalid_", "_policy", "not_found"];

/// The failure in a response that is not a stream of events.
pub fn from_response(status: u16, wait: Option<Duration>, body: &str) -> Failure {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let error = &json.get(0).unwrap_or(&json)["error"];
    match status {
        200 if error.is_null() => Failure::Other("the server did not stream a reply".into()),
        200 => from_stream(error),
        _ => {
            let words = format!("HTTP {status}: {}", message(error).unwrap_or(body.trim()));
            classify(status, wait.or_else(|| wait_in(error)), body, words)
        }
    }
}

/// The failure in an error object that came with status 200.
pub fn from_stream(error: &Value) -> Failure {
    let code = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
    let kind = format!("{} {}", error["type"], error["code"]);
    let status = code.unwrap_or(if mentions(&kind, &REFUSAL_SIGNS) { 400 } else { 500 });
    let whole = error.to_string();
    classify(status, wait_in(error), &whole, message(error).unwrap_or(&whole).into())
}

/// A failure worth another try, with no wait asked for.
pub fn retryable(message: impl Into<String>) -> Failure {
    Failure::Retryable(Retryable { message: message.into(), after_ms: None })
}

/// For a stream that closes with no finish marker.
pub fn unfinished() -> Failure {
    retryable("the stream ended before the reply did")
}

fn classify(status: u16, wait: Option<Duration>, body: &str, words: String) -> Failure {
    match status {
        _ if status == 402 || mentions(body, &QUOTA_SIGNS) => Failure::Quota(words),
        _ if matches!(status, 401 | 403) || mentions(body, &AUTH_SIGNS) => Failure::Auth(words),
        _ if mentions(body, &OVERFLOW_SIGNS) => Failure::ContextOverflow(words),
        408 | 409 | 429 | 500.. => Failure::Retryable(Retryable {
            message: words,
            after_ms: wait.and_then(|wait| wait.as_millis().try_into().ok()),
        }),
        _ => Failure::Other(words),
    }
}

/// Google's APIs give the wait in the body, as in `"retryDelay": "1.5s"`.
fn wait_in(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|part| part["retryDelay"].as_str())?;
    Duration::try_from_secs_f64(delay.strip_suffix('s')?.parse().ok()?).ok()
}

fn message(error: &Value) -> Option<&str> {
    error["message"].as_str().or(error.as_str())
}

pub(crate) fn mentions(text: &str, signs: &[&str]) -> bool {
    let text = text.to_lowercase();
    signs.iter().any(|sign| text.contains(sign))
}
