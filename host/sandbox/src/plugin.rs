//! The types of `wit/`, and what a caller supplies to answer a plugin.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};

pub use crate::bindings::exports::lockgate::agent::model::{
    Content, Effort, Failure, FailureKind, Finish, Message, Part, Reply, Request, ToolCall,
    ToolChoice, ToolResult, Usage,
};
pub use crate::bindings::exports::lockgate::agent::tools::ToolOutput;
pub use crate::bindings::exports::lockgate::plugin::judgement::Verdict;
pub use crate::bindings::lockgate::agent::decisions::{
    ItemState, SubflowAnswer, SubflowCall, SubflowFailure, SubflowInput,
};
pub use crate::bindings::lockgate::agent::notes::Substitute;
pub use crate::bindings::lockgate::agent::types::{Block, Image, ToolSpec};

impl Failure {
    /// A failure that asks for no wait, and has used no tokens.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), after_ms: None, usage: None, cost: None }
    }
}

impl Block {
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn image(&self) -> Option<&Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { content: vec![Block::Text(text)], failed: false }
    }
}

/// What a control guest asks of the host.
#[derive(strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Decision {
    Mark { item: u32, state: ItemState, evidence: String, reason: Option<String> },
    Refuse { reason: String },
    Fault { reason: String },
    CleanTemp,
    Continue { again: bool, reason: String },
    Select { name: String, reason: String },
    Subflow(Vec<SubflowCall>),
    Submit { arguments: String },
    Verdict { approved: bool, remarks: Option<String>, resolved: Vec<String>, raised: Vec<String> },
    Subagent { agent: String, task: String },
}

/// What the host says to a decision that it accepts.
pub enum Accepted {
    Done,
    Subflows(Vec<SubflowAnswer>),
    /// The subagent's answer.
    Answer(String),
}

/// The host's answer to a decision. An error is text for the model.
pub type Ruling = Result<Accepted, String>;

impl Decision {
    /// The name of the control tool of each kind of decision.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// The name of its function in the `decisions` interface.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}

/// The decisions that are granted, each with its parameters.
pub type Offer = Vec<(&'static str, Option<String>)>;

/// Checks and carries out a control guest's decisions.
pub trait Decider: Send {
    /// The names of the decisions that are on offer. They are the same for a whole conversation, as
    /// models require, so [`Self::decide`] refuses one that is not open yet or any more.
    fn granted(&self) -> Vec<&'static str>;

    /// The JSON Schema of a decision's arguments, where the workflow shapes them.
    fn parameters(&self, _decision: &str) -> Option<String> {
        None
    }

    fn offer(&self) -> Offer {
        self.granted().into_iter().map(|name| (name, self.parameters(name))).collect()
    }

    /// Carries out one decision. The guest's time limit does not run meanwhile.
    fn decide(&mut self, decision: Decision) -> impl Future<Output = Ruling> + Send;
}

/// The decider of a guest that has nothing to decide.
pub struct NoDecisions;

impl Decider for NoDecisions {
    fn granted(&self) -> Vec<&'static str> {
        Vec::new()
    }

    async fn decide(&mut self, _: Decision) -> Ruling {
        Err("No decision can be made now.".into())
    }
}

/// Hears what a provider says during a turn, apart from its reply.
pub trait TurnListener: Send + Sync {
    /// A piece of the reply has arrived.
    fn streamed(&self, _text: &str) {}

    /// The provider wants `note` back in later requests, since the model refused some settings.
    fn remember(&self, _note: String, _substitutes: Vec<Substitute>) {}
}

/// The listener of a turn that nobody follows.
impl TurnListener for () {}

pub(crate) type PendingDecision = (Decision, oneshot::Sender<Ruling>);

/// The state behind the imports of the `tool`, `control` and `provider` worlds.
#[derive(Default)]
pub(crate) struct Imports {
    pub granted: Offer,
    pub questions: Option<mpsc::Sender<PendingDecision>>,
    pub listener: Option<Arc<dyn TurnListener>>,
    /// The time that a tool's call may take, within that of its `Call`. Other guests have none.
    pub time_limit: watch::Sender<Option<Duration>>,
}
