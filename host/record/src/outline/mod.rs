//! The plan, filled in with what a run did: one flat table of rows, from which every view is drawn.

mod position;
mod settle;
mod unroll;

use std::ops::Range;

use crate::event::{Ending, Entry, EventTime, TokenCounts, VisitError};
use crate::plan::{Plan, PlanNode};
use crate::read::{Run, RunState};
use crate::summary::{FlowVisit, StageSummary, VisitFailure, VisitSummary};
use crate::tree::RunTree;

pub struct Outline<'a> {
    /// The first row is the run itself, and a container comes before its contents.
    pub rows: Vec<OutlineRow<'a>>,
    /// Whether there were too many rows, so that the last are missing.
    pub is_cut: bool,
}

pub struct OutlineRow<'a> {
    pub name: String,
    pub kind: RowKind,
    pub state: RowState,
    pub depth: usize,
    /// The positions of all the rows inside this one.
    pub inside: Range<usize>,
    /// The row's start, and its end or else the last moment that is known.
    pub span: Option<(EventTime, EventTime)>,
    /// The tokens of this row and of the rows inside it.
    pub tokens: TokenCounts,
    /// The send-backs of this row and of the rows inside it.
    pub send_backs: usize,
    /// The run, or the child run, that the row belongs to.
    pub run: &'a RunTree,
    pub visit: Option<&'a VisitSummary>,
    pub stage: Option<&'a StageSummary>,
    /// The visit to a flow file's node. Its ending overrides its stage's and its contents'.
    pub flow_visit: Option<&'a FlowVisit>,
    pub node: Option<&'a PlanNode>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowKind {
    /// The root run, or a child.
    Run,
    /// A stage, which holds the runs that it called.
    Stage,
    Sequence,
    /// A flow's branch or item: a sequence that ends as its last step does.
    Branch,
    Loop,
    Choice,
    Parallel,
    Each,
    /// The alternatives of a choice that were not taken, or not yet. The row's name lists them.
    Untaken {
        is_decided: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowState {
    Waiting,
    Running,
    Done,
    Carried,
    Failed,
    /// The row started, and the run crashed or was stopped before it ended.
    Unfinished,
    /// The row was never reached.
    Skipped,
}

/// A failure that is recorded for a row itself, and not only for one inside it.
pub enum RowFailure<'a> {
    /// A flow file's node failed.
    Node(Option<&'a VisitError>),
    /// A run, a stage or a fan-out ended badly.
    Ended(&'a Ending),
    /// A loop made its last repeat while its agent wanted to go on, for this reason.
    OutOfRepeats(&'a str),
}

impl<'a> Outline<'a> {
    /// Lays out `tree` on `plan`. `now` is given only while the run is going.
    pub fn new(plan: &'a Plan, tree: &'a RunTree, now: Option<EventTime>) -> Self {
        let mut outline = unroll::unroll(plan, tree);
        settle::settle(&mut outline, now);
        outline
    }

    /// Lays out a run that was read back.
    pub fn of_run(run: &Run, plan: &'a Plan, tree: &'a RunTree) -> Self {
        Self::new(plan, tree, (run.state == RunState::Running).then(EventTime::now))
    }

    pub fn root(&self) -> &OutlineRow<'a> {
        &self.rows[0]
    }

    /// Each stage's row, with its position.
    pub fn stages(&self) -> impl Iterator<Item = (usize, &OutlineRow<'a>, &'a StageSummary)> {
        self.rows.iter().enumerate().filter_map(|(at, row)| Some((at, row, row.stage?)))
    }

    /// The position of the stage that the run failed at.
    pub fn failed_stage(&self) -> Option<usize> {
        let (_, visit) = self.root().run.failed_visit()?;
        let is_it = |row: &OutlineRow| row.visit.is_some_and(|own| std::ptr::eq(own, visit));
        self.stages().find(|(_, row, _)| is_it(row)).map(|(at, ..)| at)
    }

    /// The positions of the rows directly inside the one at `at`.
    pub fn children(&self, at: usize) -> Vec<usize> {
        let rows = &self.rows;
        let within = |next: usize| rows[at].inside.contains(&next).then_some(next);
        std::iter::successors(within(at + 1), |&child| within(rows[child].inside.end)).collect()
    }

    /// The states of the rows whose endings make up that of the row at `at`. A subflow that an
    /// agent called is not among them, since its failure is only an answer.
    pub fn part_states(&self, at: usize) -> Vec<RowState> {
        let row = &self.rows[at];
        let is_part = |child: &&OutlineRow| match child.kind {
            RowKind::Untaken { .. } => false,
            RowKind::Run => row.kind == RowKind::Each,
            _ => true,
        };
        let state = |child: &OutlineRow| {
            let ends_branch = row.kind == RowKind::Branch && child.inside.end == row.inside.end;
            let has_ended = child.flow_visit.is_some_and(|visit| visit.end.is_some());
            let is_absorbed =
                has_ended && child.node.is_some_and(|node| node.continues) && !ends_branch;
            if child.state == RowState::Failed && is_absorbed {
                RowState::Done
            } else {
                child.state
            }
        };
        self.children(at)
            .iter()
            .map(|&child| &self.rows[child])
            .filter(is_part)
            .map(state)
            .collect()
    }
}

impl<'a> OutlineRow<'a> {
    /// The row's state. For a choice, it is the state of the choosing alone.
    pub fn own_state(&self) -> RowState {
        match self.stage.filter(|stage| stage.ending == Some(Ending::SUCCESS)) {
            _ if self.flow_visit.is_some() => self.state,
            Some(stage) if stage.carried_from.is_some() => RowState::Carried,
            Some(_) => RowState::Done,
            None => self.state,
        }
    }

    /// The events of the row's visit, if the run was read back.
    pub fn entries(&self) -> &'a [Entry] {
        self.visit.map_or(&[], |visit| self.run.entries_of(visit))
    }

    pub fn failure(&self) -> Option<RowFailure<'a>> {
        if let Some(end) = self.flow_visit.and_then(|visit| visit.end.as_ref()) {
            return (!end.ok).then_some(RowFailure::Node(end.error.as_ref()));
        }
        let ending = match self.kind {
            RowKind::Run => self.run.summary.ending.as_ref(),
            _ => self.stage.and_then(|stage| stage.ending.as_ref()),
        };
        if let Some(ending) = ending.filter(|ending| !ending.is_success()) {
            return Some(RowFailure::Ended(ending));
        }
        Some(match self.visit?.failure.as_ref()? {
            VisitFailure::Ended(ending) => RowFailure::Ended(ending),
            VisitFailure::OutOfRepeats(reason) => RowFailure::OutOfRepeats(reason),
        })
    }
}

impl RowKind {
    pub fn is_untaken(self) -> bool {
        matches!(self, Self::Untaken { .. })
    }
}
