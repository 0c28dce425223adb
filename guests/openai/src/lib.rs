//! The `openai` provider: streamed Chat Completions with tools.

mod failure;
mod request;
mod stream;

use lockgate_sdk::http::{self, Response};
use lockgate_sdk::provider::{Failure, Guest, Reply, Request, export};

struct OpenAi;
export!(OpenAi);

impl Guest for OpenAi {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let url = format!("{}/chat/completions", request.base_url.trim_end_matches('/'));
        let mut body = request::body(&request)?;
        let mut response = post(&url, &body);
        // Every intelligence names an effort, but a model that does not reason may refuse one.
        if matches!(&response, Err(Failure::Other(words)) if failure::refuses_effort(words)) {
            body.as_object_mut().and_then(|body| body.shift_remove("reasoning_effort"));
            response = post(&url, &body);
        }
        let mut turn = stream::Turn::default();
        response?.events(|data| turn.take(data))?;
        turn.into_reply(request.max_output_tokens)
    }
}

fn post(url: &str, body: &serde_json::Value) -> Result<Response, Failure> {
    let response = http::post_json(url, body)?;
    let is_stream = response
        .header("content-type")
        .is_none_or(|kind| !kind.starts_with("application/json") && !kind.starts_with("text/html"));
    if response.status() == 200 && is_stream {
        return Ok(response);
    }
    let (status, wait) = (response.status(), response.retry_after());
    Err(match failure::from_response(status, wait, &String::from_utf8_lossy(&response.bytes()?)) {
        Failure::Other(words) if matches!(status, 200..400 | 404 | 405) => {
            Failure::Other(format!("{words} (from {url}; check the base-url and the model's name)"))
        }
        failure => failure,
    })
}
