//! The upper layer of an overlay, which holds its changes, and finding a path through both layers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use super::file::File;
use super::lower::LowerDir;
use super::quota::{Charge, DiskQuota};
use super::version::PathVersion;
use super::{FsError, FsResult, join, split};
use crate::limits::{Ends, Limit};

const MAX_ENTRIES: usize = 200_000;
/// What an entry costs though it be empty, as on a real disk.
const ENTRY_BYTES: u64 = 4096;
const MAX_LINK_HOPS: usize = 40;
pub(crate) const LINK_LEAVES: &str = "it is a link that leaves the directory";

#[derive(Clone)]
pub enum FsNode {
    File(Arc<File>),
    /// `over_lower` says that the lower directory has a real folder at the same path.
    Folder {
        over_lower: bool,
        /// When the folder last changed. This is `None` for a folder that the host made.
        modified: Option<SystemTime>,
    },
    /// A link of the lower directory. The target is absent when it would show a host path.
    Link(Option<String>),
}

impl FsNode {
    pub(crate) const NEW_FOLDER: Self = Self::Folder { over_lower: false, modified: None };
}

/// Where a path leads, once its links are followed.
pub(super) struct Resolved {
    pub path: String,
    pub node: Option<FsNode>,
    /// Whether the lower directory can have something at this path.
    over_lower: bool,
}

pub(super) struct UpperLayer {
    pub lower: Option<Arc<LowerDir>>,
    quota: Arc<DiskQuota>,
    /// The changed paths, by folder and then by name.
    entries: HashMap<String, BTreeMap<String, ChangedPath>>,
    count: usize,
    /// The times that guests have given folders, by path. They are no changes to apply.
    folder_times: HashMap<String, SystemTime>,
}

#[derive(Clone)]
struct ChangedPath {
    /// `None` hides what the lower directory has there.
    now: Option<FsNode>,
    /// What the lower directory had there. Forks share it.
    was: Arc<Original>,
}

struct Original {
    version: Option<PathVersion>,
    _charge: Charge,
}

impl UpperLayer {
    pub fn new(lower: Option<Arc<LowerDir>>, quota: &Arc<DiskQuota>) -> Self {
        Self {
            lower,
            quota: quota.clone(),
            entries: HashMap::new(),
            count: 0,
            folder_times: HashMap::new(),
        }
    }

    /// A copy that shares content until either side writes.
    pub fn fork(&self) -> Self {
        let mut entries = self.entries.clone();
        for entry in entries.values_mut().flat_map(BTreeMap::values_mut) {
            if let Some(FsNode::File(file)) = &mut entry.now {
                *file = file.snapshot();
            }
        }
        let folder_times = self.folder_times.clone();
        Self {
            entries,
            count: self.count,
            folder_times,
            ..Self::new(self.lower.clone(), &self.quota)
        }
    }

    /// Walks `path` a name at a time. Only its last name may be missing, or be left as a link.
    pub fn find(&self, path: &str, follow_last: bool) -> FsResult<Resolved> {
        let (mut found, ahead) = self.approach(path, follow_last)?;
        if found.path.is_empty() {
            found.node = self.timed("", self.in_lower(".", true)?.or(found.node));
        }
        if ahead.is_empty() { Ok(found) } else { Err(ErrorKind::NotFound.into()) }
    }

    /// Why nothing is found at `path`, if the lower directory has something there that guests may
    /// not see.
    pub fn why_hidden(&self, path: &str) -> Option<FsError> {
        let (found, ahead) = self.approach(path, true).ok()?;
        let path = ahead.iter().rev().fold(found.path, |path, name| join(&path, name));
        self.lower.as_ref()?.why_hidden(&path)
    }

