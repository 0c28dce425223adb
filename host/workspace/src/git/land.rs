//! Merging a branch's copy back into the view that it was forked from.

use std::io;
use std::sync::Arc;

use git2::MergeFileInput;
use lockgate_sandbox::fs::{File, FsError, FsNode, Overlay};

use super::patch::MAX_TEXT_BYTES;

const FILE_AND_FOLDER: &str = "is a file on one side and a folder on the other";

/// Why a copy did not land. The view is as it was.
#[derive(Debug)]
pub enum LandError {
    /// The two sides cannot be merged. The text names the path and says why.
    Conflict(String),
    Failed(FsError),
}

impl<E: Into<FsError>> From<E> for LandError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

fn conflict<T>(path: &str, what: &str) -> Result<T, LandError> {
    Err(LandError::Conflict(format!("{path} {what}")))
}

/// Brings what `copy` has changed since `start` into `view`, all of it or none. `start` and `copy`
/// were forked from `view` together. This function blocks.
pub fn land(view: &Arc<Overlay>, start: &Overlay, copy: &Overlay) -> Result<(), LandError> {
    let draft = view.fork();
    merge(&draft, start, copy)?;
    view.adopt(&draft);
    Ok(())
}

fn merge(draft: &Overlay, start: &Overlay, copy: &Overlay) -> Result<(), LandError> {
    let paths = Vec::from_iter(copy.differences_from(start)?.into_iter().map(|it| it.path));
    let mut files = Vec::new();
    let mut folders = Vec::new();
    let mut modes = Vec::new();
    // Removals come first and deepest first, to make room for what takes their place.
    for path in paths.iter().rev() {
        let was = start.entry(path)?;
        let ours = draft.entry(path)?;
        let theirs = copy.entry(path)?;
        if !is_folder(&was) && is_folder(&theirs) {
            folders.push(path);
        }
        let is_removed = is_folder(&was) && !is_folder(&theirs);
        // The folder stays if the other side has put something in it.
        if is_removed && is_folder(&ours) && draft.list(path)?.is_empty() {
            draft.discard(path)?;
        }
        let [was, ours, theirs] =
            [was, ours, theirs].map(|node| if is_folder(&node) { None } else { node });
        if let Some(mode) = merged_mode([&was, &ours, &theirs]) {
            modes.push((path, mode));
        }
        if same(&was, &theirs)? || same(&ours, &theirs)? {
            continue;
        }
        match (same(&was, &ours)?, was, ours, theirs) {
            (true, _, _, Some(FsNode::File(file))) => files.push((path, file)),
            (true, _, _, None) => draft.discard(path)?,
            (_, Some(FsNode::File(was)), Some(FsNode::File(ours)), Some(FsNode::File(theirs))) => {
                files.push((
                    path,
                    draft.rewritten(&ours, &merge_text(path, [&was, &ours, &theirs])?)?,
                ));
            }
            (_, _, None, _) | (_, _, _, None) => {
                return conflict(path, "was removed on one side and changed on the other");
            }
            _ => return conflict(path, "was made on both sides, with different content"),
        }
    }
    for path in folders {
        make_folders(draft, path)?;
    }
    for (path, file) in files {
        if let Some((folder, _)) = path.rsplit_once('/') {
            make_folders(draft, folder)?;
        }
        if is_folder(&draft.entry(path)?) {
            return conflict(path, FILE_AND_FOLDER);
        }
        draft.set_file(path, &file)?;
    }
    Ok(modes.into_iter().try_for_each(|(path, mode)| draft.set_mode(path, mode))?)
}

/// The mode with each side's changes, if either made any. `sides` are the common start, ours and
/// theirs.
fn merged_mode(sides: [&Option<FsNode>; 3]) -> Option<u32> {
    let mode = |node: &Option<FsNode>| match node {
        Some(FsNode::File(file)) => Some(file.permissions()),
        _ => None,
    };
    let [was, ours, theirs] = sides.map(mode);
    let was = was?;
    let ours = ours?;
    let theirs = theirs?;
    let changed = (was ^ ours) | (was ^ theirs);
    (changed != 0).then_some(was ^ changed)
}

fn make_folders(draft: &Overlay, path: &str) -> Result<(), LandError> {
    for folder in path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]) {
        match draft.entry(folder)? {
            None => draft.make_folder(folder)?,
            Some(FsNode::Folder { .. }) => {}
            Some(_) => return conflict(folder, FILE_AND_FOLDER),
        }
    }
    Ok(())
}

/// Merges two edits of one text. `sides` are the common start, ours and theirs.
fn merge_text(path: &str, sides: [&File; 3]) -> Result<Vec<u8>, LandError> {
    if sides.iter().any(|file| file.size() > MAX_TEXT_BYTES) {
        return conflict(path, "was changed on both sides, and is too large to merge");
    }
    let [was, ours, theirs] = sides.map(File::read_all);
    let sides = [was?, ours?, theirs?];
    if sides.iter().any(|bytes| bytes.contains(&0)) {
        return conflict(path, "was changed on both sides, and is not text");
    }
    let [was, ours, theirs] = sides.each_ref().map(|bytes| {
        let mut input = MergeFileInput::new();
        input.content(bytes);
        input
    });
    let merged = git2::merge_file(&was, &ours, &theirs, None).map_err(io::Error::other)?;
    if !merged.is_automergeable() {
        return conflict(path, "was changed on both sides, in the same or neighbouring lines");
    }
    Ok(merged.content().into())
}

fn is_folder(node: &Option<FsNode>) -> bool {
    matches!(node, Some(FsNode::Folder { .. }))
}

fn same(one: &Option<FsNode>, other: &Option<FsNode>) -> io::Result<bool> {
    Ok(match (one, other) {
        (Some(FsNode::File(one)), Some(FsNode::File(other))) => {
            one.size() == other.size() && one.sha256()? == other.sha256()?
        }
        // No run can make a link or change one.
        (None, None) | (Some(FsNode::Link(_)), Some(FsNode::Link(_))) => true,
        _ => false,
    })
}
