//! What the flow's executor hands over for each leaf, and the trait that does that work.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use lockgate_flowfile::{Agent, Ask, Turn};
use lockgate_record::{Attempt, Event, ViewChange};
use lockgate_sandbox::fs::Overlay;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::conversation::Conversation;
use super::error::NodeResult;
use super::frame::Frame;
use super::reuse::PriorVisits;
use crate::failure::Outcome;
use crate::history::InputHashes;
use crate::user_prompt::UserPrompt;

/// Does all that a flow does to the world. A real run's is the sandbox, and a dry run's is a script.
pub(super) trait NodeExecutor: Sync {
    fn record(&self, path: &str, event: Event) -> Outcome<()>;

    /// Does a leaf's work. The value of an agent that gives a verdict is its call of `verdict`.
    fn work<'a>(&'a self, visit: LeafVisit<'a>, leaf: Leaf<'a>) -> BoxFuture<'a, NodeResult>;

    /// What a `flow` node gives without being executed, if a dry run's script says so.
    fn stand_in(&self, _path: &str, _address: &str) -> Option<NodeResult> {
        None
    }

    /// The visits of the runs that this one resumes or replays.
    fn prior(&self) -> Option<&PriorVisits> {
        None
    }

    /// How `view` differs from the repository's commit, as a patch.
    fn diff(&self, view: Option<Arc<Overlay>>) -> BoxFuture<'_, NodeResult<String>>;

    /// Brings the changes of `copy` into the view of `frame`. Returns the conflict, if there is one.
    fn land<'a>(
        &'a self,
        _copy: &'a Frame,
        _frame: &'a Frame,
    ) -> BoxFuture<'a, Outcome<Option<String>>> {
        Box::pin(async { Ok(None) })
    }

    /// Keeps the changes of a copy that does not land, and returns them.
    fn set_aside(&self, _copy: &Frame) -> Outcome<Vec<ViewChange>> {
        Ok(Vec::new())
    }
}

/// A node that does work of its own, with all that it reads filled in.
pub(super) enum Leaf<'a> {
    Agent(AgentTask<'a>),
    Check { script: &'a str, timeout: Duration },
    Ask { ask: &'a Ask, prompt: UserPrompt },
    Commit { message: String },
}

/// One visit to an `agent` node.
pub(super) struct AgentTask<'a> {
    pub agent: &'a Agent,
    pub turn: &'a Turn,
    pub text: String,
    /// The conversation that it continues; `None` unless the node has `memory`.
    pub conversation: Option<Arc<Conversation>>,
    /// The obligations that its verdict may close.
    pub closable: Vec<String>,
}

/// A leaf's place in the run.
pub(super) struct LeafVisit<'a> {
    pub frame: &'a Frame<'a>,
    pub path: &'a str,
    pub address: &'a str,
    /// Whether the node has `on-fail: continue`.
    pub continues: bool,
    pub shown: Shown,
}

/// What an agent or a person is shown, other than files and the flow's own text.
#[derive(Default)]
pub(super) struct Shown {
    /// Each value, after the address that it was read from.
    pub values: Vec<(String, Value)>,
    /// The paths of the earlier visits in its conversation, and of those that ruled on its ledger.
    pub visits: Vec<String>,
}

impl Shown {
    pub fn hashes(&self) -> InputHashes {
        let hash = |value: &Value| hex::encode(Sha256::digest(value.to_string()));
        self.values.iter().map(|(address, value)| (address.clone(), hash(value))).collect()
    }
}

/// The first attempt of the visit at `path`, which is its stage's name in the record.
pub(super) fn attempt_at(path: &str) -> Attempt {
    Attempt { stage: path.into(), repeat: None, retry: 1 }
}

/// A text as it is, and any other value as JSON.
pub(super) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), Into::into)
}
