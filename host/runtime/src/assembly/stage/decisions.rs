//! The host's side of the control tools: what a stage grants, and what each decision does.

use lockgate_record::{Cause, Event, FEEDBACK_BYTES, ToolDecision, excerpt};
use lockgate_sandbox::plugin::{Accepted, Decider, Decision, ItemState, Ruling, SubflowCall};

use super::subflows::{self, MAX_BATCH};
use super::visit::StageVisit;
use crate::failure::{Failure, Outcome};
use crate::tools::Controller;

/// The name of the tool that answers a loop's question, and of its decision to go round again.
const CONTINUE: &str = "continue";
const NO_QUESTION_YET: &str = "`continue` is not available now: there is no question yet. \
    Finish the work, and reply without calling a tool.";

/// What the agent is being asked for, which decides the decisions that are open.
#[derive(PartialEq)]
pub(super) enum Asked {
    ForOutput,
    LoopQuestion,
    /// A `CHOOSE` asks for one of these names.
    ToSelect(Vec<String>),
}

pub(crate) struct LoopAnswer {
    pub again: bool,
    pub reason: String,
}

impl LoopAnswer {
    /// The answer that a recorded decision holds, if it is one of the `continue` tool's.
    pub(super) fn recorded_in(decided: &ToolDecision) -> Option<Self> {
        let reason = decided.reason.clone().unwrap_or_default();
        (decided.tool == CONTINUE).then(|| Self { again: decided.decision == CONTINUE, reason })
    }
}

/// What an agent has decided so far.
pub(super) struct Decisions {
    pub asked: Asked,
    /// Whether a loop's question is to follow the work.
    has_question: bool,
    /// For each checklist item, whether it is marked.
    marked: Vec<bool>,
    calls_made: u32,
    pub answer: Option<LoopAnswer>,
    /// A name, which may not be an alternative, and the reason for it.
    pub selection: Option<(String, String)>,
    /// The stage's failure, once a decision has ended it.
    pub ended: Option<Failure>,
}

impl Decisions {
    pub fn for_stage(checklist_items: usize, has_question: bool) -> Self {
        Self {
            asked: Asked::ForOutput,
            has_question,
            marked: vec![false; checklist_items],
            calls_made: 0,
            answer: None,
            selection: None,
            ended: None,
        }
    }

    pub fn for_chooser(alternatives: Vec<String>) -> Self {
        Self { asked: Asked::ToSelect(alternatives), ..Self::for_stage(0, false) }
    }

    /// The positions, from 0, of the items that are not marked.
    pub fn unmarked(&self) -> Vec<usize> {
        (0..self.marked.len()).filter(|&item| !self.marked[item]).collect()
    }

    fn end_the_turn(&self) -> bool {
        self.ended.is_some() || self.answer.is_some() || self.selection.is_some()
    }
}

pub(super) struct StageControls<'a> {
    pub visit: &'a StageVisit<'a>,
    pub decisions: &'a mut Decisions,
}

impl Controller for StageControls<'_> {
    fn ends_the_turn(&self) -> bool {
        self.decisions.end_the_turn()
    }
}

impl Decider for StageControls<'_> {
    fn granted(&self) -> Vec<&'static str> {
        let Decisions { asked, has_question, marked, .. } = &self.decisions;
        let is_chooser = matches!(asked, Asked::ToSelect(_));
        let offers = [
            ("mark", !marked.is_empty()),
            ("refuse", true),
            ("fault", true),
            ("clean-temp", !is_chooser),
            (CONTINUE, *has_question),
            ("select", is_chooser),
            ("subflow", !self.visit.helpers.is_empty()),
        ];
        offers.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect()
    }

    async fn decide(&mut self, decision: Decision) -> Ruling {
        let tool = decision.name();
        if !self.granted().contains(&tool) || self.decisions.end_the_turn() {
            return Err(format!("`{tool}` is not available now."));
        }
        let is_asking = self.decisions.asked == Asked::LoopQuestion;
        let decided = match decision {
            Decision::Mark { .. } if is_asking => {
                return Err("`mark` is not available now: the checklist has been accepted.".into());
            }
            Decision::Continue { .. } if !is_asking => {
                return Err(NO_QUESTION_YET.into());
            }
            Decision::Mark { item, state, evidence, reason } => {
                self.mark(item, state, evidence, reason)?
            }
            Decision::Refuse { reason } => self.give_up(Cause::Refused, reason)?,
            Decision::Fault { reason } => self.give_up(Cause::Fault, reason)?,
            Decision::CleanTemp => {
                let emptied = self.visit.slots.workers_rights().mount_table().empty("/tmp");
                emptied.map_err(|error| self.break_off(error.into()))?;
                ToolDecision { decision: "clean".into(), ..ToolDecision::default() }
            }
            Decision::Continue { again, reason } => self.answer(again, reason)?,
            Decision::Select { name, reason } => self.select(name, reason)?,
            Decision::Subflow(calls) => return self.call_subflows(calls).await,
            _ => return Err(format!("`{tool}` is for flow files.")),
        };
        self.record(ToolDecision { tool: tool.into(), ..decided })
            .map_err(|failure| self.break_off(failure))?;
        Ok(Accepted::Done)
    }
}

