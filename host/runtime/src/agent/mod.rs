//! The agent loop: a model replies, its tool calls are run, and so on until it stops.
//!
//! It knows nothing of either format. Its caller supplies the tools, and may go on with the same
//! conversation for as long as the agent's clock lasts.

mod billing;
mod compaction;
mod cuts;
mod gauge;
mod repeats;
mod reply;
mod request;
mod session;
mod transcript;
mod weight;

pub(crate) use transcript::Transcript;

use std::time::Duration;

use lockgate_assembly::Setting;
use lockgate_record::{Cause, Event, REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::{
    self, Block, Content, FailureKind, Finish, Message, Part, Reply, ToolCall, ToolResult,
};
use serde_json::Value;

use crate::exec::StageContext;
use crate::failure::{Failure, Outcome};
use crate::models::BoundModel;
use crate::tools::{Arguments, Controller, ToolOutcome, Toolbox};
use repeats::Repeats;
use weight::Weight;

const MAX_CUT_OFFS_IN_A_ROW: u32 = 5;
const NO_IMAGES: &str = "[The image is left out, because this model does not take images.]";

/// What an agent is told, by how long it must be kept when the conversation is compacted.
#[derive(Clone, Copy)]
pub(crate) enum Prompt<'a> {
    /// What the agent is to do. It is kept word for word, until there is another.
    Task(&'a str),
    /// A send-back or a question. The last one is kept word for word.
    Reminder(&'a str),
    /// Something that matters only for the next reply.
    Aside(&'a str),
}

/// Why an agent has stopped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TurnEnd {
    Finished,
    /// The output limit ended a reply. None of its calls were run.
    CutOff,
}

pub(crate) struct AgentLoop {
    /// The model, whose request has the system prompt and the tools.
    model: BoundModel,
    /// How the model came to be chosen.
    intelligence: Setting<String>,
    transcript: Transcript,
    timeout: Duration,
    time_left: Duration,
    cut_offs_in_a_row: u32,
    /// The compactions since a request last had room to spare.
    fruitless_compactions: u32,
}

impl AgentLoop {
    /// An agent with a full clock, which goes on from `transcript`.
    pub fn new(
        mut model: BoundModel,
        intelligence: Setting<String>,
        system: String,
        transcript: Transcript,
        timeout: Duration,
    ) -> Self {
        model.request.system = system;
        Self {
            model,
            intelligence,
            transcript,
            timeout,
            time_left: timeout,
            cut_offs_in_a_row: 0,
            fruitless_compactions: 0,
        }
    }

    pub fn into_transcript(self) -> Transcript {
        self.transcript
    }

    /// The text of the reply that the agent stopped on.
    pub fn last_text(&self) -> String {
        match self.transcript.messages().last() {
            Some(Message::Assistant(parts)) => text_in(parts),
            _ => String::new(),
        }
    }

    /// Adds `prompt` to the conversation, and lets the agent work until it stops.
    pub async fn ask(
        &mut self,
        stage: &StageContext,
        prompt: Prompt<'_>,
        tools: &mut Toolbox<'_, impl Controller>,
    ) -> Outcome<TurnEnd> {
        // Some models refuse a conversation whose tools change, and every prompt cache would be lost.
        if self.transcript.messages().is_empty() {
            self.transcript.tools = tools.specs();
        }
        self.model.request.tools = self.transcript.tools.clone();
        self.tell(stage, prompt).await?;
        let ended = self.work(stage, tools).await;
        if ended.as_ref().is_err_and(|failure| failure.is_from_provider) {
            stage.log.record(Event::ModelFailed)?;
        }
        ended
    }

    async fn tell(&mut self, stage: &StageContext, prompt: Prompt<'_>) -> Outcome<()> {
        let (Prompt::Task(text) | Prompt::Reminder(text) | Prompt::Aside(text)) = prompt;
        let mut blocks = vec![Block::Text(text.into())];
        match prompt {
            Prompt::Task(_) => {
                blocks.extend(stage.request_image(self.time_left).await?);
                self.hide_images_if_refused(&mut blocks);
                self.transcript.task = blocks.clone();
                self.transcript.reminder = None;
            }
            Prompt::Reminder(_) => self.transcript.reminder = Some(text.into()),
            Prompt::Aside(_) => {}
        }
        self.say(stage, blocks)
    }

    fn say(&mut self, stage: &StageContext, blocks: Vec<Block>) -> Outcome<()> {
        session::user(&stage.log, &blocks)?;
        self.transcript.check_room_for(Weight::of_blocks(&blocks))?;
        self.transcript.push(Message::User(blocks));
        Ok(())
    }

    fn hide_images_if_refused(&self, blocks: &mut [Block]) {
        if self.model.refuses_images() {
            transcript::replace_images(blocks, NO_IMAGES);
        }
    }

    async fn work(
        &mut self,
        stage: &StageContext,
        tools: &mut Toolbox<'_, impl Controller>,
    ) -> Outcome<TurnEnd> {
        let mut repeats = Repeats::default();
        loop {
            let Reply { mut parts, finish, .. } = self.next_reply(stage).await?;
            self.count_cut_offs(finish)?;
            let mut end = (finish == Finish::CutOff).then_some(TurnEnd::CutOff);
            let (mut results, mut added, mut stuck_on) =
                (Vec::new(), Weight::of_parts(&parts), None);
            for (position, call) in calls_in(&mut parts).enumerate() {
                let arguments = take_arguments(call);
                let mut outcome = match (arguments, end) {
                    (_, Some(TurnEnd::CutOff)) => {
                        ToolOutcome::error("Not run: the reply was cut off.")
                    }
                    (_, Some(TurnEnd::Finished)) => {
                        ToolOutcome::error("Not run: your turn had ended.")
                    }
                    (Err(complaint), None) => ToolOutcome::error(complaint),
                    (Ok(arguments), None) => {
                        tools.call(&call.name, position, arguments, self.time_left).await?
                    }
                };
                self.time_left = self.time_left.saturating_sub(outcome.spent);
                end = end.or(outcome.is_final.then_some(TurnEnd::Finished));
                // A replay ends where its record does.
                if end.is_none()
                    && repeats.note(self.transcript.count, call, &mut outcome)
                    && stage.replay.is_none()
                {
                    stuck_on = Some(call.name.clone());
                }
                let result = self.record_result(stage, call, outcome)?;
                added = added + Weight::of_blocks(&result.content);
                self.transcript.check_room_for(added)?;
                results.push(result);
                if end.is_none() {
                    self.check_clock()?;
                }
            }
            self.transcript.push(Message::Assistant(parts));
            if results.is_empty() {
                return Ok(end.unwrap_or(TurnEnd::Finished));
            }
            self.transcript.push(Message::ToolResults(results));
            if let Some(end) = end {
                return Ok(end);
            } else if let Some(tool) = stuck_on {
                return Err(stuck(&tool));
            }
        }
    }

    fn record_result(
        &self,
        stage: &StageContext,
        call: &ToolCall,
        outcome: ToolOutcome,
    ) -> Outcome<ToolResult> {
        let ToolOutcome { mut content, is_error, .. } = outcome;
        self.hide_images_if_refused(&mut content);
        let result =
            ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error };
        session::tool(&stage.log, &result)?;
        Ok(result)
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
        Err(self.fault_of(FailureKind::Other, message))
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

    fn fault_of(&self, kind: FailureKind, message: String) -> Failure {
        self.fault(plugin::Failure::new(kind, message))
    }

    fn fault(&self, failure: plugin::Failure) -> Failure {
        let Setting { value: name, from } = &self.intelligence;
        let message = self.model.explain(failure);
        let reason =
            format!("{message}\nThe stage uses the intelligence `{name}`, {}.", from.in_words());
        Failure { is_from_provider: true, ..Failure::fault(reason) }
    }
}

fn stuck(tool: &str) -> Failure {
    let times = repeats::MAX_FAILURES;
    let reason =
        format!("The agent was stopped: it made the same failing call of `{tool}` {times} times.");
    Failure { is_from_provider: true, ..Failure::fault(reason) }
}

fn text_in(parts: &[Part]) -> String {
    let texts = parts.iter().filter_map(|part| match &part.content {
        Content::Text(text) => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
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
    // Some models write the object as a string that holds it.
    if let Ok(Value::String(inner)) = serde_json::from_str(&call.arguments) {
        call.arguments = inner;
    }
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
