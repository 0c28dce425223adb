//! A flow that has been read and found well formed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Address, AgentTools, BuiltinTool, Condition, Schema, Thinking};

/// An agent's turn has this long unless the node, a flow or the operator says otherwise.
pub const DEFAULT_TURN_TIME: Duration = Duration::from_mins(30);

/// A checked flow, with every flow and agent that it uses.
#[derive(Clone)]
pub struct Checked {
    pub flow: Arc<Flow>,
    /// Every agent that some node names, by name.
    pub agents: BTreeMap<String, Arc<Agent>>,
    /// The files that were checked, by their paths in a catalogue's folder. Written to a folder,
    /// they can be checked again with nothing else.
    pub sources: BTreeMap<String, Arc<[u8]>>,
}

pub struct Flow {
    pub name: String,
    pub description: String,
    /// The flow's file, as people are shown it.
    pub file: String,
    pub input: Schema,
    pub model: Option<String>,
    pub timeout: Option<Duration>,
    pub nodes: Vec<Node>,
}

pub struct Agent {
    pub name: String,
    pub description: String,
    /// The agent's file, as people are shown it.
    pub file: String,
    pub tools: AgentTools,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub skills: Vec<Skill>,
    pub must_call_tool: bool,
    pub prompt: String,
}

pub struct Skill {
    pub name: String,
    pub description: String,
    /// The skill's files, by their paths in its folder.
    pub files: BTreeMap<String, Arc<[u8]>>,
}

pub struct Node {
    pub id: String,
    pub line: Option<u64>,
    /// Whether the flow goes on when this node fails, as `on-fail: continue` asks.
    pub continues: bool,
    /// The type of the node's output.
    pub output: Schema,
    pub kind: Kind,
}

pub enum Kind {
    Agent(Turn),
    Choice {
        cases: Vec<Case>,
        default: Vec<Node>,
    },
    Parallel {
        branches: Vec<Branch>,
        together: Together,
    },
    Map(Map),
    Loop(Loop),
    /// `script` is a path from the top of the workspace.
    Check {
        script: String,
        timeout: Duration,
    },
    Commit {
        message: Address,
    },
    Ask(Ask),
    Call {
        flow: Arc<Flow>,
        input: Address,
    },
}

pub struct Turn {
    pub agent: Pick,
    /// The node's section of the flow's body, which is the agent's prompt.
    pub prose: String,
    pub reads: Vec<Address>,
    pub output: Option<Schema>,
    /// The scope in which the agent keeps its conversation: an enclosing node's id, or `flow`.
    pub memory: Option<String>,
    /// The id of an enclosing node that has a ledger.
    pub verdict: Option<String>,
    pub retry: u32,
    pub thinking: Option<Thinking>,
    pub timeout: Option<Duration>,
}

pub enum Pick {
    Named(String),
    From { address: Address, among: Vec<String> },
}

pub struct Case {
    pub when: Condition,
    pub nodes: Vec<Node>,
}

pub struct Branch {
    pub name: String,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Copy)]
pub struct Together {
    pub copies: bool,
    pub fail_fast: bool,
}

pub struct Map {
    pub items: Items,
    pub concurrency: u32,
    pub together: Together,
    pub has_ledger: bool,
    pub nodes: Vec<Node>,
}

pub enum Items {
    Written(Vec<String>),
    From { address: Address, max: u32 },
}

pub struct Loop {
    pub until: Condition,
    pub give_up: Option<Condition>,
    pub max: u32,
    pub carry: Option<Carry>,
    pub has_ledger: bool,
    pub nodes: Vec<Node>,
}

pub struct Carry {
    pub first: Address,
    pub next: Address,
    /// The type that `first` and `next` have in common.
    pub shared: Schema,
}

pub struct Ask {
    pub form: Form,
    pub enough: Option<String>,
    /// The node's output when nobody answers, made from its `default`.
    pub default: Option<Value>,
    pub reads: Vec<Address>,
    pub timeout: Option<Duration>,
}

pub enum Form {
    Options(Question),
    /// The node asks the [`Question`] that is at this address.
    From(Address),
    Confirm(String),
    Text(String),
}

/// A value of the built-in schema `Question`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Question {
    pub question: String,
    pub header: Option<String>,
    pub options: Vec<Choice>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    pub description: Option<String>,
}

impl Agent {
    /// The built-in tools among those that the agent lists.
    pub fn builtin_tools(&self) -> impl Iterator<Item = BuiltinTool> {
        self.tools.named.iter().filter_map(|name| BuiltinTool::named(name))
    }

    /// Whether the agent may change the workspace. A plugin's tool does not give it that right.
    pub fn writes(&self) -> bool {
        self.builtin_tools().any(BuiltinTool::writes)
    }
}

impl Pick {
    pub fn names(&self) -> &[String] {
        match self {
            Self::Named(name) => std::slice::from_ref(name),
            Self::From { among, .. } => among,
        }
    }
}

impl Node {
    /// The key that gives the node its kind, such as `agent` or `loop`.
    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            Kind::Agent(_) => "agent",
            Kind::Choice { .. } => "choice",
            Kind::Parallel { .. } => "parallel",
            Kind::Map(_) => "map",
            Kind::Loop(_) => "loop",
            Kind::Check { .. } => "check",
            Kind::Commit { .. } => "commit",
            Kind::Ask(_) => "ask",
            Kind::Call { .. } => "flow",
        }
    }
}
