//! What a stage's guests read, changed and were denied.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::FsResult;
use super::digest::Digest;
use super::file::File;
use super::look::{Look, PathSummary};
use super::mode::NEW_FILE_MODE;
use super::node::FsNode;
use super::overlay::Overlay;
use crate::limits::Limit;

const MAX_DENIALS: usize = 1_000;
const MAX_UNTOLD_DENIALS: usize = 16;
const MAX_WRITES: usize = 400_000;
const MAX_PATH_BYTES_IN_ALL: usize = 32 << 20;

/// The log of one stage's accesses. Its paths are guest paths, with links resolved.
#[derive(Default)]
pub struct Journal {
    entries: Mutex<JournalEntries>,
    caller: Option<Caller>,
    /// Whether the sizes of the files in a listed folder count as read.
    pub(crate) counts_sizes: bool,
}

/// The journal of the stage whose subflow this one is in.
struct Caller {
    journal: Arc<Journal>,
    /// Whether a path means the same file to both.
    shares: fn(&str) -> bool,
}

#[derive(Default)]
struct JournalEntries {
    reads: BTreeMap<String, Digest>,
    writes: BTreeMap<String, Touched>,
    /// The paths that were written since `take_unsaved`.
    unsaved: BTreeSet<String>,
    looks: BTreeMap<String, Look>,
    look_bytes: usize,
    noticed: BTreeSet<String>,
    grants: BTreeSet<(Permission, String)>,
    denials: BTreeSet<DeniedAccess>,
    denials_left_out: usize,
    /// The first few denials since `take_untold_denials`, repeated or not.
    untold_denials: BTreeSet<DeniedAccess>,
    path_bytes: usize,
}

/// What a grant lets a guest have.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    Host,
    Variable,
    HiddenPath,
    NativeCommand,
    NativeProgram,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeniedAccess {
    pub target: String,
    pub why: &'static str,
    /// The grant that would allow it, and that grant's value.
    pub allow: Option<(Permission, String)>,
}

impl DeniedAccess {
    /// Makes a denial that no grant lifts.
    pub fn new(target: &str, why: &'static str) -> Self {
        Self { target: target.into(), why, allow: None }
    }
}

struct Touched {
    overlay: Arc<Overlay>,
    inner_path: String,
    before: PathContent,
    mode_before: u32,
}

/// What a path holds.
#[derive(Clone, PartialEq)]
pub enum PathContent {
    Nothing,
    Folder,
    Link,
    File { sha256: String },
}

/// A path that holds something else than before the stage first touched it.
pub struct Write {
    pub path: String,
    pub before: PathContent,
    pub after: PathContent,
    /// The content, when `after` is a file.
    pub file: Option<Arc<File>>,
    /// The file's permission bits, unless they are those of the file that was there, or of a new
    /// file.
    pub mode: Option<u32>,
}

impl Journal {
    /// A journal that also tells `caller` of each path that it `shares`.
    pub fn under(caller: Arc<Self>, shares: fn(&str) -> bool) -> Self {
        Self { caller: Some(Caller { journal: caller, shares }), ..Self::default() }
    }

    /// The journal of a gate or a check. A verdict may rest on any size that it was shown, whereas
    /// an agent that ran `ls` should not be paid again for each edit in that folder.
    pub fn for_verdict() -> Self {
        Self { counts_sizes: true, ..Self::default() }
    }

    fn caller_for(&self, path: &str) -> Option<&Self> {
        self.caller.as_ref().filter(|caller| (caller.shares)(path)).map(|caller| &*caller.journal)
    }

    /// What was found at each path that was asked about, less what the other entries imply.
    /// A path that ends in `/` is a folder that was listed.
    pub fn looks(&self) -> BTreeMap<String, Look> {
        let JournalEntries { reads, looks, .. } = &*self.entries.lock();
        let is_implied = |path: &String| {
            let inside = format!("{path}/");
            let leads_on = looks.range(inside.clone()..).next().is_some_and(|(next, found)| {
                next.starts_with(&inside) && found.in_lower != PathSummary::Nothing
            });
            reads.contains_key(path) && !looks.get(path).is_some_and(Look::is_executable)
                || leads_on
                    && looks.get(path).is_some_and(|found| found.in_lower == PathSummary::Folder)
        };
        looks
            .iter()
            .filter(|(path, _)| !is_implied(path))
            .map(|(path, found)| (path.clone(), found.clone()))
            .collect()
    }