impl StageControls<'_> {
    fn mark(
        &mut self,
        item: u32,
        state: ItemState,
        evidence: String,
        reason: Option<String>,
    ) -> Result<ToolDecision, String> {
        let count = self.decisions.marked.len();
        let marked = item.checked_sub(1).and_then(|at| self.decisions.marked.get_mut(at as usize));
        let marked = marked.ok_or_else(|| format!("`item` must be from 1 to {count}."))?;
        let evidence = Some(required_text("evidence", &evidence)?);
        let reason = required_text("reason", &reason.unwrap_or_default());
        let (decision, reason) = match state {
            ItemState::Done => ("done".into(), reason.ok()),
            ItemState::Skipped => ("skipped".into(), Some(reason?)),
        };
        *marked = true;
        Ok(ToolDecision { decision, item: Some(item), evidence, reason, ..ToolDecision::default() })
    }

    fn give_up(&mut self, cause: Cause, text: String) -> Result<ToolDecision, String> {
        let reason = Some(required_text("reason", &text)?);
        self.decisions.ended = Some(Failure::quoting(cause, text.as_bytes()));
        let decision = if cause == Cause::Fault { "fault" } else { "refuse" }.into();
        Ok(ToolDecision { decision, reason, ..ToolDecision::default() })
    }

    fn answer(&mut self, again: bool, reason: String) -> Result<ToolDecision, String> {
        let reason = required_text("reason", &reason)?;
        self.decisions.answer = Some(LoopAnswer { again, reason: reason.clone() });
        let decision = if again { CONTINUE } else { "stop" }.into();
        Ok(ToolDecision { decision, reason: Some(reason), ..ToolDecision::default() })
    }

    fn select(&mut self, name: String, reason: String) -> Result<ToolDecision, String> {
        let reason = required_text("reason", &reason)?;
        self.decisions.selection = Some((name.clone(), reason.clone()));
        match &self.decisions.asked {
            Asked::ToSelect(names) if names.contains(&name) => {
                Ok(ToolDecision { decision: name, reason: Some(reason), ..ToolDecision::default() })
            }
            _ => Err("That is not an alternative.".into()),
        }
    }

    async fn call_subflows(&mut self, calls: Vec<SubflowCall>) -> Ruling {
        if !(1..=MAX_BATCH).contains(&calls.len()) {
            return Err(format!("A batch holds 1 to {MAX_BATCH} calls. Split a longer one."));
        }
        let first = self.decisions.calls_made + 1;
        self.decisions.calls_made += calls.len() as u32;
        subflows::call(self.visit, first, calls)
            .await
            .map(Accepted::Subflows)
            .map_err(|failure| self.break_off(failure))
    }

    /// Ends the stage because the host itself failed.
    fn break_off(&mut self, failure: Failure) -> String {
        self.decisions.ended = Some(failure);
        "The work cannot go on.".into()
    }

    fn record(&self, decided: ToolDecision) -> Outcome<()> {
        if let Some(Failure { ending, captured: Some(text), .. }) = &self.decisions.ended {
            let name = if ending.cause == Cause::Fault { "checks/fault" } else { "checks/refusal" };
            self.visit.log.capture(name, text)?;
        }
        Ok(self.visit.log.record(Event::ToolCall(decided))?)
    }
}

/// An argument that must not be blank, at a length fit for the record.
fn required_text(argument: &str, text: &str) -> Result<String, String> {
    if text.trim().is_empty() {
        return Err(format!("`{argument}` must not be blank."));
    }
    Ok(excerpt(text.as_bytes(), FEEDBACK_BYTES))
}
