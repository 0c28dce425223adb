//! A run's changes as its stages' own events give them, for a run that has no other account of
//! them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::ensure;
use lockgate_record::{
    Event, PathState, RecordedStage, Run, RunHistory, Version, ViewChange, WORKSPACE,
};
use lockgate_sandbox::fs::NEW_FILE_MODE;

use super::Changes;

pub(super) struct Recovery {
    history: RunHistory,
    at_start: Vec<ViewChange>,
    /// Each copy that was opened, and whether it landed.
    copies: BTreeMap<String, bool>,
}

impl Recovery {
    pub fn of(run: &Run) -> anyhow::Result<Self> {
        let copies = run.entries.iter().filter_map(|entry| {
            let path = entry.at.as_ref()?.stage.clone();
            match entry.event {
                Event::CopyOpened => Some((path, false)),
                Event::CopyLanded { landed, .. } => Some((path, landed)),
                _ => None,
            }
        });
        let at_start = Changes::at_start(run)?.all;
        Ok(Self { history: RunHistory::of(run)?, at_start, copies: copies.collect() })
    }

    pub fn unlanded(&self) -> impl Iterator<Item = &String> {
        self.copies.iter().filter(|(_, landed)| !**landed).map(|(path, _)| path)
    }

    /// The directories of the run and of its children, which hold the files that stages left.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders: Vec<_> =
            self.history.stages.iter().map(|it| it.run_folder.clone()).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    /// The changes of one unlanded `copy`, or else of the run's view, in path order.
    pub fn changes(&self, copy: Option<&str>) -> anyhow::Result<Vec<ViewChange>> {
        let at_start = self.at_start.iter().filter(|_| copy.is_none());
        let mut changes: BTreeMap<&str, ViewChange> =
            at_start.map(|it| (&*it.path, it.clone())).collect();
        for stage in self.history.stages.iter().filter(|stage| !stage.is_called) {
            let around = self.copies_around(stage);
            if around.iter().rfind(|(_, landed)| !landed).map(|(path, _)| *path) != copy {
                continue;
            }
            for change in stage.changes() {
                let inside =
                    change.path.strip_prefix(WORKSPACE).and_then(|it| it.strip_prefix('/'));
                let Some(path) = inside else { continue };
                let before = version(&change.before);
                let after = version(&change.after);
                let first =
                    ViewChange { path: path.into(), before: before.clone(), after: before.clone() };
                let known = changes.entry(path).or_insert(first);
                ensure!(
                    known.after == before || around.is_empty(),
                    "two of its copies changed {path}, and their merge was not kept; resume it"
                );
                known.after = after;
            }
        }
        Ok(changes.into_values().filter(|change| change.before != change.after).collect())
    }

    /// Lists the copies that `stage` ran in, the outermost first, and whether each landed.
    fn copies_around<'a>(&self, stage: &'a RecordedStage) -> Vec<(&'a str, bool)> {
        let path = &stage.at.stage;
        let holders = path.match_indices('/').map(|(end, _)| &path[..end]);
        holders.filter_map(|holder| Some((holder, *self.copies.get(holder)?))).collect()
    }
}

/// A stage's event does not have the mode of a file that it changed in place.
fn version(state: &Option<PathState>) -> Option<Version> {
    Some(match state.as_ref()? {
        PathState::Folder => Version::Folder,
        // Its target is not recorded.
        PathState::Link => Version::Link { sha256: String::new() },
        PathState::File(sha256) => Version::File { sha256: sha256.clone(), mode: NEW_FILE_MODE },
    })
}