    /// Notes that `path` was asked about. `look` is called only the first time.
    pub(super) fn note_look(&self, path: &str, look: impl FnOnce() -> Look) {
        let entries = self.entries.lock();
        // A listing stands for its entries, which the shell asks about one by one.
        let is_listed = !path.ends_with('/')
            && path.rfind('/').is_some_and(|end| entries.looks.contains_key(&path[..=end]));
        if is_listed && !self.counts_sizes || entries.looks.contains_key(path) {
            return;
        }
        drop(entries);
        self.add_look(path, look());
    }

    /// Notes what was found at `path`, unless it was asked about before.
    pub fn add_look(&self, path: &str, mut look: Look) {
        self.caller_for(path).into_iter().for_each(|caller| caller.add_look(path, look.clone()));
        let mut entries = self.entries.lock();
        if entries.looks.contains_key(path) {
            return;
        }
        // What the stage itself wrote is no part of what it read.
        look.in_view.take_if(|_| entries.writes.contains_key(path));
        entries.look_bytes += path.len() + look.in_lower.to_string().len();
        if entries.look_bytes <= MAX_PATH_BYTES_IN_ALL {
            entries.looks.insert(path.into(), look);
        } else {
            // No directory matches this, so the stage is never taken to be unaffected by one.
            let in_lower = PathSummary::TooManyPaths;
            entries.looks.insert("/".into(), Look { in_lower, in_view: None });
        }
    }

    /// Whether a guest has changed `path` under this journal.
    pub fn has_written(&self, path: &str) -> bool {
        self.entries.lock().writes.contains_key(path)
    }

