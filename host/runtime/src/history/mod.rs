//! Earlier runs, as a resume or a replay draws on them.
//!
//! `reuse` has the one rule for whether finished work stands. `resumed` applies that rule to an
//! assembly's run, and `flow::reuse` applies it to a flow file's.

mod replay_log;
mod restore;
mod resumed;
mod reuse;
mod starting_point;
mod stored;

pub(crate) use replay_log::{RecordedStep, ReplayLog};
pub(crate) use restore::{copy_files, restore};
pub(crate) use resumed::{ResumedRun, ReuseDecision};
pub(crate) use reuse::{InputHashes, changed_in_base, holds, invalidation};
pub(crate) use starting_point::StartingPoint;
pub(crate) use stored::{
    damage_in, damage_to, edition_of, history_of, repeat_invocation, request_of, start_of, verified,
};

use std::sync::Arc;

use lockgate_record::RunHistory;

/// The stored run that a new one draws on.
pub(crate) enum PriorRun {
    Resumed(Box<ResumedRun>),
    Replayed(Arc<RunHistory>),
}
