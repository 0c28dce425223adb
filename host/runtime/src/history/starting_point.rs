//! Starting a run's view as an earlier run left its own.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use lockgate_record::{OnTopOf, Run, RunWriter, Version, ViewChange, WORKSPACE, content_path};
use lockgate_sandbox::fs::{Access, Mount, Mounts, NEW_FILE_MODE, Overlay, PathContent};
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::Changes;

use super::stored::start_of;
use crate::error::StartError;

const FLAG: &str = "--on-top-of";

/// The changes that a view has before any stage runs.
pub(crate) struct StartingPoint {
    pub recorded: OnTopOf,
    /// The run that has their content.
    holder: Run,
    /// Whether they are what `holder` left, or else what it started with.
    is_ending: bool,
}

impl StartingPoint {
    /// Where the run in `folder` ended, however that was.
    pub fn after(folder: &Path, has_workspace: bool) -> Result<Self, StartError> {
        let holder = Run::read(folder);
        if !holder.state.is_over() {
            return Err(StartError::Unfit(format!("The run {} is {}.", holder.id, holder.state)));
        } else if start_of(&holder)?.1.workspace && !has_workspace {
            let sentence = "That run had a view of a directory. Give it again, with --in.";
            return Err(Diagnostic::new(Code::PathMissing, FLAG, sentence).into());
        }
        let changes = Changes::of(&holder).map_err(damaged)?.all;
        Ok(Self { recorded: OnTopOf { run: holder.id.clone(), changes }, holder, is_ending: true })
    }

    /// Where `stored` started, if that was on top of another run.
    pub fn of_stored(stored: &Run) -> Result<Option<Self>, StartError> {
        let Some(recorded) = start_of(stored)?.1.on_top_of.clone() else { return Ok(None) };
        Changes::at_start(stored).map_err(damaged)?;
        Ok(Some(Self { recorded, holder: Run::read_alone(&stored.folder), is_ending: false }))
    }

    /// Leaves out the changes that the directory under `view` has already. A file that is neither as
    /// the earlier run found it nor as it left it is refused, since the user's edit would be lost.
    pub fn fit_to(&mut self, view: &Arc<Overlay>) -> Result<(), Vec<Diagnostic>> {
        let mounts = mounts_of(view);
        let mut diagnostics = Vec::new();
        self.recorded.changes.retain(|ViewChange { path, before, after }| {
            let now = mounts.content_at(&format!("{WORKSPACE}/{path}"));
            if now != content_of(before) && now != content_of(after) {
                let sentence = "It has changed since the earlier run read it, or is hidden now. Undo that, \
                    give the same --reveal, or apply that run and start afresh.";
                diagnostics.push(Diagnostic::new(Code::RequestInvalid, path, sentence));
            }
            now == content_of(before)
        });
        if diagnostics.is_empty() { Ok(()) } else { Err(diagnostics) }
    }

    fn source(&self) -> anyhow::Result<Changes<'_>> {
        if self.is_ending { Changes::of(&self.holder) } else { Changes::at_start(&self.holder) }
    }

    /// Makes the changes in `view`.
    pub fn put_into(&self, view: &Arc<Overlay>) -> anyhow::Result<()> {
        let source = self.source()?;
        let mounts = mounts_of(view);
        let changes = self.recorded.changes.iter();
        // What was in a folder goes first, as a file may take the folder's place.
        let removed = changes.clone().rev().filter(|change| change.after.is_none());
        for ViewChange { path, before, after } in
            removed.chain(changes.filter(|it| it.after.is_some()))
        {
            let at = format!("{WORKSPACE}/{path}");
            let made = match (before, after) {
                (_, Some(Version::File { sha256, mode })) => {
                    let was = if let Some(Version::File { mode, .. }) = before {
                        *mode
                    } else {
                        NEW_FILE_MODE
                    };
                    mounts.restore_file(
                        &at,
                        source.content(path, sha256)?,
                        (*mode != was).then_some(*mode),
                    )
                }
                (_, Some(Version::Folder)) => mounts.restore_folder(&at),
                (_, Some(Version::Link { .. })) => mounts.put_back_link(&at),
                // A folder stays for what the user has put there since.
                (Some(Version::Folder), None) => mounts.discard(&at).or(Ok(())),
                (_, None) => mounts.discard(&at),
            };
            made.with_context(|| format!("the earlier run's change to {path} cannot be made"))?;
        }
        Ok(())
    }

    /// Copies the content into the new run, which then never needs the earlier one again.
    pub fn keep_in(&self, writer: &RunWriter) -> anyhow::Result<()> {
        let source = self.source()?;
        for (path, sha256) in self.recorded.contents() {
            if !writer.has(&content_path(sha256)) {
                writer.keep(&content_path(sha256), source.content(path, sha256)?)?;
            }
        }
        Ok(())
    }
}

fn mounts_of(view: &Arc<Overlay>) -> Mounts {
    Mounts { table: vec![Mount::new(WORKSPACE, view, Access::Write)], journal: Arc::default() }
}

fn content_of(version: &Option<Version>) -> PathContent {
    match version {
        None => PathContent::Nothing,
        Some(Version::Folder) => PathContent::Folder,
        Some(Version::Link { .. }) => PathContent::Link,
        Some(Version::File { sha256, .. }) => PathContent::File { sha256: sha256.clone() },
    }
}

fn damaged(error: anyhow::Error) -> StartError {
    StartError::Damaged(format!("{error:#}"))
}
