//! Starting a run's view as an earlier run left its own.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lockgate_record::{
    HostPaths, OnTopOf, Run, RunWriter, Version, ViewChange, WORKSPACE, content_path, sha256_of,
};
use lockgate_sandbox::fs::{Access, Mount, Mounts, NEW_FILE_MODE, Overlay, PathContent};
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::{Changes, real};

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
    pub fn after(folder: &Path, workspace: Option<&Path>) -> Result<Self, StartError> {
        let holder = Run::read(folder);
        if !holder.state.is_over() {
            return Err(StartError::Unfit(format!("The run {} is {}.", holder.id, holder.state)));
        } else if start_of(&holder)?.1.workspace && workspace.is_none() {
            let sentence = "That run had a view of a directory. Give it again, with --in.";
            return Err(Diagnostic::new(Code::PathMissing, FLAG, sentence).into());
        }
        let earlier = HostPaths::of(folder)?.and_then(|paths| paths.workspace).map(PathBuf::from);
        let is_nested = |(one, other): (PathBuf, PathBuf)| {
            one != other && (one.starts_with(&other) || other.starts_with(&one))
        };
        if earlier.zip(workspace.map(real)).is_some_and(is_nested) {
            let sentence =
                "That run's paths start at another level of this directory. Give the same --in.";
            return Err(Diagnostic::new(Code::RequestInvalid, FLAG, sentence).into());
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
    pub fn fit_to(
        &mut self,
        view: &Arc<Overlay>,
        workspace: Option<&Path>,
    ) -> Result<(), Vec<Diagnostic>> {
        let mounts = mounts_of(view);
        let mut diagnostics = Vec::new();
        self.recorded.changes.retain(|ViewChange { path, before, after }| {
            let now = workspace.and_then(|top| on_disk(&top.join(path)));
            let is_to_do = has_content(&now, before);
            let is_hidden = || {
                now.is_some()
                    && mounts.content_at(&format!("{WORKSPACE}/{path}")) == PathContent::Nothing
            };
            let fault = match is_to_do {
                true => is_hidden().then_some(
                    "The earlier run changed it, and it is hidden now. Give the same --reveal.",
                ),
                false => (!has_content(&now, after)).then_some(
                    "It has changed since the earlier run read it. Undo that, or start afresh.",
                ),
            };
            diagnostics.extend(fault.map(|it| Diagnostic::new(Code::RequestInvalid, path, it)));
            is_to_do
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

/// What is at `path`, with no mode. What cannot be read is like no version.
fn on_disk(path: &Path) -> Option<Version> {
    let found = path.symlink_metadata().ok()?;
    Some(match path.read_link() {
        Ok(target) => Version::Link {
            sha256: sha256_of(target.as_os_str().as_encoded_bytes()).unwrap_or_default(),
        },
        _ if found.is_dir() => Version::Folder,
        _ => {
            let hash = found.is_file().then(|| File::open(path).and_then(sha256_of).ok());
            Version::File { sha256: hash.flatten().unwrap_or_default(), mode: 0 }
        }
    })
}

fn has_content(now: &Option<Version>, version: &Option<Version>) -> bool {
    match (now, version) {
        (Some(Version::File { sha256, .. }), Some(Version::File { sha256: other, .. })) => {
            sha256 == other
        }
        _ => now == version,
    }
}

fn damaged(error: anyhow::Error) -> StartError {
    StartError::Damaged(format!("{error:#}"))
}
