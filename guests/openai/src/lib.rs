//! The `openai` provider: streamed Chat Completions with tools.

mod request;
mod stream;

use lockgate_sdk::api::{self, Fallback, remove};
use lockgate_sdk::provider::{Failure, Guest, Reply, Request, export};

const EFFORT_SIGNS: &[&str] = &["reasoning_effort", "reasoning effort", "support thinking"];

struct OpenAi;
export!(OpenAi);

impl Guest for OpenAi {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let common = api::common_effort_name(request.effort);
        let fallbacks: [Fallback; 3] = [
            (EFFORT_SIGNS, &|body| body["reasoning_effort"] = common.into()),
            (EFFORT_SIGNS, &|body| remove(body, "reasoning_effort")),
            (&["stream_options"], &|body| remove(body, "stream_options")),
        ];
        let (body, mut turn) = (request::body(&request)?, stream::Turn::default());
        api::stream(&request, "chat/completions", &[], body, &fallbacks, |chunk| turn.take(chunk))?;
        turn.into_reply(&request)
    }
}
