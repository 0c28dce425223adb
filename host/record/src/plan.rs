//! A workflow as a tree of work, with what each part can cost at worst.
//!
//! The tree says nothing of the format that it came from, so one set of renderers draws them all.

use std::io::{BufReader, Read};
use std::ops::Not;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::PLAN_FILE;
use crate::files::open_in;

const MAX_STORED_BYTES: u64 = 64 << 20;
/// A node's text is bounded, because a node can be drawn very many times.
const MAX_TEXT_BYTES: usize = 16 << 10;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Each node comes after its children.
    pub nodes: Vec<PlanNode>,
    /// The flow that runs, and then each flow that it can start as a child run.
    pub flows: Vec<usize>,
    /// Whether a key is one segment of a visit's path, and not the whole of a stage's name.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_paths: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PlanNode {
    pub name: String,
    /// What a record calls it: its events' `stage`, or a flow's name. A mere grouping has none.
    pub key: Option<String>,
    /// What the author wrote that is worth seeing, such as `agent, 2 gates`.
    pub note: String,
    /// The node's full description, where the note gives only a part of it.
    #[serde(skip)]
    pub details: Vec<String>,
    /// What leads to this alternative, or out of this loop.
    #[serde(skip)]
    pub condition: Option<String>,
    /// Whether its sequence goes on if it fails.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub continues: bool,
    pub shape: PlanShape,
    pub children: Vec<usize>,
    /// The worst case of one visit.
    once: WorstCase,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PlanShape {
    /// An agent or a program.
    Work(WorstCase),
    Sequence,
    Repeat {
        times: u64,
    },
    /// The work of choosing, and then one child.
    Choice(WorstCase),
    Parallel {
        width: u64,
    },
    /// Up to `most` runs of the flow at the node `flow`.
    Each {
        flow: usize,
        most: u64,
        width: u64,
    },
    /// Its children in order, for each of up to `most` items.
    Map {
        most: u64,
        width: u64,
    },
    /// The children of the node `flow`, in the same run.
    Call {
        flow: usize,
    },
}

/// A worst case. The numbers stop at `u64::MAX`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorstCase {
    pub stage_runs: u64,
    /// The times that an agent works and is checked: once, and once more for each retry.
    pub agent_rounds: u64,
    /// The time that it takes if every timeout is reached.
    pub seconds: u64,
    /// Whether an agent can call subflows on top of this, as often as it likes.
    pub plus_calls: bool,
    /// Whether it can wait for a person on top of this, as long as they take.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub waits: bool,
}

/// A node as a reader meets it.
pub struct PlanLine<'a> {
    pub id: usize,
    pub depth: usize,
    pub node: &'a PlanNode,
    /// The worst case over every visit that one run of its flow can make.
    pub bound: WorstCase,
}

impl Plan {
    /// The plan that a run has stored, unless it is missing or damaged.
    pub fn of_run(run: &Path) -> Option<Self> {
        let file = open_in(run, PLAN_FILE).ok()?.take(MAX_STORED_BYTES);
        serde_json::from_reader(BufReader::new(file)).ok().filter(Self::is_sound)
    }

    /// Whether the plan is a set of trees, so that every index holds and every walk ends.
    fn is_sound(&self) -> bool {
        let mut is_taken = vec![false; self.nodes.len()];
        let mut take =
            |id: usize| is_taken.get_mut(id).is_some_and(|is| !std::mem::replace(is, true));
        let are_trees = self.nodes.iter().enumerate().all(|(id, node)| {
            let calls_on =
                matches!(node.shape, PlanShape::Each { flow, .. } | PlanShape::Call { flow } if flow >= id);
            let text = node.name.len() + node.note.len() + node.key.as_ref().map_or(0, String::len);
            !calls_on
                && text <= MAX_TEXT_BYTES
                && node.children.iter().all(|&child| child < id && take(child))
        });
        are_trees && self.flows.iter().all(|&flow| take(flow))
    }

    /// Each node of each flow, a container before its contents.
    pub fn lines(&self) -> Vec<PlanLine<'_>> {
        let mut ahead: Vec<(usize, usize, u64, u64)> =
            self.flows.iter().rev().map(|&id| (id, 0, 1, 1)).collect();
        let mut lines = Vec::new();
        while let Some((id, depth, visits, waves)) = ahead.pop() {
            let node = &self.nodes[id];
            lines.push(PlanLine { id, depth, node, bound: node.once.times(visits, waves) });
            let (times, in_turn) = match node.shape {
                PlanShape::Repeat { times } => (times, times),
                PlanShape::Map { most, width } => (most, most.div_ceil(width.max(1))),
                _ => (1, 1),
            };
            let visits = visits.saturating_mul(times);
            let waves = waves.saturating_mul(in_turn);
            ahead.extend(node.children.iter().rev().map(|&id| (id, depth + 1, visits, waves)));
        }
        lines
    }

    pub fn node(&self, id: usize) -> &PlanNode {
        &self.nodes[id]
    }

    /// The worst case of the flow that runs.
    pub fn total(&self) -> WorstCase {
        self.flows.first().map(|&id| self.nodes[id].once).unwrap_or_default()
    }

    /// Adds a node whose children are in the plan already.
    pub fn add(
        &mut self,
        name: &str,
        key: Option<&str>,
        note: String,
        shape: PlanShape,
        children: Vec<usize>,
    ) -> usize {
        let parts = || children.iter().map(|&child| self.nodes[child].once);
        let all =
            parts().fold(WorstCase::default(), |sum, part| sum.with(part, u64::saturating_add));
        let worst = parts().fold(WorstCase::default(), |worst, part| worst.with(part, u64::max));
        let once = match shape {
            PlanShape::Work(work) => work,
            PlanShape::Sequence => all,
            PlanShape::Repeat { times } => all.times(times, times),
            PlanShape::Choice(choosing) => choosing.with(worst, u64::saturating_add),
            PlanShape::Parallel { width } if width >= children.len() as u64 => {
                WorstCase { seconds: worst.seconds, ..all }
            }
            // The longest branch may be the last to start, after the others have filled every slot.
            PlanShape::Parallel { width } => {
                WorstCase { seconds: (all.seconds - worst.seconds) / width + worst.seconds, ..all }
            }
            PlanShape::Each { flow, most, width } => {
                self.nodes[flow].once.times(most, most.div_ceil(width))
            }
            PlanShape::Map { most, width } => all.times(most, most.div_ceil(width.max(1))),
            PlanShape::Call { flow } => self.nodes[flow].once,
        };
        self.nodes.push(PlanNode {
            name: name.into(),
            key: key.map(Into::into),
            note,
            details: Vec::new(),
            condition: None,
            continues: false,
            shape,
            children,
            once,
        });
        self.nodes.len() - 1
    }
}

impl WorstCase {
    fn with(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            stage_runs: combine(self.stage_runs, other.stage_runs),
            agent_rounds: combine(self.agent_rounds, other.agent_rounds),
            seconds: combine(self.seconds, other.seconds),
            plus_calls: self.plus_calls || other.plus_calls,
            waits: self.waits || other.waits,
        }
    }

    /// The worst case of `count` visits, which are made in `waves` one after another.
    fn times(self, count: u64, waves: u64) -> Self {
        let factors =
            Self { stage_runs: count, agent_rounds: count, seconds: waves, ..Self::default() };
        self.with(factors, u64::saturating_mul)
    }
}
