//! The `openai` provider: streamed Chat Completions with tools.

mod request;
mod stream;

use lockgate_sdk::api::{self, remove};
use lockgate_sdk::fallback::{Fallback, UNSET};
use lockgate_sdk::provider::{Effort, Failure, Guest, Reply, Request, export};
use serde_json::Value;

const EFFORT_SIGNS: &[&str] =
    &["reasoning_effort", "reasoning effort", "reasoningeffort", "support thinking"];

struct OpenAi;
export!(OpenAi);

impl Guest for OpenAi {
    fn turn(request: Request) -> Result<Reply, Failure> {
        let (body, mut turn) = (request::body(&request)?, stream::Turn::default());
        let fallbacks = fallbacks(request.effort);
        let streamed =
            api::stream(&request, "chat/completions", &[], body, &fallbacks, |it| turn.take(it));
        let (usage, cost) = (turn.billed_usage(), turn.cost);
        match streamed.and_then(|()| turn.into_reply(&request)) {
            Ok(reply) => Ok(Reply { usage, cost, ..reply }),
            Err(failure) => Err(failure.billed(usage, cost)),
        }
    }
}

fn fallbacks(effort: Effort) -> Vec<Fallback<'static>> {
    let with_effort = |level: &'static str| {
        Fallback::new("reasoning", level, EFFORT_SIGNS, move |body| {
            body["reasoning_effort"] = level.into();
        })
    };
    let without = |setting, signs: &'static [&'static str]| {
        Fallback::new(setting, UNSET, signs, |body| remove(body, signs[0]))
    };
    vec![
        with_effort(api::common_effort_name(effort)).if_it_names(&["low"]),
        // Mistral's smaller models have only these two levels.
        with_effort(if effort < Effort::Medium { "none" } else { "high" })
            .if_it_names(&["none", "high"]),
        with_effort(api::common_effort_name(effort)),
        without("reasoning", EFFORT_SIGNS),
        // OpenAI's newest models take tools here only if they are told not to reason.
        with_effort("none"),
        without("stream_options", &["stream_options"]),
        without("tool_choice", &["tool_choice"]),
        Fallback::new(
            "max_tokens",
            "max_completion_tokens",
            &["max_completion_tokens"],
            rename_cap,
        ),
        Fallback::new("cache_control", UNSET, &["cache_control"], request::remove_cache_marks),
        Fallback::new(
            "reasoning_content",
            "empty",
            &["reasoning_content"],
            request::fill_reasoning,
        ),
    ]
}

fn rename_cap(body: &mut Value) {
    if let Some(cap) = body.as_object_mut().and_then(|body| body.shift_remove("max_tokens")) {
        body["max_completion_tokens"] = cap;
    }
}
