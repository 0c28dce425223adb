//! The `anthropic` provider: the streamed Messages API.

mod request;
mod stream;

use lockgate_sdk::api::{self, Fallback, remove};
use lockgate_sdk::provider::{Failure, Guest, Reply, Request, export};
use serde_json::{Value, json};

const HEADERS: [(&str, &str); 1] = [("anthropic-version", "2023-06-01")];
/// The API has no default, and this is within every current model's limit.
const DEFAULT_MAX_TOKENS: u32 = 32_000;
const MIN_THINKING_TOKENS: u32 = 1024;

struct Anthropic;
export!(Anthropic);

impl Guest for Anthropic {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let cap = request.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        // Thinking counts against the cap, so a part of that is left for the answer.
        let budget = api::thinking_budget(request.effort).min(cap / 4 * 3);
        let use_budget = |body: &mut Value| {
            remove(body, "output_config");
            match budget {
                ..MIN_THINKING_TOKENS => remove(body, "thinking"),
                _ => body["thinking"] = json!({ "type": "enabled", "budget_tokens": budget }),
            }
        };
        let common = json!({ "effort": api::common_effort_name(request.effort) });
        let fallbacks: [Fallback; 4] = [
            (&["adaptive"], &use_budget),
            (&["effort"], &|body| body["output_config"] = common.clone()),
            (&["effort", "output_config"], &|body| remove(body, "output_config")),
            (&["support thinking"], &|body| remove(body, "thinking")),
        ];
        let (body, mut turn) = (request::body(&request, cap)?, stream::Turn::default());
        api::stream(&request, "messages", &HEADERS, body, &fallbacks, |event| {
            turn.take(event);
            Ok(())
        })?;
        turn.into_reply(&request)
    }
}