    /// The paths that were written since this was last called.
    pub fn take_unsaved(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.entries.lock().unsaved)
    }

    /// The paths that another stage had made come or go, and that this one was seen to meet.
    pub fn noticed(&self) -> Vec<String> {
        let JournalEntries { reads, noticed, .. } = &*self.entries.lock();
        noticed.iter().filter(|path| !reads.contains_key(*path)).cloned().collect()
    }

    pub fn note_noticed(&self, path: String) {
        let mut entries = self.entries.lock();
        if !entries.writes.contains_key(&path) && entries.noticed.insert(path.clone()) {
            self.caller_for(&path).into_iter().for_each(|caller| caller.note_noticed(path.clone()));
        }
    }

    /// Each grant that was used, with its value.
    pub fn grants(&self) -> BTreeSet<(Permission, String)> {
        self.entries.lock().grants.clone()
    }

    pub fn note_grant(&self, permission: Permission, value: String) {
        self.entries.lock().grants.insert((permission, value));
    }

    /// Each file that was read before the stage wrote it, with its SHA-256.
    pub fn reads(&self) -> BTreeMap<String, String> {
        let reads = self.entries.lock().reads.clone();
        reads.into_iter().map(|(path, digest)| (path, digest.sha256().into())).collect()
    }

    /// Ends the log of writes, and returns those that left a difference.
    pub fn take_writes(&self) -> io::Result<Vec<Write>> {
        // The writes are taken out first, because an overlay's lock always comes before the
        // journal's.
        let touched = std::mem::take(&mut self.entries.lock().writes);
        let mut writes = Vec::new();
        for (path, Touched { overlay, inner_path, before, mode_before }) in touched {
            let found = overlay.find(&inner_path, false).ok();
            let node = found.filter(|found| found.path == inner_path).and_then(|found| found.node);
            let file = match &node {
                Some(FsNode::File(file)) => Some(file.snapshot()),
                _ => None,
            };
            let after = PathContent::of(file.clone().map(FsNode::File).or(node).as_ref())?;
            let mode =
                file.as_ref().map(|file| file.mode().bits()).filter(|now| *now != mode_before);
            if after != before || mode.is_some() {
                writes.push(Write { path, before, after, file, mode });
            } else if let PathContent::File { sha256 } = before {
                // It left no difference only because the file held just that.
                self.entries.lock().reads.entry(path).or_insert(Digest::of_hash(sha256));
            }
        }
        Ok(writes)
    }

    /// What was denied and why, and how many more denials there was no room for.
    pub fn denials(&self) -> (Vec<DeniedAccess>, usize) {
        let entries = self.entries.lock();
        (narrowest(&entries.denials), entries.denials_left_out)
    }

    /// Some of what was denied since this was last called, for telling an agent why.
    pub fn take_untold_denials(&self) -> Vec<DeniedAccess> {
        narrowest(&std::mem::take(&mut self.entries.lock().untold_denials))
    }

    /// Takes in what a guest read and was denied on a fork whose writes are thrown away.
    pub fn absorb(&self, fork: &Journal) {
        let reads = fork.entries.lock().reads.clone();
        reads.iter().for_each(|(path, digest)| self.note_digest(path, digest));
        fork.looks().into_iter().for_each(|(path, look)| self.add_look(&path, look));
        fork.noticed().into_iter().for_each(|path| self.note_noticed(path));
        fork.grants()
            .into_iter()
            .for_each(|(permission, value)| self.note_grant(permission, value));
        let (denials, left_out) = fork.denials();
        denials.into_iter().for_each(|denial| self.note_denial(denial));
        self.entries.lock().denials_left_out += left_out;
    }

    /// Notes a read of `file`, unless the stage has met it before.
    pub fn note_read(&self, path: &str, file: &File) -> io::Result<()> {
        let entries = self.entries.lock();
        if entries.reads.contains_key(path) || entries.writes.contains_key(path) {
            return Ok(());
        }
        drop(entries);
        self.note_hash(path, &file.sha256()?);
        Ok(())
    }

    /// Notes a read of a file whose SHA-256 is known.
    pub fn note_hash(&self, path: &str, sha256: &str) {
        self.note_digest(path, &Digest::of_hash(sha256.into()));
    }

    pub(super) fn note_digest(&self, path: &str, digest: &Digest) {
        let mut entries = self.entries.lock();
        if !entries.writes.contains_key(path) {
            entries.reads.entry(path.into()).or_insert_with(|| digest.clone());
            self.caller_for(path).into_iter().for_each(|caller| caller.note_digest(path, digest));
        }
    }

    pub(super) fn note_write(
        &self,
        path: String,
        overlay: &Arc<Overlay>,
        inner_path: &str,
        before: Option<&FsNode>,
    ) -> FsResult<()> {
        let mut entries = self.entries.lock();
        entries.unsaved.insert(path.clone());
        if entries.writes.contains_key(&path) {
            return Ok(());
        }
        if entries.writes.len() == MAX_WRITES {
            return Err(Limit::count("paths that one stage changes", MAX_WRITES as u64).into());
        }
        if let Some(caller) = self.caller_for(&path) {
            caller.note_write(path.clone(), overlay, inner_path, before)?;
        }
        entries.path_bytes += path.len();
        if entries.path_bytes > MAX_PATH_BYTES_IN_ALL {
            let what = "the names of the paths that one stage changes";
            return Err(Limit::bytes(what, MAX_PATH_BYTES_IN_ALL as u64).into());
        }
        let overlay = overlay.clone();
        let inner_path = inner_path.into();
        let mode_before =
            if let Some(FsNode::File(file)) = before { file.mode().bits() } else { NEW_FILE_MODE };
        let before = PathContent::of(before)?;
        entries.writes.insert(path, Touched { overlay, inner_path, before, mode_before });
        Ok(())
    }

    /// Takes back a denial of a path that the guest then made for itself.
    pub(super) fn forget_denial(&self, path: &str) {
        let JournalEntries { denials, untold_denials, .. } = &mut *self.entries.lock();
        for denials in [denials, untold_denials] {
            denials.retain(|denial| denial.target != path);
        }
    }

    pub fn note_denial(&self, denial: DeniedAccess) {
        let mut entries = self.entries.lock();
        if entries.untold_denials.len() < MAX_UNTOLD_DENIALS {
            entries.untold_denials.insert(denial.clone());
        }
        if entries.denials.len() < MAX_DENIALS {
            entries.denials.insert(denial);
        } else if !entries.denials.contains(&denial) {
            entries.denials_left_out += 1;
        }
    }
}

/// The shell looks at each folder on the way to a file, and the file's flag is the narrower.
fn narrowest(denials: &BTreeSet<DeniedAccess>) -> Vec<DeniedAccess> {
    let is_on_the_way = |folder: &DeniedAccess| {
        let inside = format!("{}/", folder.target);
        denials.iter().any(|other| other.why == folder.why && other.target.starts_with(&inside))
    };
    denials.iter().filter(|it| it.allow.is_none() || !is_on_the_way(it)).cloned().collect()
}

impl PathContent {
    pub(super) fn of(node: Option<&FsNode>) -> io::Result<Self> {
        Ok(match node {
            None => Self::Nothing,
            Some(FsNode::Folder { .. }) => Self::Folder,
            Some(FsNode::Link(_)) => Self::Link,
            Some(FsNode::File(file)) => Self::File { sha256: file.sha256()? },
        })
    }
}
