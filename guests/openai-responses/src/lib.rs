//! The `openai-responses` provider: the streamed Responses API, with nothing stored at the server.

mod request;
mod stream;

use lockgate_sdk::api::{self, Fallback, remove};
use lockgate_sdk::provider::{Failure, Guest, Reply, Request, export};
use serde_json::json;

const EFFORT_SIGNS: &[&str] = &["effort", "'minimal'", "'xhigh'", "'max'", "support thinking"];

struct Responses;
export!(Responses);

impl Guest for Responses {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let common = api::common_effort_name(request.effort);
        let fallbacks: [Fallback; 3] = [
            (EFFORT_SIGNS, &|body| body["reasoning"] = json!({ "effort": common })),
            (EFFORT_SIGNS, &|body| remove(body, "reasoning")),
            (&["encrypted content is not supported"], &|body| remove(body, "include")),
        ];
        let (body, mut turn) = (request::body(&request)?, stream::Turn::default());
        api::stream(&request, "responses", &[], body, &fallbacks, |event| turn.take(event))?;
        turn.into_reply(&request)
    }
}
