//! An assembly that has been read and found well formed.
//!
//! Flows and nodes live in flat tables and refer to each other by index, so that dropping or
//! sharing a deep graph takes no recursion.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use crate::options::Authored;
use crate::program::Program;
use crate::schema::Schema;
use crate::slots::Slot;
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FlowId(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub(crate) usize);

/// Flows by name.
pub type Flows = BTreeMap<String, FlowId>;
/// The skills that a node sees, by name.
pub type Skills = Arc<BTreeMap<String, Skill>>;

pub struct Assembly {
    pub snapshot: Snapshot,
    pub purpose: String,
    pub slots: Vec<Slot>,
    pub tmp_max_bytes: u64,
    pub flows: Flows,
    pub subflows: Flows,
    /// What runs when no flow is named: a flow of one stage, which can call every other.
    pub agent: FlowId,
    pub(crate) all_flows: Vec<Flow>,
    pub(crate) all_nodes: Vec<Node>,
}

impl Index<FlowId> for Assembly {
    type Output = Flow;

    fn index(&self, id: FlowId) -> &Flow {
        &self.all_flows[id.0]
    }
}

impl Index<NodeId> for Assembly {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.all_nodes[id.0]
    }
}

#[derive(Default)]
pub struct Flow {
    pub name: String,
    /// The flow's folder, relative to the assembly's root.
    pub path: String,
    pub description: String,
    pub procedure: String,
    /// Whether the flow's stages share one `$TMP`, as `tmp: flow` asks.
    pub shares_tmp: bool,
    /// How deep the flow may call itself. Only a `DESCEND.md` sets it.
    pub max_depth: Option<u64>,
    pub subflows: Flows,
    pub steps: Vec<NodeId>,
    /// Every node at any depth, each container before its contents.
    pub nodes: Vec<NodeId>,
}

pub struct Node {
    /// The node's name, without its number. The next stage finds this node's output under it.
    pub name: String,
    /// The node's path inside the flow, with its numbers and without a file's `.md`.
    pub id: String,
    /// The file that defines the node, relative to the assembly's root.
    pub file: String,
    /// The node's own options, with the gaps filled from the folders around it.
    pub options: Authored,
    pub skills: Skills,
    /// The containers around the node, as its prompt names them.
    pub place: Arc<str>,
    pub kind: Kind,
}

pub enum Kind {
    Stage(Box<Stage>),
    Loop { repeat: u64, question: Option<String>, steps: Vec<NodeId> },
    Choose { prompt: String, alternatives: Vec<Branch> },
    Parallel { width: u64, branches: Vec<Branch> },
    Fanout(Fanout),
}

#[derive(Default)]
pub struct Stage {
    pub instruction: String,
    pub checklist: Vec<String>,
    /// The folder of the workspace that the stage works in, as its file spells it.
    pub workdir: Option<String>,
    pub schema: Option<Schema>,
    /// The program that runs in place of the agent.
    pub program: Option<Program>,
    pub gates: Vec<Program>,
    pub before: Option<Program>,
    pub success: Option<Program>,
    pub failure: Option<Program>,
    pub subflows: Flows,
}

/// A branch of a `PARALLEL`, or an alternative of a `CHOOSE`.
pub struct Branch {
    pub name: String,
    pub steps: Vec<NodeId>,
}

#[derive(Default)]
pub struct Fanout {
    pub items: String,
    pub subflow: String,
    pub width: u64,
    pub max_items: u64,
}

#[derive(Clone)]
pub struct Skill {
    pub description: String,
    /// The skill's folder, relative to the assembly's root.
    pub path: String,
    /// The scope that the skill comes from, as the record names it.
    pub source: &'static str,
}

impl Node {
    pub fn stage(&self) -> Option<&Stage> {
        match &self.kind {
            Kind::Stage(stage) => Some(stage),
            _ => None,
        }
    }

    /// Whether a model is called for this node itself.
    pub fn has_agent(&self) -> bool {
        let is_chooser = matches!(self.kind, Kind::Choose { .. });
        is_chooser || self.stage().is_some_and(|stage| stage.program.is_none())
    }
}

impl Stage {
    /// The extension of the stage's output.
    pub fn extension(&self) -> &'static str {
        match self.schema {
            Some(Schema::Json { .. }) => "json",
            Some(Schema::Markdown { .. }) => "md",
            None => "txt",
        }
    }

    /// The stage's program, gates and hooks, in the order that a check row lists them.
    pub fn programs(&self) -> impl Iterator<Item = &Program> {
        let hooks = [&self.before, &self.failure, &self.success].into_iter().flatten();
        self.program.iter().chain(&self.gates).chain(hooks)
    }
}
