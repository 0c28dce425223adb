//! The agent loop: a model replies, its tool calls are run, and so on until it stops.
//!
//! It knows nothing of either format. Its caller supplies the tools, and may go on with the same
//! conversation for as long as the agent's clock lasts.

pub(crate) mod session;

use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::Setting;
use lockgate_record::{Cause, Event, REASON_BYTES, Turn, excerpt};
use lockgate_sandbox::fs::Journal;
use lockgate_sandbox::plugin::{
    self, Content, Finish, Message, Part, Reply, Retryable, ToolCall, ToolResult, ToolSpec,
};
use lockgate_sandbox::{Guest, Halt};
use serde_json::{Map, Value};

use crate::failure::{Failure, Outcome};
use crate::history::ReplayLog;
use crate::log::StageLog;
use crate::models::{self, BoundModel};

const MAX_CUT_OFFS_IN_A_ROW: u32 = 5;
/// About eight million tokens, which no model takes.
const MAX_CONVERSATION_BYTES: usize = 32 << 20;
/// No model takes fewer tokens, so a lower count is a wrong count and not a shortened prompt.
const SMALLEST_WINDOW: u64 = 1000;
const MAX_TRIES: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(120);

pub(crate) type Arguments = Map<String, Value>;

pub(crate) trait Toolbox: Send {
    fn specs(&self) -> Vec<ToolSpec>;

    /// Runs one of the tools of [`Self::specs`], within `time_left`.
    fn call(
        &mut self,
        name: &str,
        arguments: Arguments,
        time_left: Duration,
    ) -> impl Future<Output = Outcome<ToolOutcome>> + Send;
}

pub(crate) struct ToolOutcome {
    pub text: Result<String, String>,
    /// The time to take off the agent's clock.
    pub spent: Duration,
    /// Whether the agent is to stop here, with no further reply.
    pub is_final: bool,
}

#[derive(PartialEq)]
pub(crate) enum TurnEnd {
    Finished,
    /// The output limit ended a reply. None of its calls were run.
    CutOff,
}

/// Where an agent's replies come from.
pub(crate) enum ReplySource {
    Provider(Guest),
    Record(Arc<ReplayLog>),
}

/// A conversation, between one agent that has it and the next.
#[derive(Clone, Default)]
pub(crate) struct Transcript {
    messages: Vec<Message>,
    tools: Vec<ToolSpec>,
    bytes: usize,
    reasoning_bytes: usize,
}

pub(crate) struct Agent {
    model: BoundModel,
    /// How the model came to be chosen.
    intelligence: Setting<String>,
    source: ReplySource,
    /// Where the provider's denied requests are noted.
    journal: Arc<Journal>,
    timeout: Duration,
    time_left: Duration,
    cut_offs_in_a_row: u32,
    conversation_bytes: usize,
    /// The part of those that a provider need not count again.
    reasoning_bytes: usize,
}

impl Agent {
    pub fn new(
        mut model: BoundModel,
        intelligence: Setting<String>,
        source: ReplySource,
        journal: Arc<Journal>,
        system: String,
        timeout: Duration,
    ) -> Self {
        model.request.system = system;
        Self {
            model,
            intelligence,
            source,
            journal,
            timeout,
            time_left: timeout,
            cut_offs_in_a_row: 0,
            conversation_bytes: 0,
            reasoning_bytes: 0,
        }
    }

    /// Goes on from an earlier conversation.
    pub fn remember(&mut self, history: Transcript) {
        self.model.request.messages = history.messages;
        self.model.request.tools = history.tools;
        (self.conversation_bytes, self.reasoning_bytes) = (history.bytes, history.reasoning_bytes);
    }

    pub fn into_history(self) -> Transcript {
        let Self { model, conversation_bytes: bytes, reasoning_bytes, .. } = self;
        Transcript {
            messages: model.request.messages,
            tools: model.request.tools,
            bytes,
            reasoning_bytes,
        }
    }

    /// The text of the reply that it stopped on.
    pub fn last_words(&self) -> String {
        let Some(Message::Assistant(parts)) = self.model.request.messages.last() else {
            return String::new();
        };
        let texts = parts.iter().filter_map(|part| {
            if let Content::Text(text) = &part.content { Some(text.as_str()) } else { None }
        });
        texts.collect()
    }

