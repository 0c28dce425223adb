//! Bringing a stored stage's work into a new run.

use std::io::{self, Seek};

use lockgate_record::{
    CARRIED_FILE, ContentKeeper, NativeCall, PathState, RecordedStage, content_path, open_content,
    open_in,
};
use lockgate_sandbox::fs::Mounts;
use walkdir::WalkDir;

use crate::budget::Budget;
use crate::failure::{Failure, Outcome};
use crate::log::StageLog;

/// Makes the writes of `stage` again, in `mounts`.
pub(crate) fn restore(stage: &RecordedStage, mounts: &Mounts) -> Outcome<()> {
    // What was in a folder goes first, as a file may take the folder's place.
    let removed = stage.changes().rev().filter(|change| change.after.is_none());
    for change in removed.chain(stage.changes().filter(|change| change.after.is_some())) {
        let restored = match change.content() {
            Some(sha256) => {
                let content = open_content(&stage.run_folder, sha256)
                    .map_err(|error| Failure::fault(format!("{error:#}")))?;
                mounts.restore_file(&change.path, content, change.mode)
            }
            None if change.after == Some(PathState::Link) => mounts.put_back_link(&change.path),
            None if change.after.is_some() => mounts.restore_folder(&change.path),
            None => mounts.discard(&change.path),
        };
        restored.map_err(|error| {
            let name = stage.name();
            let entry = stage.root_entry();
            Failure::fault(format!(
                "What {name} did to {} cannot be done again: {error}. Resume the same run with --from {entry}.",
                change.path
            ))
        })?;
    }
    Ok(())
}

/// Brings all that the stage left into this run, which then never needs the stored run again.
pub(crate) fn copy_files(stage: &RecordedStage, log: &StageLog, budget: &Budget) -> Outcome<()> {
    let folder = log.at.stage_folder();
    let writer = &log.run.writer;
    let changed = stage.files().into_iter().flat_map(|files| &files.changed);
    for (path, sha256) in changed.filter_map(|change| Some((&change.path, change.content()?))) {
        if !ContentKeeper::has(writer, sha256) {
            let file = open_content(&stage.run_folder, sha256).map_err(io::Error::other)?;
            let size = file.metadata()?.len();
            let _room = budget.reserve_disk(size)?;
            let from_start = || (&file).rewind().map(|()| &file);
            log.run.contents.keep(writer, (path, sha256, size), from_start)?;
        }
    }
    let of_commands = stage.native_calls().flat_map(NativeCall::contents);
    let mut paths = Vec::from_iter(of_commands.map(content_path));
    for entry in WalkDir::new(stage.run_folder.join(&folder)).follow_root_links(false) {
        let entry = entry.map_err(io::Error::from)?;
        let path = entry
            .path()
            .strip_prefix(&stage.run_folder)
            .ok()
            .filter(|_| entry.file_type().is_file());
        paths.extend(path.map(|path| path.to_string_lossy().into_owned()));
    }
    for path in paths.iter().filter(|path| !writer.has(path)) {
        let file = open_in(&stage.run_folder, path)?;
        let _room = budget.reserve_disk(file.metadata()?.len())?;
        writer.keep(path, file)?;
    }
    let lines = stage.entries.iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n"));
    let lines = lines.collect::<io::Result<String>>()?;
    writer.keep(&format!("{folder}/{CARRIED_FILE}"), lines.as_bytes())?;
    Ok(())
}
