//! The upper layer of an overlay, which holds its changes, and finding a path through both layers.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use rpds::HashTrieMapSync;

use super::changed::{ChangedPath, ChangedPaths, Original};
use super::digest::Digest;
use super::file::File;
use super::lower::LowerDir;
use super::node::FsNode;
use super::quota::DiskQuota;
use super::version::PathVersion;
use super::{FsError, FsResult, join, split};
use crate::limits::{Ends, Limit};

const MAX_ENTRIES: usize = 200_000;
/// What an entry costs though it be empty, as on a real disk.
const ENTRY_BYTES: u64 = 4096;
const MAX_LINK_HOPS: usize = 40;
pub(crate) const LINK_LEAVES: &str = "it is a link that leaves the directory";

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
    pub changed: ChangedPaths,
    /// The times that guests have given folders, by path. They are no changes to apply.
    folder_times: HashTrieMapSync<String, SystemTime>,
}

impl UpperLayer {
    pub fn new(lower: Option<Arc<LowerDir>>, quota: &Arc<DiskQuota>) -> Self {
        let (changed, folder_times) = Default::default();
        Self { lower, quota: quota.clone(), changed, folder_times }
    }

    /// A copy that shares content until either side writes.
    pub fn fork(&mut self) -> Self {
        Self {
            lower: self.lower.clone(),
            quota: self.quota.clone(),
            changed: self.changed.fork(),
            folder_times: self.folder_times.clone(),
        }
    }

    /// Becomes what `fork` is now, which was forked from this.
    pub fn adopt(&mut self, fork: &mut Self) {
        self.changed.adopt(&mut fork.changed);
        self.folder_times = fork.folder_times.clone();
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
    fn approach<'a>(
        &self,
        path: &'a str,
        follow_last: bool,
    ) -> FsResult<(Resolved, Vec<Cow<'a, str>>)> {
        self.lower.iter().for_each(|lower| lower.folders.expire());
        let root = Some(FsNode::Folder { over_lower: self.lower.is_some(), modified: None });
        let mut found = Resolved { path: String::new(), node: root, over_lower: false };
        let mut above = Vec::new();
        let mut ahead: Vec<Cow<str>> = names_in_reverse(path).map(Cow::from).collect();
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
                    ahead.extend(names_in_reverse(target).map(|name| name.to_owned().into()));
                }
                _ => above.push(std::mem::replace(&mut found, next)),
            }
        }
        Ok((found, ahead))
    }

    fn child(&self, folder: &str, over_lower: bool, name: &str) -> FsResult<Resolved> {
        let path = join(folder, name);
        let node = match self.changed.now(&path) {
            Some(now) => now,
            None => self.in_lower(&path, over_lower)?,
        };
        Ok(Resolved { node: self.timed(&path, node), path, over_lower })
    }

    fn timed(&self, path: &str, mut node: Option<FsNode>) -> Option<FsNode> {
        if let Some(FsNode::Folder { modified, .. }) = &mut node
            && !self.folder_times.is_empty()
        {
            *modified = self.folder_times.get(path).copied().or(*modified);
        }
        node
    }

    pub fn set_folder_time(&mut self, path: &str, time: Option<SystemTime>) {
        match time {
            Some(time) => self.folder_times.insert_mut(path.into(), time),
            None => _ = self.folder_times.remove_mut(path),
        }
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
        let mut entries = BTreeMap::new();
        if let Some(lower) = self.lower.as_ref().filter(|_| over_lower) {
            entries.extend(lower.entries(&folder.path)?);
        }
        for path in self.changed.paths_in(&folder.path) {
            let now = self.changed.now(&path).flatten();
            entries.insert(path, now);
        }
        let shown = entries
            .into_iter()
            .filter_map(|(path, node)| Some((split(&path).1.to_owned(), self.timed(&path, node)?)));
        Ok(shown.collect())
    }

    /// Whether the folder at `path` has just the entries that the lower directory has there.
    pub fn shows_lower_folder(&self, path: &str) -> bool {
        let is_of_lower = |found: Resolved| {
            found.path == path
                && matches!(found.node, Some(FsNode::Folder { over_lower: true, .. }))
        };
        self.is_empty()
            || self.changed.paths_in(path).next().is_none()
                && self.find(path, true).is_ok_and(is_of_lower)
    }

    pub fn is_empty(&self) -> bool {
        self.changed.count() == 0
    }

    /// Whether the run has made `path` come or go.
    pub fn has_come_or_gone(&self, path: &str) -> bool {
        self.changed.get(path).is_some_and(ChangedPath::has_come_or_gone)
    }

    /// The paths in `folder` that the run has made come or go.
    pub fn come_or_gone_in(&self, folder: &str) -> Vec<String> {
        self.changed.paths_in(folder).filter(|path| self.has_come_or_gone(path)).collect()
    }

    pub fn put_file(&mut self, at: &Resolved, file: Arc<File>) -> FsResult<()> {
        let is_there = matches!(&at.node, Some(FsNode::File(there)) if Arc::ptr_eq(there, &file));
        self.put(at, Some(FsNode::File(file.clone())))?;
        let replaced = self.changed.get(&at.path).and_then(|entry| entry.was.version.as_ref());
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
        self.folder_times.remove_mut(&at.path);
        if self.changed.get(&at.path).is_none_or(|entry| entry.was.version.is_some()) {
            return self.put(at, None);
        }
        self.changed.forget(&at.path);
        Ok(())
    }

    fn put(&mut self, at: &Resolved, now: Option<FsNode>) -> FsResult<()> {
        let was = match self.changed.get(&at.path) {
            Some(entry) => entry.was.clone(),
            None => self.admit(at)?.into(),
        };
        self.changed.put(&at.path, now, was);
        Ok(())
    }

    /// Makes room for a path's first change, and for the run's copy of what that replaces.
    fn admit(&self, at: &Resolved) -> FsResult<Original> {
        if self.changed.count() == MAX_ENTRIES {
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
        Ok(Original { version, _charge })
    }

    /// Admits a guest to `file`, which is at `path`. Returns its digest if it is the user's own.
    pub fn admit_to(&self, path: &str, file: &File) -> FsResult<Option<Digest>> {
        admit_to(self.lower.as_deref(), path, file, &self.quota)
    }

    /// What the lower directory had at `path`, and a snapshot of what is there now, if the run has
    /// touched it.
    pub fn sides(&self, path: &str) -> Option<Sides> {
        let changed = self.changed.get(path)?;
        let now = match self.changed.now(path)? {
            Some(FsNode::File(file)) => Some(FsNode::File(file.snapshot())),
            other => other,
        };
        Some(Sides { in_lower: changed.was.version.clone(), now })
    }
}

/// Does what [`UpperLayer::admit_to`] does, for a caller that must not hold the overlay's lock
/// while a file is read.
pub(super) fn admit_to(
    lower: Option<&LowerDir>,
    path: &str,
    file: &File,
    quota: &DiskQuota,
) -> FsResult<Option<Digest>> {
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

fn names_in_reverse(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/').filter(|name| !matches!(*name, "" | "."))
}