    /// Adds `prompt` to the conversation, and lets the agent work until it stops.
    pub async fn ask(
        &mut self,
        log: &StageLog,
        prompt: &str,
        tools: &mut impl Toolbox,
    ) -> Outcome<TurnEnd> {
        session::user(log, prompt)?;
        self.count_bytes(prompt.len())?;
        // Some models refuse a conversation whose tools change, and every prompt cache would be lost.
        if self.model.request.messages.is_empty() {
            self.model.request.tools = tools.specs();
        }
        self.model.request.messages.push(Message::User(prompt.into()));
        loop {
            let Reply { mut parts, finish, .. } = self.next_reply(log).await?;
            self.count_cut_offs(finish)?;
            let mut stopped = (finish == Finish::CutOff).then_some(TurnEnd::CutOff);
            let mut results = Vec::new();
            for call in calls_in(&mut parts) {
                let text = match (take_arguments(call), &stopped) {
                    (_, Some(TurnEnd::CutOff)) => Err("Not run: the reply was cut off.".into()),
                    (_, Some(TurnEnd::Finished)) => Err("Not run: your turn had ended.".into()),
                    (Err(complaint), None) => Err(complaint),
                    (Ok(arguments), None) => {
                        let answer = tools.call(&call.name, arguments, self.time_left).await?;
                        self.time_left = self.time_left.saturating_sub(answer.spent);
                        stopped = answer.is_final.then_some(TurnEnd::Finished);
                        answer.text
                    }
                };
                let (call_id, name, is_error) = (call.id.clone(), call.name.clone(), text.is_err());
                let result =
                    ToolResult { call_id, name, is_error, text: text.unwrap_or_else(|text| text) };
                session::tool(log, &result)?;
                self.count_bytes(result.text.len())?;
                results.push(result);
                if stopped.is_none() {
                    self.check_clock()?;
                }
            }
            self.model.request.messages.push(Message::Assistant(parts));
            if results.is_empty() {
                return Ok(stopped.unwrap_or(TurnEnd::Finished));
            }
            self.model.request.messages.push(Message::ToolResults(results));
            if let Some(stopped) = stopped {
                return Ok(stopped);
            }
        }
    }

    /// One recorded reply, after as many tries as its failures and the clock allow.
    async fn next_reply(&mut self, log: &StageLog) -> Outcome<Reply> {
        log.run.within_budget(log.run.budget.turns.spend(1))?;
        let mut attempt = 1;
        loop {
            let Retryable { message, after_ms } = match self.call_provider(log).await? {
                Ok(reply) => return self.record(log, reply),
                Err(plugin::Failure::Retryable(retryable)) if attempt < MAX_TRIES => retryable,
                Err(failure) => return Err(self.fault(failure)),
            };
            let backoff = FIRST_BACKOFF * 2u32.pow(attempt - 1);
            let delay = after_ms.map_or(backoff, Duration::from_millis).min(MAX_BACKOFF);
            if delay >= self.time_left {
                return Err(self.fault(plugin::Failure::Other(message)));
            }
            let reason = excerpt(self.model.redacted(message).as_bytes(), REASON_BYTES);
            log.record(Event::ProviderRetry {
                attempt,
                delay_ms: delay.as_millis() as u64,
                reason,
            })?;
            log.run.stop.token.run_until_cancelled(tokio::time::sleep(delay)).await;
            self.time_left -= delay;
            attempt += 1;
        }
    }

    async fn call_provider(&mut self, log: &StageLog) -> Outcome<Result<Reply, plugin::Failure>> {
        self.check_clock()?;
        let guest = match &self.source {
            ReplySource::Provider(guest) => guest,
            ReplySource::Record(replay) => return replay.next_reply(log.at.retry).map(Ok),
        };
        let BoundModel { provider, plugin, endpoint, request, replies, .. } = &mut self.model;
        if let Some(replies) = replies {
            let drained = || {
                format!(
                    "The script has no reply left for {}, or no key that fits it.",
                    log.at.identity()
                )
            };
            request.options = replies.next().ok_or_else(|| Failure::fault(drained()))?;
        }
        let mut call = log.new_call(plugin, self.time_left)?;
        call.journal = self.journal.clone();
        log.record(Event::ProviderStart {
            provider: provider.clone(),
            model: request.model.clone(),
        })?;
        let (observer, at) = (log.run.observer.clone(), log.at.clone());
        let on_streamed = Arc::new(move |text: &str| observer.streamed(&at, text));
        let outcome = guest.turn(&call, request, endpoint.as_ref(), on_streamed).await;
        self.time_left = self.time_left.saturating_sub(outcome.elapsed);
        outcome.result.as_ref().err().map_or(Ok(()), |halt| log.run.propagate_fatal(halt))?;
        outcome.result.map_err(|halt| match halt {
            Halt::TimedOut => self.out_of_time(),
            halt => self.fault(plugin::Failure::Other(format!("its plugin {halt}"))),
        })
    }

