//! What a helper process is asked, and what it answers. Each is a line of JSON.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

pub(super) const HELPER_FLAG: &str = "--lockgate-helper";
pub(super) const COMPILER_FLAG: &str = "--lockgate-compiler";
pub(super) const LAUNCHER_FLAG: &str = "--lockgate-launcher";

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub task: Task,
    pub seconds: u64,
    /// The size of the task's input, which follows the line.
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Compile { cache: OsString },
    VetSchema { schema: String },
    Validate { schema: String },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Done,
    /// The helper has this against its input.
    Rejected(String),
    HostFailed(String),
}
