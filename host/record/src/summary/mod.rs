//! The one fold over a run's events. A live run and a stored one both go through it, and every
//! other view of a run is made from its result.

mod flow_visit;
mod stage;
mod visit;
mod visits;

pub use flow_visit::FlowVisit;
pub use stage::StageSummary;
pub(crate) use stage::UNENDED;
pub use visit::{Activity, CopyOutcome, VisitFailure, VisitSummary};
pub use visits::Visits;

use std::collections::BTreeSet;

use crate::event::{
    Attempt, Denial, Ending, Entry, Event, EventTime, Kept, RunStart, SubflowCall, TokenCounts,
    UnlandedCopy, ViewChange,
};
use crate::lineage::ChildRun;

/// What is known of a run from its events so far. It holds no event whole, so it stays small.
#[derive(Default)]
pub struct Summary {
    pub start: Option<RunStart>,
    pub started_at: Option<EventTime>,
    pub ended_at: Option<EventTime>,
    pub last_event_at: Option<EventTime>,
    pub ending: Option<Ending>,
    /// The stage that the run failed at.
    pub failed_at: Option<Attempt>,
    pub output: Option<Kept>,
    pub tokens: TokenCounts,
    pub visits: Visits,
    /// The stages, in the order they started.
    pub stages: Vec<StageSummary>,
    /// What the run left in its view of the workspace.
    pub changes: Vec<ViewChange>,
    /// The copies that did not land and had changed something, in the order they ended.
    pub unlanded: Vec<UnlandedCopy>,
    pub denials: BTreeSet<Denial>,
    /// Each subflow call, with the attempt that made it.
    pub calls: Vec<(Attempt, SubflowCall)>,
    /// The child runs, ended or not, in the order they started.
    pub children: Vec<ChildRun>,
    /// Whether a signal, a budget or its caller stopped the run.
    pub was_stopped: bool,
    /// How many events have been added.
    line_count: usize,
}

impl Summary {
    /// Adds the run's next event.
    pub fn add(&mut self, entry: &Entry) {
        self.add_to_run(entry);
        if let Some(at) = &entry.at {
            self.add_to_visit(at, entry);
        }
        self.line_count += 1;
    }

    /// Counts what a child of the stage `caller` spent and was denied.
    pub fn add_child(&mut self, caller: &Attempt, child: &Summary) {
        let partial = child.tokens.partial || child.ending.is_none();
        let tokens = TokenCounts { partial, ..child.tokens };
        self.tokens.add(tokens);
        if let Some(position) = self.visits.get(caller).and_then(|visit| visit.stage) {
            self.stages[position].tokens.add(tokens);
        }
        self.denials.extend(child.denials.iter().cloned());
    }

    pub fn is_of_flow_file(&self) -> bool {
        self.start.as_ref().is_some_and(|start| start.flow_file)
    }

    pub fn stage(&self, at: &Attempt) -> Option<&StageSummary> {
        self.stages.get(self.visits.get(at)?.stage?)
    }

    /// How long the run took. A run that never ended counts up to its last event.
    pub fn wall_ms(&self) -> i64 {
        let span = self.started_at.zip(self.last_event_at);
        span.map_or(0, |(start, last)| last.milliseconds_since(start))
    }

    fn add_to_run(&mut self, entry: &Entry) {
        self.last_event_at = Some(entry.ts);
        match &entry.event {
            Event::RunStart(start) => {
                self.start = Some(RunStart::clone(start));
                self.started_at = Some(entry.ts);
            }
            Event::RunEnd { ending, output, stopped } => {
                self.was_stopped = *stopped;
                self.ending = Some(ending.clone());
                self.ended_at = Some(entry.ts);
                self.failed_at = entry.at.clone();
                self.output = output.clone();
            }
            Event::Turn(turn) => self.tokens.add(turn.tokens()),
            Event::Changes { changes } => self.changes = changes.clone(),
            Event::CopyLanded { landed: false, refused, changes }
                if changes.as_ref().is_none_or(|changes| !changes.is_empty()) =>
            {
                self.unlanded.extend(entry.at.as_ref().map(|at| UnlandedCopy {
                    path: at.stage.clone(),
                    refused: refused.clone(),
                    changes: changes.clone(),
                }));
            }
            Event::SubflowCall(call) => {
                self.calls.extend(entry.at.clone().map(|at| (at, call.clone())))
            }
            Event::ChildStart { .. } => self.children.extend(ChildRun::started_by(entry)),
            Event::Denied { denials, .. } => self.denials.extend(denials.iter().cloned()),
            _ => {}
        }
    }

    fn add_to_visit(&mut self, at: &Attempt, entry: &Entry) {
        let line = self.line_count;
        let visit = self.visits.add(at, entry, line);
        if let Some(stage) = StageSummary::opened_by(at, entry, line) {
            visit.stage = Some(self.stages.len());
            self.stages.push(stage);
        }
        if let Some(position) = visit.stage {
            self.stages[position].add(at, entry, line);
        }
    }
}
