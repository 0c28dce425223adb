//! Why a node of a flow failed.

use lockgate_flowfile::ErrorKind;
use lockgate_record::{Cause, VisitError, VisitErrorKind};
use serde_json::{Value, json};

use crate::failure::{Failure, StepError};

/// A node's value, its error, or the failure that ends the whole run.
pub(super) type NodeResult<T = Value> = Result<T, StepError<NodeError>>;

/// A flow can read this error and go on, unlike a [`Failure`].
#[derive(Clone)]
pub(super) struct NodeError {
    /// The kind and the message are those of the visit that the error started at.
    pub kind: ErrorKind,
    pub message: String,
    /// The path of that visit, which is set once the error leaves it.
    path: Option<String>,
    /// Whether the error has left a block or a call, which fails with the kind `child` for it.
    has_left_block: bool,
}

impl From<NodeError> for StepError<NodeError> {
    fn from(error: NodeError) -> Self {
        Self::Recoverable(error)
    }
}

impl NodeError {
    pub fn new(kind: ErrorKind, message: impl std::fmt::Display) -> Self {
        Self { kind, message: format!("{message:#}"), path: None, has_left_block: false }
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "Another branch failed first.")
    }

    /// Says that the error started at `path`, unless it is known to come from further in.
    pub fn at(self, path: &str) -> Self {
        Self { path: self.path.or_else(|| Some(path.into())), ..self }
    }

    pub fn path(&self) -> &str {
        self.path.as_deref().unwrap_or_default()
    }

    /// Makes this the error of the block around its node.
    pub fn in_block(self) -> Self {
        Self { has_left_block: !self.is_cut(), ..self }
    }

    /// Whether a person or another branch ended the work, rather than a failure of its own.
    pub fn is_cut(&self) -> bool {
        matches!(self.kind, ErrorKind::Stopped | ErrorKind::Cancelled)
    }

    /// Whether another attempt could end otherwise.
    pub fn is_retried(&self) -> bool {
        use ErrorKind::{NoTool, Provider, Schema, Timeout};
        matches!(self.kind, Provider | Timeout | Schema | NoTool)
    }

    /// The error as the record has it, at the node that it has come to.
    pub fn recorded(&self) -> VisitError {
        if self.has_left_block {
            let message = format!("{}: {}: {}", self.path(), self.kind, self.message);
            return VisitError { kind: VisitErrorKind::Child, message };
        }
        VisitError { kind: self.kind.to_string().as_str().into(), message: self.message.clone() }
    }

    /// The error as a later node reads it.
    pub fn value(&self) -> Value {
        json!({ "ok": false, "error": self.recorded() })
    }

    /// The ending of a stage or a run that failed with this error.
    pub fn failure(&self) -> Failure {
        let cause = match self.kind {
            ErrorKind::Timeout => return Failure::new(Cause::Timeout, &self.message),
            ErrorKind::Provider | ErrorKind::Unavailable => Cause::Fault,
            ErrorKind::Schema | ErrorKind::NoTool => Cause::Exhausted,
            ErrorKind::Stopped | ErrorKind::Cancelled => Cause::Refused,
            ErrorKind::Nobody => Cause::Blocked,
            _ => Cause::Rejected,
        };
        Failure::new(cause, format!("{}: {}", self.kind, self.message))
    }
}

/// The result of a node that fails with a new error.
pub(super) fn failed<T>(kind: ErrorKind, message: impl std::fmt::Display) -> NodeResult<T> {
    Err(NodeError::new(kind, message).into())
}
