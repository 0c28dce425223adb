//! The plan, filled in with what a run did: one flat table of rows, from which every view is drawn.

mod diagnosis;
mod place;
mod settle;
mod trace;
mod unroll;

pub use diagnosis::{Objector, diagnosis, objector};
pub use trace::{Trace, Visit};

use std::ops::Range;

use lockgate_record::{
    Ending, EventTime, Plan, PlanNode, Run, RunState, StageSummary, Tokens, VisitSummary,
};

use crate::describe;
use crate::text::counted;

pub struct Outline<'a> {
    /// A container comes before its contents. The first is the run itself.
    pub rows: Vec<OutlineRow<'a>>,
    /// Whether there were too many rows, so that the last are missing.
    pub is_cut: bool,
}

pub struct OutlineRow<'a> {
    pub name: String,
    pub kind: RowKind,
    pub state: RowState,
    /// What there is to say of it in that state.
    pub note: String,
    pub depth: usize,
    /// The positions of all the rows inside it.
    pub inside: Range<usize>,
    /// Its start, and its end or else the last that is known.
    pub span: Option<(EventTime, EventTime)>,
    /// These two count the rows inside it.
    pub tokens: Tokens,
    pub send_backs: usize,
    pub trace: &'a Trace,
    pub visit: Option<&'a Visit>,
    pub stage: Option<&'a StageSummary>,
    /// In a flow's run, a node's own ending. It counts for more than its stage's or its contents'.
    pub flow_visit: Option<&'a VisitSummary>,
    pub node: Option<&'a PlanNode>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowKind {
    /// The root run, or a child.
    Run,
    /// Inside it are the runs that it called.
    Stage,
    Sequence,
    /// A flow's branch or item: a sequence that ends as its last step does.
    Branch,
    Loop,
    Choice,
    Parallel,
    Each,
    /// The alternatives of a choice that were not, or not yet, taken.
    Untaken,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RowState {
    Waiting,
    Running,
    Done,
    Carried,
    Failed,
    /// It started, and the run crashed or was stopped before it ended.
    Unfinished,
    /// It was never reached.
    Skipped,
}

impl<'a> Outline<'a> {
    /// `now` is given only while the run is going.
    pub fn new(plan: &'a Plan, trace: &'a Trace, now: Option<EventTime>) -> Self {
        let mut outline = unroll::unroll(plan, trace);
        settle::settle(&mut outline.rows, now);
        outline
    }

    /// Of a run that was read back.
    pub fn of_run(run: &Run, plan: &'a Plan, trace: &'a Trace) -> Self {
        Self::new(plan, trace, (run.state == RunState::Running).then(EventTime::now))
    }

    pub fn root(&self) -> &OutlineRow<'a> {
        &self.rows[0]
    }

    /// Each stage's row, with its position.
    pub fn stages(&self) -> impl Iterator<Item = (usize, &OutlineRow<'a>, &'a StageSummary)> {
        self.rows.iter().enumerate().filter_map(|(at, row)| Some((at, row, row.stage?)))
    }

    /// The position of the stage that the run failed at.
    pub fn culprit(&self) -> Option<usize> {
        let (_, visit) = self.root().trace.culprit()?;
        let is_it = |row: &OutlineRow| row.visit.is_some_and(|own| std::ptr::eq(own, visit));
        self.stages().find(|(_, row, _)| is_it(row)).map(|(at, ..)| at)
    }

    /// `12 stages, 2 carried, 1 failed, 3 send-backs`. A flow has visits instead, and names its loops that fell short.
    pub fn counts(&self) -> String {
        let count = |is: fn(&StageSummary) -> bool| self.stages().filter(|each| is(each.2)).count();
        let carried = count(|stage| stage.carried_from.is_some());
        let failed = count(|stage| stage.ending.as_ref().is_some_and(|ending| ending.exit != 0));
        let (send_backs, summary) = (self.root().send_backs, &self.root().trace.summary);
        let visits = || summary.visits.ended();
        let (all, failed) = match summary.is_of_flow_file() {
            true => (
                counted(visits().count(), "visit"),
                visits().filter(|one| one.has_failed()).count(),
            ),
            false => (counted(self.stages().count(), "stage"), failed),
        };
        let unconverged = visits()
            .filter(|visit| describe::is_unconverged(visit))
            .map(|visit| format!("{} not converged", visit.path));
        let lost = self.root().trace.visits.iter().filter(|one| one.not_landed.is_some()).count();
        let counts = [
            Some(all),
            (carried > 0).then(|| format!("{carried} carried")),
            (failed > 0).then(|| format!("{failed} failed")),
            (lost > 0).then(|| format!("{lost} not landed")),
            (send_backs > 0).then(|| counted(send_backs, "send-back")),
        ];
        counts.into_iter().flatten().chain(unconverged).collect::<Vec<_>>().join(", ")
    }
}

/// The positions of the rows directly inside the one at `at`.
pub fn children(rows: &[OutlineRow], at: usize) -> Vec<usize> {
    let within = |next: usize| rows[at].inside.contains(&next).then_some(next);
    std::iter::successors(within(at + 1), |&child| within(rows[child].inside.end)).collect()
}

impl OutlineRow<'_> {
    /// A name that is its alone in the whole run.
    pub fn title(&self) -> String {
        let own = self.visit.map_or(self.name.clone(), |visit| visit.at.identity());
        format!("{}{own}", self.trace.label)
    }

    /// For a choice, the state of the choosing alone.
    pub fn own_state(&self) -> RowState {
        match self.stage.filter(|stage| stage.ending == Some(Ending::SUCCESS)) {
            _ if self.flow_visit.is_some() => self.state,
            Some(stage) if stage.carried_from.is_some() => RowState::Carried,
            Some(_) => RowState::Done,
            None => self.state,
        }
    }

    /// Empty unless it is known.
    pub fn time(&self) -> String {
        match self.span {
            Some((start, end)) if self.state != RowState::Unfinished => {
                describe::duration(Some(start), Some(end))
            }
            _ => String::new(),
        }
    }
}

impl RowState {
    pub fn glyph(self) -> char {
        match self {
            Self::Waiting => '○',
            Self::Running => '●',
            Self::Done | Self::Carried => '✓',
            Self::Failed => '✗',
            Self::Unfinished => '?',
            Self::Skipped => '–',
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Done => "done",
            Self::Carried => "carried",
            Self::Failed => "failed",
            Self::Unfinished => "unfinished",
            Self::Skipped => "skipped",
        }
    }
}
