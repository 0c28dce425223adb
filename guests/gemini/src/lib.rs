//! The `gemini` provider: Google's `streamGenerateContent`.

mod request;
mod stream;

use lockgate_sdk::api::{self, Fallback, remove};
use lockgate_sdk::provider::{Failure, Guest, Reply, Request, export};
use serde_json::{Value, json};

const LEVEL_SIGNS: &[&str] = &["thinking level", "thinking_level", "thinkinglevel"];

struct Gemini;
export!(Gemini);

impl Guest for Gemini {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let think = |how: Value| {
            move |body: &mut Value| {
                body.pointer_mut("/generationConfig/thinkingConfig")
                    .into_iter()
                    .for_each(|config| *config = how.clone())
            }
        };
        let level = api::common_effort_name(request.effort).to_uppercase();
        let fallbacks: [Fallback; 3] = [
            (LEVEL_SIGNS, &think(json!({ "thinkingLevel": level }))),
            (
                LEVEL_SIGNS,
                &think(json!({ "thinkingBudget": api::thinking_budget(request.effort) })),
            ),
            (&["thinking"], &|body| remove(&mut body["generationConfig"], "thinkingConfig")),
        ];
        let folder = if request.model.contains('/') { "" } else { "models/" };
        let path = format!("{folder}{}:streamGenerateContent?alt=sse", request.model);
        let (body, mut turn) = (request::body(&request)?, stream::Turn::default());
        api::stream(&request, &path, &[], body, &fallbacks, |chunk| turn.take(chunk))?;
        turn.into_reply(&request)
    }
}
