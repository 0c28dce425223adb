//! The changes to the view so far, saved as the run goes, for a run that is killed before its end.
//!
//! They are in the run's scratch folder, which only a crash leaves behind.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_record::{
    CHECKPOINT_FILE, SCRATCH_FOLDER, Version, ViewChange, content_path, open_in,
};
use lockgate_sandbox::fs::{Difference, HashedFile, Overlay, PathVersion};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// Where the view of a flow's branch under `copies` came from.
pub struct CopyOrigin {
    /// The branch's or the item's path.
    pub path: String,
    /// The view as it was when the copy was made.
    pub start: Arc<Overlay>,
}

/// The path of a copy, or `None` for the run's own view.
pub(super) type ViewName = Option<String>;

/// One saved change. A later line for the same path takes its place. With neither side, the path is
/// as it was.
#[derive(Serialize, Deserialize)]
struct CheckpointLine {
    copy: ViewName,
    #[serde(flatten)]
    change: ViewChange,
}

pub struct Checkpoint {
    run: PathBuf,
    state: Mutex<SavedHashes>,
}

#[derive(Default)]
struct SavedHashes {
    /// The hashes that each path's latest line names.
    latest: HashMap<(ViewName, String), Vec<String>>,
    /// How many of those lines name each hash.
    uses: HashMap<String, usize>,
}

/// Where the content with this hash is, in a run that does not have it under `files`.
pub(super) fn saved_path(sha256: &str) -> String {
    format!("{SCRATCH_FOLDER}/{sha256}")
}

impl Checkpoint {
    pub fn new(run: &Path) -> Self {
        Self { run: run.into(), state: Mutex::default() }
    }

    /// Saves what `view` now has at `paths`.
    pub fn save(
        &self,
        view: &Overlay,
        copy: Option<&CopyOrigin>,
        paths: impl IntoIterator<Item = String>,
    ) -> io::Result<()> {
        let mut paths = paths.into_iter().peekable();
        if paths.peek().is_none() {
            return Ok(());
        }
        let SavedHashes { latest, uses } = &mut *self.state.lock();
        let mut lines = Vec::new();
        let mut replaced = Vec::new();
        for path in paths {
            let found = view.difference_at(&path, copy.map(|copy| &*copy.start))?;
            let difference = found.unwrap_or(Difference { path, before: None, after: None });
            let key = (copy.map(|copy| copy.path.clone()), difference.path.clone());
            let mut hashes = Vec::new();
            for content in contents_of(&difference) {
                self.save_content(content)?;
                *uses.entry(content.sha256.clone()).or_default() += 1;
                hashes.push(content.sha256.clone());
            }
            let line = CheckpointLine { copy: key.0.clone(), change: recorded(&difference) };
            serde_json::to_writer(&mut lines, &line)?;
            lines.push(b'\n');
            replaced.extend(latest.insert(key, hashes).unwrap_or_default());
        }
        let log = File::options().append(true).create(true).open(self.run.join(CHECKPOINT_FILE));
        log?.write_all(&lines)?;
        for sha256 in replaced {
            let count = uses.entry(sha256.clone()).and_modify(|count| *count -= 1).or_default();
            if *count == 0 {
                uses.remove(&sha256);
                // There is no such file if the run had the content already.
                let _ = std::fs::remove_file(self.run.join(saved_path(&sha256)));
            }
        }
        Ok(())
    }

    fn save_content(&self, content: &HashedFile) -> io::Result<()> {
        let saved = self.run.join(saved_path(&content.sha256));
        let has_it = saved.exists() || self.run.join(content_path(&content.sha256)).exists();
        if has_it || !content.is_at_hand() {
            return Ok(());
        }
        let copied = io::copy(&mut content.file.reader(), &mut File::create(&saved)?);
        // Half a file would be taken for the whole.
        copied.map(drop).inspect_err(|_| _ = std::fs::remove_file(&saved))
    }
}

/// Each view's changes in path order, or `None` if `run` has no checkpoint.
pub(super) fn read(run: &Path) -> io::Result<Option<BTreeMap<ViewName, Vec<ViewChange>>>> {
    let log = match open_in(run, CHECKPOINT_FILE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        log => BufReader::new(log?),
    };
    let mut latest = BTreeMap::new();
    for line in log.split(b'\n') {
        // Only the last line can be torn.
        let Ok(CheckpointLine { copy, change }) = serde_json::from_slice(&line?) else { break };
        latest.insert((copy, change.path.clone()), change);
    }
    let mut views = BTreeMap::<_, Vec<_>>::new();
    for ((copy, _), change) in latest.into_iter().filter(|(_, it)| it.before != it.after) {
        views.entry(copy).or_default().push(change);
    }
    Ok(Some(views))
}

pub(super) fn contents_of(difference: &Difference) -> impl Iterator<Item = &HashedFile> {
    difference.before.iter().chain(&difference.after).filter_map(|version| match version {
        PathVersion::Folder => None,
        PathVersion::Link(content) | PathVersion::File { content, .. } => Some(content),
    })
}

pub(super) fn recorded(Difference { path, before, after }: &Difference) -> ViewChange {
    let version = |version: &PathVersion| match version {
        PathVersion::Folder => Version::Folder,
        PathVersion::Link(target) => Version::Link { sha256: target.sha256.clone() },
        PathVersion::File { content, mode } => {
            Version::File { sha256: content.sha256.clone(), mode: *mode }
        }
    };
    let before = before.as_ref().map(version);
    let after = after.as_ref().map(version);
    ViewChange { path: path.clone(), before, after }
}
