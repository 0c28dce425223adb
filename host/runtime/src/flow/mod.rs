//! Running a flow file. The walker in `walk` is the same for a real run and a dry one; what
//! differs is the `NodeExecutor` that does the work of its agents, checks, asks and commits.

mod asking;
mod blocks;
pub(crate) mod check_programs;
mod controls;
mod conversation;
mod copies;
mod dry_run;
mod executor;
mod frame;
mod job;
mod leaves;
mod ledger;
mod plan;
mod plan_notes;
mod reuse;
mod sandboxed;
mod subagent;
mod turn;

pub use dry_run::{DryRun, dry_run};
pub(crate) use job::FlowJob;
pub use plan::flow_plan;
pub use plan_notes::short_time;
pub(crate) use reuse::PriorVisits;
pub(crate) use sandboxed::run;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use lockgate_flowfile::{Agent, Ask, ErrorKind, Turn};
use lockgate_record::{Attempt, Cause, Event, ViewChange, VisitEnd, VisitError};
use lockgate_sandbox::fs::Overlay;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::failure::{Failure, Outcome};
use crate::history::InputHashes;
use crate::user_prompt::UserPrompt;
use conversation::Conversation;
use frame::Frame;

/// In a run's directory.
pub(crate) const SOURCES_FOLDER: &str = "sources";

/// Why a node failed. A flow can read this and go on, unlike a [`Failure`], which ends the run.
#[derive(Clone)]
struct NodeError {
    kind: ErrorKind,
    message: String,
}

/// How a piece of work ended, unless the run did.
type Worked<T = Value> = Outcome<Result<T, NodeError>>;

enum Leaf<'a> {
    Agent(AgentTask<'a>),
    Check { script: &'a str, timeout: Duration },
    Ask { ask: &'a Ask, card: UserPrompt },
    Commit { message: String },
}

/// One visit to an `agent` node.
struct AgentTask<'a> {
    agent: &'a Agent,
    turn: &'a Turn,
    text: String,
    /// Under `memory`.
    conversation: Option<Arc<Conversation>>,
    /// The obligations that its verdict may close.
    closable: Vec<String>,
}

/// A leaf's place in the run.
struct LeafVisit<'a> {
    frame: &'a Frame<'a>,
    path: &'a str,
    address: &'a str,
    /// `on-fail: continue`.
    continues: bool,
    shown: Shown,
}

/// What an agent or a person is shown, other than files and the flow's own text.
#[derive(Default)]
struct Shown {
    /// By address.
    values: Vec<(String, Value)>,
    /// The paths of the earlier visits in its conversation, and of those that ruled on its ledger.
    visits: Vec<String>,
}

impl Shown {
    fn hashes(&self) -> InputHashes {
        let hash = |value: &Value| hex::encode(Sha256::digest(value.to_string()));
        self.values.iter().map(|(address, value)| (address.clone(), hash(value))).collect()
    }
}

trait NodeExecutor: Sync {
    fn record(&self, path: &str, event: Event) -> Outcome<()>;

    /// A verdict's value is its call.
    fn work<'a>(&'a self, visit: LeafVisit<'a>, work: Leaf<'a>) -> BoxFuture<'a, Worked>;

    /// What a `flow` node gives without being walked.
    fn stand_in(&self, _path: &str, _address: &str) -> Option<Result<Value, NodeError>> {
        None
    }

    /// The runs that this one resumes or replays.
    fn earlier(&self) -> Option<&PriorVisits> {
        None
    }

    fn diff(&self, view: Option<Arc<Overlay>>) -> BoxFuture<'_, Worked<String>>;

    /// Brings the changes of `copy` into the view of `frame`. Returns the conflict, if there is one.
    fn land<'a>(
        &'a self,
        _copy: &'a Frame,
        _site: &'a Frame,
    ) -> BoxFuture<'a, Outcome<Option<String>>> {
        Box::pin(async { Ok(None) })
    }

    /// Keeps the changes of a copy that does not land, and returns them.
    fn set_aside(&self, _copy: &Frame) -> Outcome<Vec<ViewChange>> {
        Ok(Vec::new())
    }
}

impl NodeError {
    fn new(kind: ErrorKind, message: impl std::fmt::Display) -> Self {
        Self { kind, message: format!("{message:#}") }
    }

    fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "Another branch failed first.")
    }

    fn recorded(&self) -> VisitError {
        VisitError { kind: self.kind.to_string(), message: self.message.clone() }
    }

    fn visit_end(&self) -> Event {
        Event::VisitEnd(VisitEnd { error: Some(self.recorded()), ..VisitEnd::default() })
    }

    /// The ending of a stage or a run that failed so.
    fn failure(&self) -> Failure {
        let cause = match self.kind {
            ErrorKind::Provider | ErrorKind::Unavailable => Cause::Fault,
            ErrorKind::Timeout => Cause::Timeout,
            ErrorKind::Schema | ErrorKind::NoTool => Cause::Exhausted,
            ErrorKind::Stopped | ErrorKind::Cancelled => Cause::Refused,
            ErrorKind::Nobody => Cause::Blocked,
            _ => Cause::Rejected,
        };
        match cause {
            Cause::Timeout => Failure::new(cause, &self.message),
            _ => Failure::new(cause, format!("{}: {}", self.kind, self.message)),
        }
    }
}

/// A visit's path is its stage's name.
fn attempt_at(path: &str) -> Attempt {
    Attempt { stage: path.into(), repeat: None, retry: 1 }
}

/// Whether another attempt could end otherwise.
fn is_retried(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::Provider | ErrorKind::Timeout | ErrorKind::Schema | ErrorKind::NoTool)
}

/// A text as it is, and any other value as JSON.
fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), Into::into)
}
