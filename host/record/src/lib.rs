//! The run directory: writing its events and files as they happen, and reading them back.

mod access;
mod cause;
mod change;
mod child;
mod event;
mod excerpt;
mod history;
mod host;
mod lineage;
mod lock;
mod measure;
mod plan;
mod prune;
mod read;
mod seal;
mod session;
mod summary;
mod verify;
mod visit;
mod write;

pub use access::{Change, Denial, FileAccess, Grant, GrantKind, Hashed, PathState};
pub use cause::{Cause, Ending};
pub use change::{UnlandedCopy, Version, ViewChange, content_path};
pub use child::{BranchEnd, CallInput, FanoutStart, PlannedItem, SubflowCall};
pub use event::{
    Attempt, Entry, Event, EventTime, Given, Kept, ModelTurn, OptionValue, Ran, Received,
    RequestFile, RunStart, SkillSource, StageOutput, StageStart, TokenCounts, ToolDecision,
};
pub use excerpt::{FEEDBACK_BYTES, REASON_BYTES, excerpt};
pub use history::{EVIDENCE, RecordedStage, RunHistory, key_of};
pub use host::HostPaths;
pub use lineage::{ChildLink, stage_name};
pub use measure::{Usage, VisitSummary, Visits};
pub use plan::{Plan, PlanLine, PlanNode, PlanShape, WorstCase};
pub use prune::{Pruner, Spared};
pub use read::{
    FindError, Run, RunState, find_run, live_runs, open_checked, open_content, open_in, open_kept,
    run_ids, time_of_id,
};
pub use seal::{GIT_FILES, SEAL_FILE, Seal, export, seal_of, seal_text, sha256_of};
pub use session::{PartContent, SessionLine, SessionMessage, SessionPart, read_session};
pub use summary::{ChildRun, StageSummary, Summary, Tokens};
pub use verify::{Verification, hashes_in};
pub use visit::{VisitEnd, VisitError, VisitStart};
pub use write::RunWriter;

/// The version on a record's first line.
pub const RECORD_VERSION: u32 = 1;
pub const RECORD_FILE: &str = "record.jsonl";
/// The shape of the work, as the run's views draw it.
pub const PLAN_FILE: &str = "plan.json";
/// In a carried stage's folder: its events, from the run that did the work.
pub const CARRIED_FILE: &str = "carried.jsonl";
/// In a stage's folder: its conversation.
pub const SESSION_FILE: &str = "session.jsonl";
/// Where guests' files are while the run goes.
pub const SCRATCH_FOLDER: &str = "scratch";
/// The changes to the view so far, one on each line, for a run that is killed before it records them.
pub const CHECKPOINT_FILE: &str = "scratch/changes.jsonl";

/// What is said of `--unsafe-exec`, wherever it is named.
pub const UNSAFE_EXEC_WARNING: &str = "It runs code that the agent wrote, with your own authority. The sandbox's promises do not cover it.";
/// The guest path of the view, which is how the record names the files in it.
pub const WORKSPACE: &str = "/workspace";
