//! One visit to a node of a flow file, with what it cost.

use crate::event::{
    CheckKind, Entry, Event, EventTime, NodeKind, TokenCounts, VisitEnd, VisitErrorKind, VisitStart,
};

pub struct FlowVisit {
    pub path: String,
    /// The node's address, which is the path without the numbers of iterations and items.
    pub node: String,
    pub kind: NodeKind,
    pub started_at: EventTime,
    pub ended_at: Option<EventTime>,
    pub end: Option<VisitEnd>,
    /// The tokens of this visit and of those inside it. A subagent's are not counted.
    pub tokens: TokenCounts,
    /// The length of a map's list.
    pub items: usize,
    /// Whether the node is a check whose script said no, which is not a failure.
    pub did_not_pass: bool,
    has_carried: bool,
    has_worked: bool,
}

impl FlowVisit {
    pub(super) fn new(path: &str, start: &VisitStart, started_at: EventTime) -> Self {
        Self {
            path: path.into(),
            node: start.node.clone(),
            kind: start.kind.clone(),
            started_at,
            ended_at: None,
            end: None,
            tokens: TokenCounts::default(),
            items: 0,
            did_not_pass: false,
            has_carried: false,
            has_worked: false,
        }
    }

    /// Whether all of the visit's work was done by an earlier run.
    pub fn is_carried(&self) -> bool {
        self.has_carried && !self.has_worked
    }

    pub fn has_failed(&self) -> bool {
        self.end.as_ref().is_some_and(|end| !end.ok)
    }

    /// Whether the node is a loop that gave up or ran out of iterations.
    pub fn is_unconverged(&self) -> bool {
        self.end.as_ref().is_some_and(|end| match &end.error {
            Some(error) => error.kind == VisitErrorKind::Unconverged,
            None => end.converged == Some(false),
        })
    }

    /// How long the visit took, or 0 if it has not ended.
    pub fn wall_ms(&self) -> i64 {
        self.ended_at.map_or(0, |end| end.milliseconds_since(self.started_at))
    }

    /// Adds an event of the visit itself.
    pub(super) fn add(&mut self, entry: &Entry) {
        match &entry.event {
            Event::VisitEnd(end) if self.end.is_none() => {
                self.end = Some(end.clone());
                self.ended_at = Some(entry.ts);
            }
            Event::MapItems { items } => self.items = items.len(),
            Event::Check { check: CheckKind::Script, exit, .. } => {
                self.did_not_pass = *exit != Some(0);
            }
            _ => {}
        }
    }

    /// Counts work that was done in this visit, or in one inside it.
    pub(super) fn count(&mut self, work: CountedWork) {
        match work {
            CountedWork::Reply(tokens) => self.tokens.add(tokens),
            CountedWork::StageStarted => self.has_worked = true,
            CountedWork::StageCarried => self.has_carried = true,
        }
    }
}

/// Work that counts for its own visit and for each visit around that one.
#[derive(Clone, Copy)]
pub(super) enum CountedWork {
    Reply(TokenCounts),
    StageStarted,
    StageCarried,
}

impl CountedWork {
    pub(super) fn of(event: &Event) -> Option<Self> {
        match event {
            Event::Turn(turn) => Some(Self::Reply(turn.tokens())),
            Event::StageStart(_) => Some(Self::StageStarted),
            Event::StageCarried { .. } => Some(Self::StageCarried),
            _ => None,
        }
    }
}
