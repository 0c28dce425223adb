//! The `anthropic` provider: the streamed Messages API.

mod request;
mod stream;

use lockgate_sdk::api::{self, remove};
use lockgate_sdk::fallback::{Fallback, UNSET};
use lockgate_sdk::provider::{Effort, Failure, Guest, Reply, Request, export};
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
        let (body, mut turn) = (request::body(&request, cap)?, stream::Turn::default());
        let fallbacks = fallbacks(request.effort, cap);
        let streamed = api::stream(&request, "messages", &HEADERS, body, &fallbacks, |event| {
            turn.take(event);
            Ok(())
        });
        let usage = turn.usage();
        streamed.and_then(|()| turn.into_reply(&request)).map_err(|it| it.billed(usage, None))
    }
}

fn fallbacks(effort: Effort, cap: u32) -> [Fallback<'static>; 4] {
    // Thinking counts against the cap, so a part of that is left for the answer.
    let budget = Some(api::thinking_budget(effort).min(cap / 4 * 3));
    let budget = budget.filter(|tokens| *tokens >= MIN_THINKING_TOKENS);
    let use_budget = move |body: &mut Value| {
        remove(body, "output_config");
        match budget {
            Some(tokens) => {
                body["thinking"] = json!({ "type": "enabled", "budget_tokens": tokens })
            }
            None => remove(body, "thinking"),
        }
    };
    let in_tokens = budget.map_or(UNSET.into(), |tokens| format!("{tokens} tokens"));
    let common = api::common_effort_name(effort);
    [
        Fallback::new("reasoning", in_tokens, &["adaptive"], use_budget),
        Fallback::new("reasoning", common, &["effort"], move |body| {
            body["output_config"] = json!({ "effort": common });
        }),
        Fallback::new("reasoning", "adaptive", &["effort", "output_config"], |body| {
            remove(body, "output_config");
        }),
        Fallback::new("reasoning", UNSET, &["support thinking"], |body| remove(body, "thinking")),
    ]
}
