//! The agent loop: a model replies, its tool calls are run, and so on until it stops.
//!
//! It knows nothing of either format. Its caller supplies the tools, and may go on with the same
//! conversation for as long as the agent's clock lasts.

mod reply;
mod session;
mod transcript;

pub(crate) use transcript::Transcript;

use std::time::Duration;

use lockgate_assembly::Setting;
use lockgate_record::{Cause, REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::{self, Content, Finish, Message, Part, Reply, ToolCall, ToolResult};

use crate::exec::StageContext;
use crate::failure::{Failure, Outcome};
use crate::models::BoundModel;
use crate::tools::{Arguments, Controller, Toolbox};
use transcript::TranscriptSize;

const MAX_CUT_OFFS_IN_A_ROW: u32 = 5;

/// Why an agent has stopped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TurnEnd {
    Finished,
    /// The output limit ended a reply. None of its calls were run.
    CutOff,
}

pub(crate) struct AgentLoop {
    /// The model, whose request holds the conversation so far.
    model: BoundModel,
    /// How the model came to be chosen.
    intelligence: Setting<String>,
    timeout: Duration,
    time_left: Duration,
    cut_offs_in_a_row: u32,
    size: TranscriptSize,
}

impl AgentLoop {
    /// An agent with a full clock and no conversation yet.
    pub fn new(
        mut model: BoundModel,
        intelligence: Setting<String>,
        system: String,
        timeout: Duration,
    ) -> Self {
        model.request.system = system;
        let size = TranscriptSize::default();
        Self { model, intelligence, timeout, time_left: timeout, cut_offs_in_a_row: 0, size }
    }

    /// Goes on from an earlier conversation.
    pub fn remember(&mut self, transcript: Transcript) {
        self.model.request.messages = transcript.messages;
        self.model.request.tools = transcript.tools;
        self.size = transcript.size;
    }

    pub fn into_transcript(self) -> Transcript {
        let request = self.model.request;
        Transcript { messages: request.messages, tools: request.tools, size: self.size }
    }

    /// The text of the reply that the agent stopped on.
    pub fn last_text(&self) -> String {
        let Some(Message::Assistant(parts)) = self.model.request.messages.last() else {
            return String::new();
        };
        let texts = parts.iter().filter_map(|part| match &part.content {
            Content::Text(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    /// Adds `prompt` to the conversation, and lets the agent work until it stops.
    pub async fn ask(
        &mut self,
        stage: &StageContext,
        prompt: &str,
        tools: &mut Toolbox<'_, impl Controller>,
    ) -> Outcome<TurnEnd> {
        session::user(&stage.log, prompt)?;
        self.size.add(prompt.len())?;
        // Some models refuse a conversation whose tools change, and every prompt cache would be lost.
        if self.model.request.messages.is_empty() {
            self.model.request.tools = tools.specs();
        }
        self.model.request.messages.push(Message::User(prompt.into()));
        loop {
            let Reply { mut parts, finish, .. } = self.next_reply(stage).await?;
            self.count_cut_offs(finish)?;
            let mut end = (finish == Finish::CutOff).then_some(TurnEnd::CutOff);
            let mut results = Vec::new();
            for call in calls_in(&mut parts) {
                let text = match (take_arguments(call), end) {
                    (_, Some(TurnEnd::CutOff)) => Err("Not run: the reply was cut off.".into()),
                    (_, Some(TurnEnd::Finished)) => Err("Not run: your turn had ended.".into()),
                    (Err(complaint), None) => Err(complaint),
                    (Ok(arguments), None) => {
                        let outcome = tools.call(call, arguments, self.time_left).await?;
                        self.time_left = self.time_left.saturating_sub(outcome.spent);
                        end = outcome.is_final.then_some(TurnEnd::Finished);
                        outcome.text
                    }
                };
                let result = ToolResult {
                    call_id: call.id.clone(),
                    name: call.name.clone(),
                    is_error: text.is_err(),
                    text: text.unwrap_or_else(|text| text),
                };
                session::tool(&stage.log, &result)?;
                self.size.add(result.text.len())?;
                results.push(result);
                if end.is_none() {
                    self.check_clock()?;
                }
            }
            self.model.request.messages.push(Message::Assistant(parts));
            if results.is_empty() {
                return Ok(end.unwrap_or(TurnEnd::Finished));
            }
            self.model.request.messages.push(Message::ToolResults(results));
            if let Some(end) = end {
                return Ok(end);
            }
        }
    }

    /// A model that never gets to the end of a reply would be paid until the clock runs out.
    fn count_cut_offs(&mut self, finish: Finish) -> Outcome<()> {
        self.cut_offs_in_a_row =
            if finish == Finish::CutOff { self.cut_offs_in_a_row + 1 } else { 0 };
        if self.cut_offs_in_a_row < MAX_CUT_OFFS_IN_A_ROW {
            return Ok(());
        }
        let message = format!(
            "{MAX_CUT_OFFS_IN_A_ROW} replies in a row were cut off. Raise `max-output-tokens`."
        );
        Err(self.fault(plugin::Failure::Other(message)))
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
        let message = self.model.explain(failure);
        let reason = format!("{message}\nThat is the intelligence `{name}`, from the {from} rung.");
        Failure { is_from_provider: true, ..Failure::fault(reason) }
    }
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
