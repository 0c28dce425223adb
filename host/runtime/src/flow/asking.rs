//! Putting an `ask` to the person, and what no answer means.

use std::sync::Arc;
use std::time::Instant;

use lockgate_flowfile::{Ask, ErrorKind};
use serde_json::json;

use super::error::{NodeResult, failed};
use crate::context::RunContext;
use crate::failure::Failure;
use crate::user_prompt::{PromptForm, UserAnswer, UserPrompt};

/// Asks the person. `queue` keeps the prompts of branches that run together in their order.
pub(super) async fn put(
    ask: &Ask,
    prompt: UserPrompt,
    context: &RunContext,
    queue: &Arc<tokio::sync::Mutex<()>>,
) -> NodeResult {
    if !context.observer.can_ask() {
        return or_fallback(ask, ErrorKind::Nobody);
    }
    let turn = queue.clone().lock_owned().await;
    let over = context.budget.stop.token.child_token();
    let _on_drop = over.clone().drop_guard();
    let observer = context.observer.clone();
    let timeout = ask.timeout;
    let shown_at = Instant::now();
    let is_late = move || timeout.is_some_and(|timeout| shown_at.elapsed() >= timeout);
    let showing = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let answer = observer.ask(&prompt, &|| over.is_cancelled() || is_late());
        (answer, prompt.form)
    });
    let (answer, form) = showing.await?;
    context.budget.check_not_stopped()?;
    match (answer, form) {
        (Some(UserAnswer::Picked(position)), PromptForm::Options { options, .. })
            if position < options.len() =>
        {
            Ok(json!({ "answered": true, "answer": options[position].label, "custom": false }))
        }
        (Some(UserAnswer::Typed(text)), PromptForm::Options { takes_text: true, .. }) => {
            Ok(json!({ "answered": true, "answer": text, "custom": true }))
        }
        (Some(UserAnswer::Typed(text)), PromptForm::Text) => Ok(text.into()),
        (Some(UserAnswer::Confirmed(yes)), PromptForm::Confirm) => Ok(json!({ "yes": yes })),
        (Some(UserAnswer::Declined), _) => or_fallback(ask, ErrorKind::Stopped),
        (Some(_), _) => {
            Err(Failure::fault("The observer's answer does not fit the question.").into())
        }
        (None, _) if is_late() => or_fallback(ask, ErrorKind::Timeout),
        (None, _) => or_fallback(ask, ErrorKind::Nobody),
    }
}

/// The output of an ask that was declined, timed out or had nobody to go to, if the file gives one.
pub(super) fn or_fallback(ask: &Ask, kind: ErrorKind) -> NodeResult {
    let default = ask.default.clone().filter(|_| kind != ErrorKind::Stopped);
    let message = match kind {
        ErrorKind::Stopped => "The question was declined.",
        ErrorKind::Timeout => "The question was not answered in time.",
        _ => "Nobody is there to answer.",
    };
    let output = default.or(ask.enough.as_ref().map(|_| json!({ "answered": false })));
    output.map_or_else(|| failed(kind, message), Ok)
}
