//! The `openai-responses` provider: the streamed Responses API, with nothing stored at the server.

mod request;
mod stream;

use lockgate_sdk::api::{self, remove};
use lockgate_sdk::fallback::{Fallback, UNSET};
use lockgate_sdk::provider::{Failure, Guest, Reply, Request, export};
use serde_json::json;

const EFFORT_SIGNS: &[&str] = &["effort", "'minimal'", "'xhigh'", "'max'", "support thinking"];

struct Responses;
export!(Responses);

impl Guest for Responses {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let common = api::common_effort_name(request.effort);
        let fallbacks = [
            Fallback::new("reasoning", common, EFFORT_SIGNS, |body| {
                body["reasoning"] = json!({ "effort": common });
            }),
            Fallback::new("reasoning", UNSET, EFFORT_SIGNS, |body| remove(body, "reasoning")),
            Fallback::new("include", UNSET, &["encrypted content is not supported"], |body| {
                remove(body, "include");
            }),
            Fallback::new("tool_choice", UNSET, &["tool_choice"], |it| remove(it, "tool_choice")),
        ];
        let (body, mut turn) = (request::body(&request)?, stream::Turn::default());
        let streamed =
            api::stream(&request, "responses", &[], body, &fallbacks, |event| turn.take(event));
        let (usage, cost) = (turn.usage(), turn.cost());
        match streamed.and_then(|()| turn.into_reply(&request)) {
            Ok(reply) => Ok(Reply { cost, ..reply }),
            Err(failure) => Err(failure.billed(usage, cost)),
        }
    }
}