    /// Walks up to the first missing name, and returns the names left too, in reverse.
    fn approach(&self, path: &str, follow_last: bool) -> FsResult<(Resolved, Vec<String>)> {
        let root = Some(FsNode::Folder { over_lower: self.lower.is_some(), modified: None });
        let mut found = Resolved { path: String::new(), node: root, over_lower: false };
        let mut above = Vec::new();
        let mut ahead: Vec<String> = names_in_reverse(path).collect();
        let mut hops = 0;
        while let Some(name) = ahead.pop_if(|_| found.node.is_some()) {
            let Some(FsNode::Folder { over_lower, .. }) = found.node else {
                return Err(ErrorKind::NotADirectory.into());
            };
            if name == ".." {
                found = above.pop().ok_or(FsError::Denied(LINK_LEAVES))?;
                continue;
            }
            let next = self.child(&found.path, over_lower, &name)?;
            match &next.node {
                Some(FsNode::Link(target)) if follow_last || !ahead.is_empty() => {
                    hops += 1;
                    if hops > MAX_LINK_HOPS {
                        return Err(FsError::Denied("it is a loop of links"));
                    }
                    let target = target.as_ref().ok_or(FsError::Denied(LINK_LEAVES))?;
                    ahead.extend(names_in_reverse(target));
                }
                _ => above.push(std::mem::replace(&mut found, next)),
            }
        }
        Ok((found, ahead))
    }

    fn entry(&self, path: &str) -> Option<&ChangedPath> {
        let (folder, name) = split(path);
        self.entries.get(folder)?.get(name)
    }

    fn child(&self, folder: &str, over_lower: bool, name: &str) -> FsResult<Resolved> {
        let path = join(folder, name);
        let node = match self.entry(&path) {
            Some(changed) => changed.now.clone(),
            None => self.in_lower(&path, over_lower)?,
        };
        Ok(Resolved { node: self.timed(&path, node), path, over_lower })
    }

    fn timed(&self, path: &str, mut node: Option<FsNode>) -> Option<FsNode> {
        if let Some(FsNode::Folder { modified, .. }) = &mut node {
            *modified = self.folder_times.get(path).copied().or(*modified);
        }
        node
    }

    pub fn set_folder_time(&mut self, path: &str, time: Option<SystemTime>) {
        match time {
            Some(time) => self.folder_times.insert(path.into(), time),
            None => self.folder_times.remove(path),
        };
    }

    fn in_lower(&self, path: &str, over_lower: bool) -> FsResult<Option<FsNode>> {
        match &self.lower {
            Some(lower) if over_lower => Ok(lower.node(path)?),
            _ => Ok(None),
        }
    }

