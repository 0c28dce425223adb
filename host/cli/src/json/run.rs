//! The answers of the commands that act on a run, and of `gate try`.

use std::collections::BTreeSet;

use lockgate_record::{Denial, Run, ViewChange};
use lockgate_runtime::ReplayDifference;
use lockgate_workspace::Unlanded;
use serde::Serialize;

use crate::describe;

/// These are few enough to leave a run's result within its size.
const MAX_UNLANDED_ROWS: usize = 50;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunDiff<'a> {
    pub run: &'a str,
    pub changes: &'a [ViewChange],
    pub needs_force: Vec<RiskyPath<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat: Option<&'a [FileStat]>,
    #[serde(flatten)]
    pub not_landed: Option<NotLanded>,
}

/// How many lines one file gains and loses.
#[derive(Default, Serialize)]
pub struct FileStat {
    pub path: String,
    pub added: u64,
    pub removed: u64,
    pub binary: bool,
}

#[derive(Serialize)]
pub struct RiskyPath<'a> {
    pub path: &'a str,
    pub kind: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunApplied<'a> {
    pub run: &'a str,
    pub applied: &'a [String],
    pub run_ending: &'a str,
    #[serde(flatten)]
    pub not_landed: Option<NotLanded>,
}

/// The copies whose work did not land.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NotLanded {
    not_landed: Vec<UnlandedRow>,
    not_landed_count: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UnlandedRow {
    branch: String,
    reason: Option<String>,
    changed_paths: usize,
    /// The command that prints the copy's patch.
    patch: String,
}

impl NotLanded {
    /// Returns `None` if there are no such copies.
    pub fn of(run: &Run, copies: &[Unlanded]) -> Option<Self> {
        let rows = copies.iter().take(MAX_UNLANDED_ROWS).map(|copy| UnlandedRow {
            branch: copy.path.clone(),
            reason: copy.refused.as_deref().map(describe::quote),
            changed_paths: copy.changes.len(),
            patch: describe::copy_command(run, copy),
        });
        (!copies.is_empty())
            .then(|| Self { not_landed: rows.collect(), not_landed_count: copies.len() })
    }
}

#[derive(Serialize)]
pub struct RunVerified<'a> {
    pub run: &'a str,
    pub files: usize,
    pub seal: &'a str,
}

#[derive(Serialize)]
pub struct RunExported<'a> {
    pub run: &'a str,
    pub folder: &'a str,
    pub files: usize,
}

#[derive(Serialize)]
pub struct ReportWritten<'a> {
    pub run: &'a str,
    pub path: &'a str,
    pub bytes: usize,
}

#[derive(Serialize)]
pub struct ReplayRow<'a> {
    pub run: &'a str,
    pub same: bool,
    pub difference: Option<&'a ReplayDifference>,
    pub error: Option<&'a str>,
}

#[derive(Serialize)]
pub struct GateTried<'a> {
    pub verdict: &'a str,
    pub text: &'a str,
    pub denials: &'a BTreeSet<Denial>,
}
