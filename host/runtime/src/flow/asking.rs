//! Putting an `ask` to the person, and what no answer means.

use std::sync::Arc;
use std::time::Instant;

use lockgate_flowfile::{Ask, ErrorKind};
use serde_json::{Value, json};

use super::{NodeError, Worked};
use crate::log::RunLog;
use crate::user_prompt::{PromptForm, UserAnswer, UserPrompt};

/// `queue` keeps the cards of branches that run together in their order.
pub(super) async fn put(
    ask: &Ask,
    card: UserPrompt,
    log: &RunLog,
    queue: &Arc<tokio::sync::Mutex<()>>,
) -> Worked {
    if !log.observer.can_ask() {
        return Ok(or_fallback(ask, ErrorKind::Nobody));
    }
    let (turn, over) = (queue.clone().lock_owned().await, log.stop.token.child_token());
    let _on_drop = over.clone().drop_guard();
    let (observer, timeout, shown) = (log.observer.clone(), ask.timeout, Instant::now());
    let is_late = move || timeout.is_some_and(|timeout| shown.elapsed() >= timeout);
    let showing = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let answer = observer.ask(&card, &|| over.is_cancelled() || is_late());
        (answer, card.form)
    });
    let (answer, form) = showing.await?;
    log.check_not_stopped()?;
    Ok(match (answer, form) {
        (Some(UserAnswer::Picked(position)), PromptForm::Options { options, .. }) => Ok(
            json!({ "answered": true, "answer": options.get(position).map(|option| &option.label), "custom": false }),
        ),
        (Some(UserAnswer::Typed(text)), PromptForm::Options { .. }) => {
            Ok(json!({ "answered": true, "answer": text, "custom": true }))
        }
        (Some(UserAnswer::Typed(text)), _) => Ok(text.into()),
        (Some(UserAnswer::Confirmed(yes)), _) => Ok(json!({ "yes": yes })),
        (Some(_), _) => or_fallback(ask, ErrorKind::Stopped),
        (None, _) => {
            or_fallback(ask, if is_late() { ErrorKind::Timeout } else { ErrorKind::Nobody })
        }
    })
}

/// The output of an ask that was declined, timed out or had nobody to go to, if the file gives one.
pub(super) fn or_fallback(ask: &Ask, kind: ErrorKind) -> Result<Value, NodeError> {
    let default = ask.default.clone().filter(|_| kind != ErrorKind::Stopped);
    let words = match kind {
        ErrorKind::Stopped => "The question was declined.",
        ErrorKind::Timeout => "The question was not answered in time.",
        _ => "Nobody is there to answer.",
    };
    default
        .or(ask.enough.as_ref().map(|_| json!({ "answered": false })))
        .ok_or(NodeError::new(kind, words))
}