    /// The folder's entries, by name.
    pub fn list(&self, folder: &Resolved) -> FsResult<Vec<(String, FsNode)>> {
        let over_lower = match folder.node {
            Some(FsNode::Folder { over_lower, .. }) => over_lower,
            Some(_) => return Err(ErrorKind::NotADirectory.into()),
            None => return Err(ErrorKind::NotFound.into()),
        };
        let changed = self.entries.get(&folder.path).into_iter().flat_map(BTreeMap::keys);
        let mut names: BTreeSet<String> = changed.cloned().collect();
        if let Some(lower) = self.lower.as_ref().filter(|_| over_lower) {
            names.extend(lower.names(&folder.path)?);
        }
        let entries = names.into_iter().map(|name| {
            Ok(self.child(&folder.path, over_lower, &name)?.node.map(|node| (name, node)))
        });
        entries.filter_map(Result::transpose).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether the run has made `path` come or go.
    pub fn has_come_or_gone(&self, path: &str) -> bool {
        self.entry(path).is_some_and(|entry| entry.now.is_some() != entry.was.version.is_some())
    }

    /// The paths in `folder` that the run has made come or go.
    pub fn come_or_gone_in(&self, folder: &str) -> Vec<String> {
        let names = self.entries.get(folder).into_iter().flat_map(BTreeMap::keys);
        names.map(|name| join(folder, name)).filter(|path| self.has_come_or_gone(path)).collect()
    }

    pub fn put_file(&mut self, at: &Resolved, file: Arc<File>) -> FsResult<()> {
        let is_there = matches!(&at.node, Some(FsNode::File(there)) if Arc::ptr_eq(there, &file));
        self.put(at, Some(FsNode::File(file.clone())))?;
        let replaced = self.entry(&at.path).and_then(|entry| entry.was.version.as_ref());
        if let Some(PathVersion::File { mode, .. }) = replaced.filter(|_| !is_there) {
            file.set_mode(file.mode().in_place_of(*mode));
        }
        Ok(())
    }

    pub fn put_folder(&mut self, at: &Resolved) -> FsResult<()> {
        // A folder is only removed once it is empty, so the lower directory's entries stay hidden.
        let over_lower =
            matches!(self.in_lower(&at.path, at.over_lower)?, Some(FsNode::Folder { .. }));
        self.put(at, Some(FsNode::Folder { over_lower, modified: None }))
    }

    pub fn remove(&mut self, at: &Resolved) -> FsResult<()> {
        self.folder_times.remove(&at.path);
        if self.entry(&at.path).is_none_or(|entry| entry.was.version.is_some()) {
            return self.put(at, None);
        }
        self.forget(&at.path);
        Ok(())
    }

    /// Lets the lower directory show through at `path` again.
    pub fn forget(&mut self, path: &str) {
        let (folder, name) = split(path);
        let removed = self.entries.get_mut(folder).and_then(|entries| entries.remove(name));
        self.entries.remove(path);
        self.count -= usize::from(removed.is_some());
    }

    fn put(&mut self, at: &Resolved, now: Option<FsNode>) -> FsResult<()> {
        let was = match self.entry(&at.path) {
            Some(entry) => entry.was.clone(),
            None => self.admit(at)?.into(),
        };
        let (folder, name) = split(&at.path);
        self.entries
            .entry(folder.into())
            .or_default()
            .insert(name.into(), ChangedPath { now, was });
        Ok(())
    }

    /// Makes room for a path's first change, and for the run's copy of what that replaces.
    fn admit(&mut self, at: &Resolved) -> FsResult<Original> {
        if self.count == MAX_ENTRIES {
            let limit = Limit::count("changed files in one slot", MAX_ENTRIES as u64);
            return Err(limit.ending(Ends::Stage).into());
        }
        let replaced = self.in_lower(&at.path, at.over_lower)?;
        let replaced_bytes = if let Some(FsNode::File(file)) = &replaced { file.size() } else { 0 };
        let _charge =
            self.quota.overhead(ENTRY_BYTES + 4 * at.path.len() as u64 + replaced_bytes)?;
        let original =
            |(lower, node): (&Arc<LowerDir>, _)| lower.original(&at.path, node, &self.quota);
        let version = self.lower.as_ref().zip(replaced).map(original).transpose()?;
        self.count += 1;
        Ok(Original { version, _charge })
    }

    /// Admits a guest to `file`, which is at `path`. Returns its SHA-256 if it is the user's own.
    pub fn admit_to(&self, path: &str, file: &File) -> FsResult<Option<String>> {
        admit_to(self.lower.as_deref(), path, file, &self.quota)
    }

    /// The paths that the run has touched, in no order.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        let entries = self.entries.iter();
        entries.flat_map(|(folder, names)| names.keys().map(move |name| join(folder, name)))
    }

    /// What the lower directory had at `path`, and a snapshot of what is there now, if the run has
    /// touched it.
    pub fn sides(&self, path: &str) -> Option<Sides> {
        let ChangedPath { now, was } = self.entry(path)?;
        let now = match now {
            Some(FsNode::File(file)) => Some(FsNode::File(file.snapshot())),
            other => other.clone(),
        };
        Some(Sides { in_lower: was.version.clone(), now })
    }
}

/// Does what [`UpperLayer::admit_to`] does, for a caller that must not hold the overlay's lock
/// while a file is read.
pub(super) fn admit_to(
    lower: Option<&LowerDir>,
    path: &str,
    file: &File,
    quota: &DiskQuota,
) -> FsResult<Option<String>> {
    if let Some(secret) = file.as_secret() {
        return Err(secret.at(path));
    }
    lower.map_or(Ok(None), |lower| lower.admit(path, file, quota))
}

/// A path that the run has touched.
pub(super) struct Sides {
    pub in_lower: Option<PathVersion>,
    now: Option<FsNode>,
}

impl Sides {
    /// What the path holds now.
    pub fn version(&self) -> io::Result<Option<PathVersion>> {
        Ok(match &self.now {
            // It was opened for writing, and nothing was written.
            Some(FsNode::File(file)) if file.is_on_host() => self.in_lower.clone(),
            Some(FsNode::File(file)) => Some(PathVersion::of(file)?),
            Some(_) => Some(PathVersion::Folder),
            None => None,
        })
    }
}

fn names_in_reverse(path: &str) -> impl Iterator<Item = String> {
    path.rsplit('/').filter(|name| !matches!(*name, "" | ".")).map(Into::into)
}
