//! What a run left in its view of the workspace: keeping it, showing it and applying it.

mod apply;
mod checkpoint;
mod keep;
mod lock;
mod patch;
mod recover;
mod replace;
mod risk;
mod select;

pub use apply::ApplyError;
pub use checkpoint::{Checkpoint, CopyOrigin};
pub use keep::{Keeping, keep_all};
pub use risk::refuse_risky;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use lockgate_record::{
    Cause, HostPaths, Run, RunState, UnlandedCopy, Version, ViewChange, open_checked, open_content,
};
use lockgate_source::Environment;

use crate::git::{Checkout, is_git_name};
use recover::Recovery;

/// Why a copy that was still open did not land.
pub const CUT_SHORT: &str = "the run ended before its block did";

/// The changes of a run that is over, whether it ended or crashed.
pub struct Changes<'a> {
    /// The changes to the run's view, in path order.
    pub all: Vec<ViewChange>,
    /// The copies whose changes are not among those.
    pub unlanded: Vec<Unlanded>,
    /// The directory that the run had a view of.
    pub workspace: Option<PathBuf>,
    run: &'a Run,
    /// The directories of further runs, whose `files` may hold content that this run lacks.
    child_runs: Vec<PathBuf>,
}

/// A branch of a flow's `copies` block whose work did not land.
pub struct Unlanded {
    /// The branch's or the item's path, such as `work[2]`.
    pub path: String,
    /// Only the first copy that cannot land has a reason. Those after it are not tried.
    pub refused: Option<String>,
    /// The changes from the view as it was when the copy was made, in path order.
    pub changes: Vec<ViewChange>,
}

impl<'a> Changes<'a> {
    /// Reads the changes of `run`. A run can come from anywhere, so its paths are checked again.
    pub fn of(run: &'a Run) -> anyhow::Result<Self> {
        let workspace = HostPaths::of(&run.folder)?.and_then(|paths| paths.workspace);
        let mut changes = Self {
            all: run.summary.changes.clone(),
            unlanded: Vec::new(),
            workspace: workspace.map(Into::into),
            run,
            child_runs: Vec::new(),
        };
        changes.gather()?;
        changes.unlanded.retain(|copy| !copy.changes.is_empty());
        for list in changes.unlanded.iter().map(|copy| &copy.changes).chain([&changes.all]) {
            check_paths(list)?;
        }
        Ok(changes)
    }

    /// The changes that the view of `run` started with, on top of an earlier run.
    pub fn at_start(run: &'a Run) -> anyhow::Result<Self> {
        let start = run.summary.start.iter().flat_map(|start| start.on_top_of());
        let all: Vec<ViewChange> = start.flat_map(|start| start.changes.clone()).collect();
        check_paths(&all)?;
        Ok(Self { all, unlanded: Vec::new(), workspace: None, run, child_runs: Vec::new() })
    }

    /// Adds what the record's `changes` event does not give.
    fn gather(&mut self) -> anyhow::Result<()> {
        let run = self.run;
        let summary = &self.run.summary;
        // A full disk is a fault, and can keep a run from recording its changes at its end.
        let is_cut_short = self.all.is_empty()
            && summary.ending.as_ref().is_none_or(|ending| ending.cause == Cause::Fault);
        if !is_cut_short && summary.unlanded.iter().all(|copy| copy.changes.is_some()) {
            let recorded =
                summary.unlanded.iter().cloned().map(|UnlandedCopy { path, refused, changes }| {
                    Unlanded { path, refused, changes: changes.unwrap_or_default() }
                });
            self.unlanded = recorded.collect();
            return Ok(());
        }
        let recovery = Recovery::of(run)?;
        self.child_runs = recovery.folders();
        let has_crashed = run.state == RunState::Crashed;
        let mut saved = if has_crashed { checkpoint::read(&run.folder)? } else { None };
        let mut changes_of = |copy: Option<&str>| match &mut saved {
            Some(views) => Ok(views.remove(&copy.map(Into::into)).unwrap_or_default()),
            None => recovery.changes(copy),
        };
        if is_cut_short {
            self.all = changes_of(None)?;
        }
        for path in recovery.unlanded() {
            let recorded = summary.unlanded.iter().find(|copy| copy.path == *path);
            let refused = recorded.map_or(Some(CUT_SHORT.into()), |copy| copy.refused.clone());
            let changes = recorded.and_then(|copy| copy.changes.clone());
            let changes = changes.map_or_else(|| changes_of(Some(path)), Ok)?;
            self.unlanded.push(Unlanded { path: path.clone(), refused, changes });
        }
        Ok(())
    }

    /// Each of `changes` that some other program would act on, and what kind of file it is.
    pub fn risky<'b>(
        &self,
        changes: &'b [ViewChange],
        environment: &Environment,
    ) -> Vec<(&'b str, &'static str)> {
        let risks = risk::Risks::new(self.workspace.as_deref(), environment);
        let risk_of = |ViewChange { path, before, after }: &ViewChange| {
            let text = |version: &Option<Version>| match version {
                Some(Version::File { sha256, .. }) => {
                    io::read_to_string(self.content(path, sha256).ok()?).ok()
                }
                Some(Version::Link { .. }) => None,
                Some(Version::Folder) | None => Some(String::new()),
            };
            risks.of_change(path, || text(before).zip(text(after)))
        };
        let files = changes.iter().filter(|change| change.is_of_file());
        files.filter_map(|change| Some((change.path.as_str(), risk_of(change)?))).collect()
    }

    /// The version of the file at `path` that has this hash.
    pub fn content(&self, path: &str, sha256: &str) -> anyhow::Result<File> {
        open_content(&self.run.folder, sha256).or_else(|missing| {
            // A run that did not end has not gathered its files, nor copied all that it replaced.
            let saved =
                open_checked(&self.run.folder, &checkpoint::saved_path(sha256), sha256).ok();
            let of_child = || self.child_runs.iter().find_map(|it| open_content(it, sha256).ok());
            let workspace = self.workspace.as_ref().filter(|_| !self.child_runs.is_empty());
            let of_user = || open_checked(workspace?, path, sha256).ok();
            saved.or_else(of_child).or_else(of_user).ok_or(missing)
        })
    }
}

fn check_paths(changes: &[ViewChange]) -> anyhow::Result<()> {
    let is_name = |name: &str| !matches!(name, "" | "." | "..") && !is_git_name(name);
    for ViewChange { path, .. } in changes {
        ensure!(path.split('/').all(is_name), "its record names {path}, which no run can change");
    }
    ensure!(changes.is_sorted_by(|one, next| one.path < next.path), "its changes are out of order");
    Ok(())
}

/// Returns the path of `folder` from the top of its repository. It is empty if `folder` is the top,
/// or is in no repository that can be read.
fn path_in_repository(folder: &Path) -> PathBuf {
    let checkout = Checkout::around(folder).ok().flatten();
    checkout.and_then(|it| Some(folder.strip_prefix(it.top).ok()?.into())).unwrap_or_default()
}
