//! The run directory: writing its events and files as they happen, and reading them back.
//!
//! [`RunWriter`] writes a run and [`Run`] reads one. [`Summary`] is the one fold over its events.
//! [`RunTree`], [`Outline`], [`RunHistory`] and [`ResumeChain`] are views over summaries.

mod checks;
mod content;
mod event;
mod excerpt;
mod files;
mod find;
mod history;
mod host;
mod image;
mod lineage;
mod lock;
mod outline;
mod plan;
mod prune;
mod read;
mod resume_chain;
mod seal;
mod search;
mod session;
mod summary;
mod sync;
#[cfg(test)]
mod tests;
mod tree;
mod verify;
mod write;

pub use checks::{CheckRun, CheckSource, CheckVerdict, ChecklistMark};
pub use content::{ContentKeeper, open_content};
pub use event::{
    Attempt, BranchEnd, CallInput, Cause, Change, CheckKind, Compaction, Denial, Ending, Entry,
    Event, EventTime, FanoutStart, FileAccess, Given, Grant, GrantKind, Hashed, HookKind, Kept,
    LoopEnd, ModelTurn, NativeCall, NativeEnding, NativeLimit, NativeWrite, NodeKind, OnTopOf,
    OptionValue, PathState, PlannedItem, Ran, Received, RequestFile, RunStart, SkillSource, Spend,
    StageOutput, StageStart, SubflowCall, TokenCounts, ToolDecision, UnlandedCopy, Version,
    ViewChange, VisitEnd, VisitError, VisitErrorKind, VisitStart, content_path,
};
pub use excerpt::{FEEDBACK_BYTES, REASON_BYTES, excerpt};
pub use files::{open_checked, open_in, open_kept, sha256_of};
pub use find::{FindError, find_run, live_runs, run_ids, time_of_id};
pub use history::{EVIDENCE, RecordedStage, RunHistory, key_of};
pub use host::HostPaths;
pub use image::ImageKind;
pub use lineage::{ChildLink, ChildRun, stage_name};
pub use outline::{Outline, OutlineRow, RowFailure, RowKind, RowState};
pub use plan::{Plan, PlanLine, PlanNode, PlanShape, WorstCase};
pub use prune::{Pruner, Spared};
pub use read::{Run, RunState};
pub use resume_chain::{Cost, ResumeChain};
pub use seal::{GIT_FILES, SEAL_FILE, Seal, export, seal_of, seal_text};
pub use search::{LineLocation, LineOwner, SearchHit, SearchResults, search};
pub use session::{
    ForeignJson, MaybeForeign, PartContent, SessionLine, SessionMessage, SessionPart, ViewedLine,
    read_session, read_session_page, tool_arguments,
};
pub use summary::{
    Activity, CopyOutcome, FlowVisit, StageSummary, Summary, VisitFailure, VisitSummary, Visits,
};
pub use tree::RunTree;
pub use verify::{Verification, hashes_in};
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
