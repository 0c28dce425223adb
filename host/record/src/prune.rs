//! Deleting runs. Whatever is in doubt stays.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use serde::Serialize;

use crate::files::sha256_of;
use crate::lock::Lock;
use crate::{
    CHECKPOINT_FILE, Event, HostPaths, RECORD_FILE, Run, RunState, Version, ViewChange, time_of_id,
};

/// A run is renamed to this and its id before it is emptied.
const LEAVING: &str = ".pruned-";
/// A lock file this young is kept, because a new run makes and locks it before it makes its folder.
const BIRTH: Duration = Duration::from_secs(60);

/// Why a run is not to be removed.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Spared {
    Live,
    /// It changed its view of a workspace, and the workspace is not seen to have the changes.
    Unapplied,
}

impl Spared {
    pub fn of(run: &Run) -> Option<Self> {
        // A run that ended after it was read may have changes that `run` does not show.
        if run.state == RunState::Running || !Lock::is_free(&run.folder) {
            return Some(Self::Live);
        }
        may_hold_changes(run).then_some(Self::Unapplied)
    }
}

fn may_hold_changes(run: &Run) -> bool {
    let workspace = match HostPaths::of(&run.folder) {
        Ok(Some(HostPaths { workspace: None, .. })) => return false,
        Ok(Some(paths)) => paths.workspace,
        Ok(None) | Err(_) => None,
    };
    match run.state {
        _ if !run.summary.unlanded.is_empty() => true,
        RunState::Crashed if run.folder.join(CHECKPOINT_FILE).exists() => true,
        RunState::Ended => {
            let open = |path| Dir::open_ambient_dir(path, cap_std::ambient_authority()).ok();
            let workspace = workspace.and_then(open);
            let mut files = run.summary.changes.iter().filter(|change| change.is_of_file());
            !files.all(|change| workspace.as_ref().is_some_and(|top| is_applied(change, top)))
        }
        // Its changes were never gathered, but what its stages kept is still in it.
        RunState::Crashed => run.entries.iter().any(|entry| match &entry.event {
            Event::Files(files) => {
                files.changed.iter().any(|change| !change.path.starts_with("/input/"))
            }
            Event::Changes { .. } | Event::StageCarried { .. } | Event::ChildStart { .. } => true,
            _ => false,
        }),
        RunState::Incomplete => false,
        // It may have been read as it was being born.
        RunState::NoRecord => run.folder.join(RECORD_FILE).exists(),
        _ => true,
    }
}

fn is_applied(ViewChange { path, after, .. }: &ViewChange, workspace: &Dir) -> bool {
    match (after, workspace.symlink_metadata(path)) {
        (None, Err(error)) => {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
        }
        (Some(Version::Folder), Ok(found)) => found.is_dir(),
        (Some(Version::File { sha256, .. }), Ok(found)) if found.is_file() => {
            workspace.open(path).and_then(sha256_of).is_ok_and(|now| now == *sha256)
        }
        _ => false,
    }
}

/// The right to delete from one folder of runs, which one process has at a time.
pub struct Pruner {
    runs: PathBuf,
    locked_folder: File,
}

impl Pruner {
    pub fn new(runs: &Path) -> io::Result<Self> {
        let locked_folder = File::open(runs)?;
        locked_folder.lock()?;
        Ok(Self { runs: runs.into(), locked_folder })
    }

    /// Removes a run. It leaves the listing in one step, so it is never seen half there.
    pub fn remove(&self, id: &str) -> io::Result<()> {
        let leaving = self.runs.join(format!("{LEAVING}{id}"));
        fs::rename(self.runs.join(id), &leaving)?;
        self.locked_folder.sync_all()?;
        remove_file(&self.runs.join(id).with_extension("lock"))?;
        empty(&leaving)
    }

    /// Clears lock files that no process holds, and what an earlier prune did not finish.
    pub fn sweep(&self) -> io::Result<()> {
        let mut swept = Ok(());
        for entry in fs::read_dir(&self.runs)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_id = |id: &&str| time_of_id(id).is_some();
            if name.strip_prefix(LEAVING).filter(is_id).is_some() {
                swept = swept.and(empty(&entry.path()));
            } else if let Some(id) = name.strip_suffix(".lock").filter(is_id) {
                let run = self.runs.join(id);
                let age =
                    entry.metadata().ok().and_then(|lock| lock.modified().ok()?.elapsed().ok());
                if (run.exists() || age.is_some_and(|age| age > BIRTH)) && Lock::is_free(&run) {
                    swept = swept.and(remove_file(&entry.path()));
                }
            }
        }
        swept
    }
}

/// Deletes a run's folder. The record goes first, so that what is left does not read as a run by its
/// path either.
fn empty(folder: &Path) -> io::Result<()> {
    let remove = || {
        if fs::symlink_metadata(folder)?.is_dir() && !folder.join(RECORD_FILE).is_dir() {
            remove_file(&folder.join(RECORD_FILE))?;
        }
        // This removes a link, and never what it leads to.
        fs::remove_dir_all(folder)
    };
    remove().map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))
}

fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}