    fn record(&mut self, log: &StageLog, mut reply: Reply) -> Outcome<Reply> {
        let sent_bytes = self.conversation_bytes + self.model.request.system.len();
        let countable_bytes = sent_bytes - self.reasoning_bytes;
        // A key that a server echoes a few characters at a time is whole only here.
        for part in &mut reply.parts {
            let is_reasoning = matches!(part.content, Content::Reasoning(_));
            let (Content::Text(text)
            | Content::Reasoning(text)
            | Content::ToolCall(ToolCall { arguments: text, .. })) = &mut part.content;
            *text = self.model.redacted(std::mem::take(text));
            part.opaque = part.opaque.take().map(|opaque| self.model.redacted(opaque));
            let opaque_bytes = part.opaque.as_ref().map_or(0, String::len);
            self.reasoning_bytes += opaque_bytes + if is_reasoning { text.len() } else { 0 };
            self.count_bytes(text.len() + opaque_bytes)?;
        }
        let mut stop = "stop";
        for (number, call) in calls_in(&mut reply.parts).enumerate() {
            stop = "toolUse";
            for text in [&mut call.id, &mut call.name] {
                *text = self.model.redacted(std::mem::take(text));
                self.count_bytes(text.len())?;
            }
            if call.id.is_empty() {
                call.id = format!("call_{}_{number}", self.model.request.messages.len());
            }
        }
        let usage = reply.usage.map(models::counts);
        let stop = if reply.finish == Finish::CutOff { "length" } else { stop }.into();
        let (provider, model) = (self.model.provider.clone(), self.model.request.model.clone());
        let counted = usage.map(|usage| usage.total - usage.output.min(usage.total));
        let counted = counted.filter(|&tokens| seems_shortened(countable_bytes, tokens));
        let window = counted.filter(|&tokens| tokens >= SMALLEST_WINDOW);
        // A reply to part of the conversation is paid for, but never acted on.
        if window.is_none() {
            session::assistant(log, &reply)?;
        }
        log.record(Event::Turn(Turn { provider, model, usage, stop }))?;
        if let Some(counted_tokens) = counted {
            log.record(Event::PromptShortened { sent_bytes, counted_tokens })?;
        }
        log.run.within_budget(log.run.budget.tokens.spend(usage.map_or(0, |usage| usage.total)))?;
        let Some(tokens) = window else { return Ok(reply) };
        Err(self.fault(plugin::Failure::ContextOverflow(format!(
            "it counted {tokens} tokens in {sent_bytes} bytes, so it has dropped part of the \
             conversation. Raise its context size."
        ))))
    }

    fn count_bytes(&mut self, bytes: usize) -> Outcome<()> {
        self.conversation_bytes += bytes;
        match self.conversation_bytes {
            ..=MAX_CONVERSATION_BYTES => Ok(()),
            _ => Err(Failure::fault("The agent passed the limit of 32 MiB on a conversation.")),
        }
    }

    /// A model that never gets to the end of a reply would be paid until the clock runs out.
    fn count_cut_offs(&mut self, finish: Finish) -> Outcome<()> {
        self.cut_offs_in_a_row =
            if finish == Finish::CutOff { self.cut_offs_in_a_row + 1 } else { 0 };
        if self.cut_offs_in_a_row < MAX_CUT_OFFS_IN_A_ROW {
            return Ok(());
        }
        let words = format!(
            "{MAX_CUT_OFFS_IN_A_ROW} replies in a row were cut off. Raise `max-output-tokens`."
        );
        Err(self.fault(plugin::Failure::Other(words)))
    }

    fn check_clock(&self) -> Outcome<()> {
        if self.time_left.is_zero() { Err(self.out_of_time()) } else { Ok(()) }
    }

    fn out_of_time(&self) -> Failure {
        let seconds = self.timeout.as_secs();
        Failure::new(
            Cause::Timeout,
            format!("The agent ran out of time: `timeout` is {seconds} s."),
        )
    }

    fn fault(&self, failure: plugin::Failure) -> Failure {
        let Setting { value: name, from } = &self.intelligence;
        let words = self.model.explain(failure);
        let reason = format!("{words}\nThat is the intelligence `{name}`, from the {from} rung.");
        Failure { is_the_models: true, ..Failure::fault(reason) }
    }
}

/// Some servers drop the start of a long prompt and say nothing. Text is about four bytes a token.
fn seems_shortened(sent_bytes: usize, counted_tokens: u64) -> bool {
    sent_bytes > 16 << 10 && (1..sent_bytes as u64 / 12).contains(&counted_tokens)
}

fn calls_in(parts: &mut [Part]) -> impl Iterator<Item = &mut ToolCall> {
    parts.iter_mut().filter_map(|part| match &mut part.content {
        Content::ToolCall(call) => Some(call),
        _ => None,
    })
}

/// Parses a call's arguments, and leaves valid JSON in it: some servers fail on anything else in
/// every later request.
fn take_arguments(call: &mut ToolCall) -> Result<Arguments, String> {
    serde_json::from_str(&call.arguments).or_else(|error| {
        let text = std::mem::replace(&mut call.arguments, "{}".into());
        match text.trim() {
            "" => Ok(Arguments::new()),
            text => {
                let text = excerpt(text.as_bytes(), REASON_BYTES);
                Err(format!("The arguments are not a JSON object ({error}): {text}"))
            }
        }
    })
}
