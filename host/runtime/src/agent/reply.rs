//! Getting one reply from the model, with retries, and recording it.

use std::sync::Arc;
use std::time::Duration;

use lockgate_record::{Event, ModelTurn, REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::{self, Content, Finish, Reply, Request, Retryable, ToolCall};
use lockgate_sandbox::{Builtin, CallOutcome, Endpoint, Halt};

use super::{AgentLoop, calls_in, session};
use crate::bounded::bounded;
use crate::exec::StageContext;
use crate::failure::{Failure, Outcome, StepError};
use crate::models::{self, Backend, BoundModel};

/// No model takes fewer tokens, so a lower count is a wrong count and not a shortened prompt.
const SMALLEST_WINDOW: u64 = 1000;
const MAX_TRIES: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(120);

impl AgentLoop {
    /// Gets and records one reply, after as many tries as its failures and the clock allow.
    pub(super) async fn next_reply(&mut self, stage: &StageContext) -> Outcome<Reply> {
        stage.run.budget.spend_turn()?;
        let mut attempt = 1;
        loop {
            let Retryable { message, after_ms } = match self.call_model(stage).await {
                Ok(reply) => return self.record(stage, reply),
                Err(StepError::Recoverable(plugin::Failure::Retryable(retryable)))
                    if attempt < MAX_TRIES =>
                {
                    retryable
                }
                Err(error) => return Err(error.into_failure(|failure| self.fault(failure))),
            };
            let backoff = FIRST_BACKOFF * 2u32.pow(attempt - 1);
            let delay = after_ms.map_or(backoff, Duration::from_millis).min(MAX_BACKOFF);
            if delay >= self.time_left {
                return Err(self.fault(plugin::Failure::Other(message)));
            }
            tracing::warn!(
                stage = stage.log.name(),
                attempt,
                ?delay,
                "the model will be asked again"
            );
            let reason = excerpt(self.model.redacted(message).as_bytes(), REASON_BYTES);
            let delay_ms = delay.as_millis() as u64;
            stage.log.record(Event::ProviderRetry { attempt, delay_ms, reason })?;
            stage.run.budget.stop.token.run_until_cancelled(tokio::time::sleep(delay)).await;
            self.time_left -= delay;
            attempt += 1;
        }
    }

    async fn call_model(
        &mut self,
        stage: &StageContext,
    ) -> Result<Reply, StepError<plugin::Failure>> {
        self.check_clock()?;
        if let Some(replay) = &stage.replay {
            return Ok(replay.next_reply(stage.log.at.retry)?);
        }
        let BoundModel { provider, backend, request, .. } = &mut self.model;
        let time = self.time_left;
        let adapter = if let Backend::Rust(_) = backend { "code" } else { "plugin" };
        let outcome = match backend {
            Backend::Plugin { name, endpoint } => {
                call_plugin(stage, name, Some(endpoint), provider, request, time).await?
            }
            Backend::Scripted(replies) => {
                request.options = replies.next().ok_or_else(|| {
                    let stage = stage.log.at.identity();
                    Failure::fault(format!(
                        "The script has no reply left for {stage}, or no key that fits it."
                    ))
                })?;
                call_plugin(stage, Builtin::Scripted.name(), None, provider, request, time).await?
            }
            Backend::Rust(model) => {
                stage.run.budget.check_not_stopped()?;
                record_request(stage, provider, request)?;
                bounded(model.reply(request), time, &stage.run.budget.stop).await
            }
            Backend::Recorded => return Err(Failure::fault("The stage has no model.").into()),
        };
        tracing::debug!(stage = stage.log.name(), time = ?outcome.elapsed, "a request to the model ended");
        self.time_left = time.saturating_sub(outcome.elapsed);
        match outcome.result {
            Ok(reply) => reply.map_err(StepError::Recoverable),
            Err(Halt::TimedOut) => Err(self.out_of_time().into()),
            Err(halt) => {
                stage.run.budget.propagate_fatal(&halt)?;
                Err(StepError::Recoverable(plugin::Failure::Other(format!("its {adapter} {halt}"))))
            }
        }
    }

    fn record(&mut self, stage: &StageContext, mut reply: Reply) -> Outcome<Reply> {
        let sent_bytes = self.size.bytes + self.model.request.system.len();
        let countable_bytes = sent_bytes - self.size.reasoning_bytes;
        let fits = self.redact_and_count(&mut reply);
        let usage = reply.usage.map(models::counts);
        let counted = usage.map(|usage| usage.total - usage.output.min(usage.total));
        let counted = counted.filter(|&tokens| seems_shortened(countable_bytes, tokens));
        let window = counted.filter(|&tokens| tokens >= SMALLEST_WINDOW);
        // A reply that is too long, or is to part of the conversation, is paid for but never acted on.
        if fits.is_ok() && window.is_none() {
            session::assistant(&stage.log, &reply)?;
        }
        let stop = match reply.finish {
            Finish::CutOff => "length",
            Finish::Complete if calls_in(&mut reply.parts).next().is_some() => "toolUse",
            Finish::Complete => "stop",
        };
        stage.log.record(Event::Turn(ModelTurn {
            provider: self.model.provider.clone(),
            model: self.model.request.model.clone(),
            usage,
            stop: stop.into(),
        }))?;
        if let Some(counted_tokens) = counted {
            stage.log.record(Event::PromptShortened { sent_bytes, counted_tokens })?;
        }
        stage.run.budget.spend_tokens(usage.map_or(0, |usage| usage.total))?;
        fits?;
        let Some(tokens) = window else { return Ok(reply) };
        Err(self.fault(plugin::Failure::ContextOverflow(format!(
            "it counted {tokens} tokens in {sent_bytes} bytes, so it has dropped part of the \
             conversation. Raise its context size."
        ))))
    }

    /// Takes the key out of `reply`, counts its size, and gives each call an id.
    fn redact_and_count(&mut self, reply: &mut Reply) -> Outcome<()> {
        // A key that a server echoes a few characters at a time is whole only here.
        for part in &mut reply.parts {
            let is_reasoning = matches!(part.content, Content::Reasoning(_));
            let (Content::Text(text)
            | Content::Reasoning(text)
            | Content::ToolCall(ToolCall { arguments: text, .. })) = &mut part.content;
            *text = self.model.redacted(std::mem::take(text));
            part.opaque = part.opaque.take().map(|opaque| self.model.redacted(opaque));
            let opaque_bytes = part.opaque.as_ref().map_or(0, String::len);
            self.size.reasoning_bytes += opaque_bytes + if is_reasoning { text.len() } else { 0 };
            self.size.add(text.len() + opaque_bytes)?;
        }
        for (number, call) in calls_in(&mut reply.parts).enumerate() {
            for text in [&mut call.id, &mut call.name] {
                *text = self.model.redacted(std::mem::take(text));
                self.size.add(text.len())?;
            }
            if call.id.is_empty() {
                call.id = format!("call_{}_{number}", self.model.request.messages.len());
            }
        }
        Ok(())
    }
}

async fn call_plugin(
    stage: &StageContext,
    plugin: &str,
    endpoint: Option<&Endpoint>,
    provider: &str,
    request: &Request,
    time: Duration,
) -> Outcome<CallOutcome<Result<Reply, plugin::Failure>>> {
    let guest = stage.run.guests.provider(plugin)?;
    let mut call = stage.bare_call(plugin, time)?;
    // The journal notes each request that the plugin is denied.
    call.journal = stage.slots.journal.clone();
    record_request(stage, provider, request)?;
    let observer = stage.run.observer.clone();
    let at = stage.log.at.clone();
    let on_streamed = Arc::new(move |text: &str| observer.streamed(&at, text));
    Ok(guest.turn(&call, request, endpoint, on_streamed).await)
}

fn record_request(stage: &StageContext, provider: &str, request: &Request) -> Outcome<()> {
    let event = Event::ProviderStart { provider: provider.into(), model: request.model.clone() };
    Ok(stage.log.record(event)?)
}

/// Some servers drop the start of a long prompt and say nothing. Text is about four bytes a token.
fn seems_shortened(sent_bytes: usize, counted_tokens: u64) -> bool {
    sent_bytes > 16 << 10 && (1..sent_bytes as u64 / 12).contains(&counted_tokens)
}
