//! The parts of the events about branches and child runs.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Cause, Ending, Kept};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BranchEnd {
    pub branch: String,
    pub started: bool,
    #[serde(flatten)]
    pub ending: Option<Ending>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SubflowCall {
    pub call: u32,
    pub flow: String,
    pub input: Option<CallInput>,
    /// The child's exit code. It and the cause are absent if no child came to an ending of its own.
    pub exit: Option<u8>,
    pub cause: Option<Cause>,
    pub reason: Option<String>,
    /// The child's run directory, relative to this run's.
    pub child: Option<String>,
    pub depth: u64,
    pub started: bool,
    /// This is `fanout` when no agent made the call.
    pub via: Option<String>,
    pub item: Option<String>,
    pub output: Option<Kept>,
}

/// A call's input: inline `text`, or the `path` of the child's copy of a file.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallInput {
    pub text: Option<String>,
    pub path: Option<String>,
    pub sha256: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FanoutStart {
    pub received: Kept,
    pub items: String,
    pub subflow: String,
    pub width: u64,
    pub max_items: u64,
    pub manifest_bytes: u64,
    pub manifest_sha256: String,
    /// The items, in the order of their ids.
    pub plan: Vec<PlannedItem>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedItem {
    pub item: String,
    pub call: u32,
    pub request_bytes: u64,
    pub request_sha256: String,
}
