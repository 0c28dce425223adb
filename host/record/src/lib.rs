//! The run directory: writing its events and files as they happen, and reading them back.

mod cause;
mod change;
mod child;
mod event;
mod host;
mod lock;
mod read;
mod summary;
mod write;

pub use cause::{Cause, Ending};
pub use change::{Version, ViewChange, content_path};
pub use child::*;
pub use event::*;
pub use host::HostPaths;
pub use read::{FindError, Run, RunState, find_run, live_runs, open_kept, run_ids};
pub use summary::{StageSummary, Summary, Tokens};
pub use write::RunWriter;

/// The version on a record's first line.
pub const RECORD_VERSION: u32 = 1;
const RECORD_FILE: &str = "record.jsonl";

/// What is said of `--unsafe-exec`, wherever it is named.
pub const UNSAFE_EXEC_WARNING: &str = "It runs code that the agent wrote, with your own authority. The sandbox's promises do not cover it.";
