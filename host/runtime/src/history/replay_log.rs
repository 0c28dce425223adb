//! What one stage of a replay takes from the record: its model's replies, the results of tools that
//! run outside the sandbox, its clocks and its seeds.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;

use lockgate_assembly::Edition;
use lockgate_flowfile::ErrorKind;
use lockgate_record::{
    Cause, Compaction, Ending, Event, PartContent, RecordedStage, SessionLine, SessionMessage,
    SessionPart, read_session,
};
use lockgate_sandbox::Entropy;
use lockgate_sandbox::plugin::{Content, Finish, Part, Reply, ToolCall};
use parking_lot::Mutex;

use crate::failure::{Failure, Outcome};

/// A tool's text for the agent, or the error that it is told of.
pub(crate) type ToolText = Result<String, String>;

/// One thing that a stage's model did.
pub(crate) enum RecordedStep {
    Reply(Reply),
    Compaction { compaction: Compaction, summary: String },
}

struct QueuedStep {
    attempt: u32,
    step: RecordedStep,
    /// The result of each of a reply's calls.
    results: Vec<ToolText>,
}

#[derive(Default)]
pub(crate) struct ReplayLog {
    /// The id of the run that did the work.
    pub run_id: Option<String>,
    /// The tools that the agent called outside the sandbox, which are not called again.
    pub external_tools: BTreeSet<String>,
    /// Whether the agent worked under the rules of [`Edition::FIRST`], which the replay then keeps to.
    pub is_first_edition: bool,
    steps: Mutex<VecDeque<QueuedStep>>,
    /// The results of the calls of the reply that was given last.
    results: Mutex<Vec<ToolText>>,
    /// Each attempt that a flow retried because its model failed or took too long.
    setbacks: HashMap<u32, Failure>,
    /// Each guest has its own queue, so that a gate that is added or taken out shifts no other's.
    entropy: Mutex<HashMap<String, VecDeque<Entropy>>>,
    /// The time of the stage's start, for a guest that the record does not have.
    clock_ms: u64,
    ending: Option<Ending>,
    /// Whether the stage's fault is its provider's, which a flow can go on from.
    provider_failed: bool,
}

impl ReplayLog {
    pub fn of(stage: &RecordedStage) -> io::Result<Self> {
        let mut log = Self {
            run_id: Some(stage.origin.clone()),
            clock_ms: stage.entries.first().map_or(0, |entry| entry.ts.0.as_millisecond() as u64),
            ending: stage.ending().cloned(),
            ..Self::default()
        };
        let mut has_turns = false;
        for entry in &stage.entries {
            match &entry.event {
                Event::GuestCall { guest, clock_ms, seed: text } => {
                    let mut seed = [0; 32];
                    hex::decode_to_slice(text, &mut seed).map_err(io::Error::other)?;
                    let queue = log.entropy.get_mut().entry(guest.clone()).or_default();
                    queue.push_back(Entropy { clock_ms: *clock_ms, seed });
                }
                // A flow's visit records its provider's failure as a check. A subagent does not, so
                // its failure shows only as a request with no reply that could be used.
                Event::ProviderStart { .. }
                | Event::PromptShortened { .. }
                | Event::ModelFailed => {
                    log.provider_failed = !stage.lineage.is_empty();
                }
                Event::Check { check, .. } => {
                    log.provider_failed =
                        error_kind(&check.to_string()) == Some(ErrorKind::Provider);
                }
                Event::Turn(_) => {
                    has_turns = true;
                    log.provider_failed = false;
                }
                Event::Prompt { edition, .. } => {
                    log.is_first_edition =
                        edition.map_or(Edition::FIRST, Edition) == Edition::FIRST;
                }
                Event::ExternalCall { tool } => _ = log.external_tools.insert(tool.clone()),
                Event::SentBack { check, reason } => {
                    let attempt = entry.at.as_ref().map(|at| at.retry);
                    log.setbacks.extend(attempt.zip(setback(check, reason)));
                }
                _ => {}
            }
        }
        if has_turns {
            for line in read_session(&stage.run_folder, &stage.at)? {
                log.add_message(line?);
            }
        }
        Ok(log)
    }

    fn add_message(&mut self, SessionLine { message, retry }: SessionLine) {
        let steps = self.steps.get_mut();
        let step = match message {
            SessionMessage::Assistant { parts, cut_off } => {
                let parts = parts.into_iter().map(part_of).collect();
                let finish = if cut_off { Finish::CutOff } else { Finish::Complete };
                RecordedStep::Reply(Reply { parts, finish, usage: None, cost: None })
            }
            SessionMessage::Compaction { text, compaction } => {
                RecordedStep::Compaction { compaction, summary: text }
            }
            SessionMessage::Tool { name, text, is_error, .. } => {
                let result = match is_error {
                    true => Err(text),
                    false if self.external_tools.contains(&name) => Ok(text),
                    // A tool in the sandbox is called again, so its text need not be held.
                    false => Ok(String::new()),
                };
                if let Some(last) = steps.back_mut() {
                    last.results.push(result);
                }
                return;
            }
            SessionMessage::User { .. } => return,
        };
        steps.push_back(QueuedStep { attempt: retry, step, results: Vec::new() });
    }

    pub fn entropy(&self, guest: &str) -> Entropy {
        let recorded = self.entropy.lock().get_mut(guest).and_then(VecDeque::pop_front);
        recorded.unwrap_or(Entropy { clock_ms: self.clock_ms, seed: [0; 32] })
    }

    /// The next recorded step. Where the model failed or took too long, it does so again.
    pub fn next_step(&self, attempt: u32) -> Outcome<RecordedStep> {
        let setback = self.setbacks.get(&attempt);
        let is_due = |queued: &mut QueuedStep| setback.is_none() || queued.attempt <= attempt;
        if let Some(QueuedStep { step, results, .. }) = self.steps.lock().pop_front_if(is_due) {
            *self.results.lock() = results;
            return Ok(step);
        }
        Err(match (setback, &self.ending) {
            (Some(failure), _) => failure.clone(),
            (_, Some(Ending { exit, cause: cause @ (Cause::Fault | Cause::Timeout), reason })) => {
                let failure = Failure::new(*cause, reason.as_deref().unwrap_or_default());
                Failure { is_from_provider: self.provider_failed, ..failure.with_exit(*exit) }
            }
            _ => Failure::fault("The record has no further reply of the model's."),
        })
    }

    /// The result of the last reply's call at `position`. Only an external tool's, or an error, has text.
    pub fn result(&self, position: usize) -> Option<ToolText> {
        self.results.lock().get(position).cloned()
    }
}

/// The failure behind a flow's retry, if it was the model's.
fn setback(check: &str, reason: &str) -> Option<Failure> {
    match error_kind(check)? {
        ErrorKind::Provider => Some(Failure { is_from_provider: true, ..Failure::fault(reason) }),
        ErrorKind::Timeout => Some(Failure::new(Cause::Timeout, reason)),
        _ => None,
    }
}

/// The kind of node error that a flow has recorded under the name `check`.
fn error_kind(check: &str) -> Option<ErrorKind> {
    serde_json::from_value(check.into()).ok()
}

fn part_of(SessionPart { content, opaque }: SessionPart) -> Part {
    let content = match content {
        PartContent::Text { text } => Content::Text(text),
        PartContent::Reasoning { text } => Content::Reasoning(text),
        PartContent::ToolCall { id, name, arguments } => {
            Content::ToolCall(ToolCall { id, name, arguments })
        }
    };
    Part { content, opaque }
}
