//! A flow's resume chain: the runs that one run resumes, and what they have cost together.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use crate::event::TokenCounts;
use crate::find::run_ids;
use crate::read::Run;
use crate::summary::FlowVisit;

pub struct ResumeChain<'a> {
    /// The runs that `last` resumes, the latest first.
    earlier: Vec<Run>,
    last: &'a Run,
}

/// What some runs or visits cost together.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// How many runs or visits are counted.
    pub count: usize,
    pub wall_ms: i64,
    pub tokens: TokenCounts,
}

impl Run {
    /// The runs that a flow's run resumes, the latest first, as far back as `runs` still has them.
    pub fn resumed_runs(&self, runs: &Path) -> Vec<Self> {
        // A record can name any path, or go round in a circle.
        let mut unread = HashSet::<String>::from_iter(run_ids(runs).unwrap_or_default());
        unread.remove(&self.id);
        let mut before = |run: &Self| {
            let id = unread.take(run.summary.start.as_ref()?.continued_from.as_ref()?)?;
            Some(Self::read(&runs.join(id))).filter(|run| run.summary.is_of_flow_file())
        };
        std::iter::successors(before(self), before).collect()
    }
}

impl<'a> ResumeChain<'a> {
    /// Returns `None` unless `run` is a flow file's. `runs` is the folder that holds the earlier runs.
    pub fn of(run: &'a Run, runs: &Path) -> Option<Self> {
        run.summary.is_of_flow_file().then(|| Self { earlier: run.resumed_runs(runs), last: run })
    }

    /// The runs of the chain, the oldest first.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.earlier.iter().rev().chain([self.last])
    }

    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.runs().for_each(|run| total.add(run.summary.wall_ms(), run.summary.tokens));
        total
    }

    /// Each visit that ended, with the number from 1 of the run that did its work.
    pub fn visits(&self) -> impl Iterator<Item = (u64, &FlowVisit)> {
        (1..).zip(self.runs()).flat_map(|(number, run)| {
            let visits = run.summary.visits.nested().into_iter();
            visits.filter(|visit| !visit.is_carried()).map(move |visit| (number, visit))
        })
    }

    /// The cost of each node over all of its visits, by the node's address.
    pub fn cost_by_node(&self) -> BTreeMap<&str, Cost> {
        let mut nodes = BTreeMap::<&str, Cost>::new();
        for (_, visit) in self.visits() {
            nodes.entry(&visit.node).or_default().add(visit.wall_ms(), visit.tokens);
        }
        nodes
    }
}

impl Cost {
    fn add(&mut self, wall_ms: i64, tokens: TokenCounts) {
        self.count += 1;
        self.wall_ms = self.wall_ms.saturating_add(wall_ms);
        self.tokens.add(tokens);
    }
}
