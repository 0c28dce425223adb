//! The host's side of the control tools: what a stage grants, and what each decision does.

use lockgate_record::{Cause, Decided, Event};
use lockgate_sandbox::plugin::{Decider, Decision, ItemState};

use super::visit::Visit;
use crate::excerpt::{FEEDBACK_BYTES, excerpt};
use crate::failure::{Failure, Outcome};

/// What an agent has decided so far.
pub(super) struct Decisions {
    /// For each checklist item, whether it is marked.
    marked: Vec<bool>,
    /// Set by a decision that ends the stage.
    pub ended: Option<Failure>,
}

impl Decisions {
    pub fn new(checklist_items: usize) -> Self {
        Self { marked: vec![false; checklist_items], ended: None }
    }

    /// The positions, from 0, of the items that are not marked.
    pub fn unmarked(&self) -> Vec<usize> {
        (0..self.marked.len()).filter(|&item| !self.marked[item]).collect()
    }

    pub fn end_the_turn(&self) -> bool {
        self.ended.is_some()
    }
}

pub(super) struct Controls<'a> {
    pub visit: &'a Visit<'a>,
    pub decisions: &'a mut Decisions,
}

impl Decider for Controls<'_> {
    fn granted(&self) -> Vec<&'static str> {
        let offers = [
            ("mark", !self.decisions.marked.is_empty()),
            ("refuse", true),
            ("fault", true),
            ("clean-temp", true),
        ];
        offers.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect()
    }

    async fn decide(&mut self, decision: Decision) -> Result<(), String> {
        let tool = decision.name();
        if !self.granted().contains(&tool) || self.decisions.end_the_turn() {
            return Err(format!("`{tool}` is not available now."));
        }
        let decided = match decision {
            Decision::Mark { item, state, evidence, reason } => {
                self.mark(item, state, evidence, reason)?
            }
            Decision::Refuse { reason } => self.give_up(Cause::Refused, reason)?,
            Decision::Fault { reason } => self.give_up(Cause::Fault, reason)?,
            Decision::CleanTemp => {
                self.visit.slots.tmp.clear();
                Decided { decision: "clean".into(), ..Decided::default() }
            }
        };
        if let Err(failure) = self.record(Decided { tool: tool.into(), ..decided }) {
            self.decisions.ended = Some(failure);
        }
        Ok(())
    }
}

impl Controls<'_> {
    fn mark(
        &mut self,
        item: u32,
        state: ItemState,
        evidence: String,
        reason: Option<String>,
    ) -> Result<Decided, String> {
        let count = self.decisions.marked.len();
        let marked = item.checked_sub(1).and_then(|at| self.decisions.marked.get_mut(at as usize));
        let marked = marked.ok_or_else(|| format!("`item` must be from 1 to {count}."))?;
        let evidence = Some(said("evidence", &evidence)?);
        let reason = said("reason", &reason.unwrap_or_default());
        let (decision, reason) = match state {
            ItemState::Done => ("done".into(), reason.ok()),
            ItemState::Skipped => ("skipped".into(), Some(reason?)),
        };
        *marked = true;
        Ok(Decided { decision, item: Some(item), evidence, reason, ..Decided::default() })
    }

    fn give_up(&mut self, cause: Cause, words: String) -> Result<Decided, String> {
        let reason = Some(said("reason", &words)?);
        self.decisions.ended = Some(Failure::quoting(cause, words.as_bytes()));
        let decision = if cause == Cause::Fault { "fault" } else { "refuse" }.into();
        Ok(Decided { decision, reason, ..Decided::default() })
    }

    fn record(&self, decided: Decided) -> Outcome<()> {
        if let Some(Failure { ending, captured: Some(words), .. }) = &self.decisions.ended {
            let name = if ending.cause == Cause::Fault { "checks/fault" } else { "checks/refusal" };
            self.visit.log.capture(name, words)?;
        }
        Ok(self.visit.log.record(Event::ToolCall(decided))?)
    }
}

/// An argument that must not be blank, at a length fit for the record.
fn said(argument: &str, text: &str) -> Result<String, String> {
    match text.trim().is_empty() {
        true => Err(format!("`{argument}` must not be blank.")),
        false => Ok(excerpt(text.as_bytes(), FEEDBACK_BYTES)),
    }
}
