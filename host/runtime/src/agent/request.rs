//! Sending one request to the model, as often as its failures call for and the clock allows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use lockgate_record::{Event, REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::{
    self, FailureKind, Message, Reply, Request, Substitute, ToolChoice, TurnListener,
};
use lockgate_sandbox::{Builtin, CallOutcome, Endpoint, Halt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::AgentLoop;
use crate::bounded::bounded;
use crate::exec::StageContext;
use crate::failure::{Failure, Outcome, StepError};
use crate::log::StageLog;
use crate::models::{Backend, BoundModel};
use crate::observer::Observer;
use crate::rate_limit::{Ticket, backoff};

const MAX_TRIES: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_ASKED_WAIT: Duration = Duration::from_secs(120);
const MAX_NOTE_BYTES: usize = 64 << 10;
const MAX_SUBSTITUTES: usize = 32;

/// A reply, or the provider's failure to give one.
pub(super) type Answer<T = Reply> = Result<T, StepError<plugin::Failure>>;

impl AgentLoop {
    /// Gets one reply to `messages`. It waits out a rate limit, and tries again after a passing fault.
    pub(super) async fn request(
        &mut self,
        stage: &StageContext,
        messages: Vec<Message>,
        tool_choice: ToolChoice,
    ) -> Answer {
        stage.run.budget.spend_turn()?;
        let mut request = Request { messages, tool_choice, ..self.model.request.clone() };
        let (mut attempt, mut faults, mut has_new_key) = (0, 0, false);
        let mut last_refusal = String::from("its rate limit was reached");
        loop {
            attempt += 1;
            let ticket = self.wait_for_turn(stage, &last_refusal).await?;
            self.renew_key(stage, None).await?;
            let sent_at = Instant::now();
            let failure = match self.call_model(stage, &mut request).await {
                Err(StepError::Recoverable(failure)) => failure,
                answer => return answer,
            };
            self.record_failed_reply(stage, &failure)?;
            let asked = failure.after_ms.map(Duration::from_millis);
            let has_key_command = self.model.server().is_some_and(|it| it.has_key_command());
            match failure.kind {
                FailureKind::RateLimited => {
                    self.model.rate_limiter.slow_down(ticket, asked);
                    self.record_retry(stage, attempt, self.model.rate_limiter.pause(), &failure)?;
                    last_refusal = failure.message;
                }
                FailureKind::Overloaded | FailureKind::Retryable => {
                    let usual = backoff(FIRST_BACKOFF, attempt - 1);
                    // A server that is always overloaded must not be asked again with no pause.
                    let asked = asked.filter(|asked| attempt < MAX_TRIES || *asked > usual);
                    let delay = asked.unwrap_or(usual).min(MAX_ASKED_WAIT);
                    faults += u32::from(matches!(failure.kind, FailureKind::Retryable));
                    if faults == MAX_TRIES || delay >= self.time_left {
                        return Err(StepError::Recoverable(failure));
                    }
                    self.record_retry(stage, attempt, delay, &failure)?;
                    self.on_the_clock(stage, sleep(delay)).await?;
                }
                FailureKind::Auth if has_key_command && !has_new_key => {
                    self.record_retry(stage, attempt, Duration::ZERO, &failure)?;
                    self.renew_key(stage, Some(sent_at)).await?;
                    has_new_key = true;
                }
                FailureKind::Auth | FailureKind::Quota => {
                    stage.run.budget.halt_batch(|| self.model.explain(failure.clone()))?;
                    return Err(StepError::Recoverable(failure));
                }
                _ => return Err(StepError::Recoverable(failure)),
            }
        }
    }

    async fn wait_for_turn(&mut self, stage: &StageContext, last_refusal: &str) -> Answer<Ticket> {
        self.check_clock()?;
        let limiter = self.model.rate_limiter.clone();
        let too_long =
            || StepError::Recoverable(plugin::Failure::new(FailureKind::RateLimited, last_refusal));
        let pause = limiter.pause();
        if pause >= self.time_left {
            return Err(too_long());
        } else if !pause.is_zero() {
            stage.log.record(Event::RateLimitWait { provider: self.model.provider.clone() })?;
        }
        self.on_the_clock(stage, limiter.admit()).await?.ok_or_else(too_long)
    }

    /// Fetches a key that is old, or that was turned down for a request that was sent at `refused_at`.
    async fn renew_key(&mut self, stage: &StageContext, refused_at: Option<Instant>) -> Answer<()> {
        let Backend::Plugin { server, .. } = self.model.backend.clone() else { return Ok(()) };
        let renewing = async {
            match refused_at {
                Some(sent_at) => server.replace_key(sent_at).await,
                None => server.keep_key_fresh().await,
            }
        };
        let renewed =
            self.on_the_clock(stage, renewing).await?.ok_or_else(|| self.out_of_time())?;
        renewed.map_err(|error| {
            StepError::Recoverable(plugin::Failure::new(FailureKind::Other, format!("{error:#}")))
        })
    }

    /// Awaits `work` on the agent's clock. It gives `None` if that runs out.
    async fn on_the_clock<T>(
        &mut self,
        stage: &StageContext,
        work: impl Future<Output = T>,
    ) -> Outcome<Option<T>> {
        let outcome = bounded(work, self.time_left, &stage.run.budget.stop).await;
        self.time_left = self.time_left.saturating_sub(outcome.elapsed);
        stage.run.budget.check_not_stopped()?;
        Ok(outcome.result.ok())
    }

    fn record_retry(
        &self,
        stage: &StageContext,
        attempt: u32,
        delay: Duration,
        failure: &plugin::Failure,
    ) -> Outcome<()> {
        tracing::warn!(stage = stage.log.name(), attempt, ?delay, "the model will be asked again");
        Ok(stage.log.record(Event::ProviderRetry {
            attempt,
            delay_ms: delay.as_micros().div_ceil(1000) as u64,
            reason: self.words_of(failure),
            rate_limited: matches!(failure.kind, FailureKind::RateLimited),
        })?)
    }

    /// The start of the server's words, with no key in them.
    pub(super) fn words_of(&self, failure: &plugin::Failure) -> String {
        excerpt(self.model.redacted(failure.message.clone()).as_bytes(), REASON_BYTES)
    }

    async fn call_model(&mut self, stage: &StageContext, request: &mut Request) -> Answer {
        self.check_clock()?;
        request.note = self.model.lessons.lock().note.clone();
        let time = self.time_left;
        let adapter = if let Backend::Rust(_) = self.model.backend { "code" } else { "plugin" };
        let outcome = match &self.model.backend {
            Backend::Plugin { name, server } => {
                self.call_plugin(stage, name, Some(&server.endpoint), request).await?
            }
            Backend::Scripted(replies) => {
                request.options = replies.next().ok_or_else(|| {
                    let stage = stage.log.at.identity();
                    Failure::fault(format!(
                        "The script has no reply left for {stage}, or no key that fits it."
                    ))
                })?;
                self.call_plugin(stage, Builtin::Scripted.name(), None, request).await?
            }
            Backend::Rust(model) => {
                record_request(stage, &self.model)?;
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
                let message = format!("its {adapter} {halt}");
                Err(StepError::Recoverable(plugin::Failure::new(FailureKind::Other, message)))
            }
        }
    }

    async fn call_plugin(
        &self,
        stage: &StageContext,
        plugin: &str,
        endpoint: Option<&Endpoint>,
        request: &Request,
    ) -> Outcome<CallOutcome<Result<Reply, plugin::Failure>>> {
        let guest = stage.run.guests.provider(plugin)?;
        let mut call = stage.bare_call(plugin, self.time_left)?;
        // The journal notes each request that the plugin is denied.
        call.journal = stage.slots.journal.clone();
        record_request(stage, &self.model)?;
        let observer = stage.run.observer.clone();
        let listener =
            Arc::new(Listener { observer, log: stage.log.clone(), learnt: Mutex::default() });
        let outcome = guest.turn(&call, request, endpoint, listener.clone()).await;
        let learnt = listener.learnt.lock().take();
        learnt.map_or(Ok(()), |(note, substitutes)| self.learn(stage, note, substitutes))?;
        Ok(outcome)
    }

    /// Keeps a plugin's note for the run, and records each substitute that is new.
    fn learn(
        &self,
        stage: &StageContext,
        note: String,
        substitutes: Vec<Substitute>,
    ) -> Outcome<()> {
        let brief = |text: String| excerpt(self.model.redacted(text).as_bytes(), REASON_BYTES);
        let pairs = substitutes.into_iter().take(MAX_SUBSTITUTES);
        // Of several that were tried for one setting, the last is the one that was taken.
        let pairs: BTreeMap<_, _> = pairs.map(|it| (brief(it.setting), brief(it.used))).collect();
        let mut lessons = self.model.lessons.lock();
        lessons.note = Some(note).filter(|note| note.len() <= MAX_NOTE_BYTES);
        for (setting, used) in pairs {
            if lessons.substitutes.insert(setting.clone(), used.clone()).as_ref() != Some(&used) {
                let model = self.model.request.model.clone();
                stage.log.record(Event::SettingRefused { model, setting, used })?;
            }
        }
        Ok(())
    }
}

fn record_request(stage: &StageContext, model: &BoundModel) -> Outcome<()> {
    let provider = model.provider.clone();
    Ok(stage.log.record(Event::ProviderStart { provider, model: model.request.model.clone() })?)
}

struct Listener {
    observer: Arc<dyn Observer>,
    log: StageLog,
    /// What the plugin last asked to have remembered.
    learnt: Mutex<Option<(String, Vec<Substitute>)>>,
}

impl TurnListener for Listener {
    fn streamed(&self, text: &str) {
        self.observer.streamed(&self.log.at, text);
    }

    fn remember(&self, note: String, substitutes: Vec<Substitute>) {
        *self.learnt.lock() = Some((note, substitutes));
    }
}
