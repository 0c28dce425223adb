//! The `gemini` provider: Google's `streamGenerateContent`.

mod request;
mod stream;

use lockgate_sdk::api::{self, remove};
use lockgate_sdk::fallback::{Fallback, UNSET};
use lockgate_sdk::provider::{Effort, Failure, Guest, Reply, Request, export};
use serde_json::{Value, json};

const LEVEL_SIGNS: &[&str] = &["thinking level", "thinking_level", "thinkinglevel"];

struct Gemini;
export!(Gemini);

impl Guest for Gemini {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let folder = if request.model.contains('/') { "" } else { "models/" };
        let path = format!("{folder}{}:streamGenerateContent?alt=sse", request.model);
        let (body, mut turn) = (request::body(&request)?, stream::Turn::default());
        let fallbacks = fallbacks(request.effort);
        let streamed = api::stream(&request, &path, &[], body, &fallbacks, |it| turn.take(it));
        let usage = turn.usage;
        streamed.and_then(|()| turn.into_reply(&request)).map_err(|it| it.billed(usage, None))
    }
}

fn fallbacks(effort: Effort) -> [Fallback<'static>; 3] {
    let thinking = |used: String, how: Value| {
        Fallback::new("reasoning", used, LEVEL_SIGNS, move |body| {
            if let Some(config) = body.pointer_mut("/generationConfig/thinkingConfig") {
                *config = how.clone();
            }
        })
    };
    let (level, budget) = (api::common_effort_name(effort), api::thinking_budget(effort));
    [
        thinking(level.into(), json!({ "thinkingLevel": level.to_uppercase() })),
        thinking(format!("{budget} tokens"), json!({ "thinkingBudget": budget })),
        Fallback::new("reasoning", UNSET, &["thinking"], |body| {
            remove(&mut body["generationConfig"], "thinkingConfig");
        }),
    ]
}
