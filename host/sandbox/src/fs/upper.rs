//! The upper layer of an overlay, which holds its changes, and finding a path through both layers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use super::file::File;
use super::lower::LowerDir;
use super::quota::{Charge, DiskQuota};
use super::version::Version;
use super::{FsError, FsResult, join, split};
use crate::limits::{Ends, Limit};

const MAX_ENTRIES: usize = 200_000;
/// What an entry costs though it be empty, as on a real disk.
const ENTRY_BYTES: u64 = 4096;
const MAX_LINK_HOPS: usize = 40;
pub(crate) const LINK_LEAVES: &str = "it is a link that leaves the directory";

#[derive(Clone)]
pub enum Node {
    File(Arc<File>),
    /// `over_base` says that the base has a real folder at the same path.
    Folder {
        over_base: bool,
        /// When the folder last changed. This is `None` for a folder that the host made.
        modified: Option<SystemTime>,
    },
    /// A link of the base. The target is absent when it would show a host path.
    Link(Option<String>),
}

impl Node {
    pub(crate) const NEW_FOLDER: Self = Self::Folder { over_base: false, modified: None };
}

/// Where a path leads, once its links are followed.
pub(super) struct Found {
    pub path: String,
    pub node: Option<Node>,
    /// Whether the base can have something at this path.
    over_base: bool,
}

pub(super) struct Changes {
    pub base: Option<Arc<LowerDir>>,
    space: Arc<DiskQuota>,
    /// The changed paths, by folder and then by name.
    entries: HashMap<String, BTreeMap<String, Entry>>,
    count: usize,
    /// The times that guests have given folders, by path. They are no changes to apply.
    folder_times: HashMap<String, SystemTime>,
}

#[derive(Clone)]
struct Entry {
    /// `None` hides what the base has there.
    now: Option<Node>,
    /// What the base had there. Forks share it.
    was: Arc<Original>,
}

struct Original {
    version: Option<Version>,
    _charge: Charge,
}

impl Changes {
    pub fn new(base: Option<Arc<LowerDir>>, space: &Arc<DiskQuota>) -> Self {
        Self {
            base,
            space: space.clone(),
            entries: HashMap::new(),
            count: 0,
            folder_times: HashMap::new(),
        }
    }

    /// A copy that shares content until either side writes.
    pub fn fork(&self) -> Self {
        let mut entries = self.entries.clone();
        for entry in entries.values_mut().flat_map(BTreeMap::values_mut) {
            if let Some(Node::File(file)) = &mut entry.now {
                *file = file.snapshot();
            }
        }
        let folder_times = self.folder_times.clone();
        Self {
            entries,
            count: self.count,
            folder_times,
            ..Self::new(self.base.clone(), &self.space)
        }
    }

    /// Walks `path` a name at a time. Only its last name may be missing, or be left as a link.
    pub fn find(&self, path: &str, follow_last: bool) -> FsResult<Found> {
        let (mut found, ahead) = self.approach(path, follow_last)?;
        if found.path.is_empty() {
            found.node = self.timed("", self.in_base(".", true)?.or(found.node));
        }
        if ahead.is_empty() { Ok(found) } else { Err(ErrorKind::NotFound.into()) }
    }

    /// Why nothing is found at `path`, if the base has something there that guests may not see.
    pub fn why_hidden(&self, path: &str) -> Option<FsError> {
        let (found, ahead) = self.approach(path, true).ok()?;
        let path = ahead.iter().rev().fold(found.path, |path, name| join(&path, name));
        self.base.as_ref()?.why_hidden(&path)
    }

    /// Walks up to the first missing name, and returns the names left too, in reverse.
    fn approach(&self, path: &str, follow_last: bool) -> FsResult<(Found, Vec<String>)> {
        let root = Some(Node::Folder { over_base: self.base.is_some(), modified: None });
        let mut found = Found { path: String::new(), node: root, over_base: false };
        let mut above = Vec::new();
        let mut ahead: Vec<String> = names_in_reverse(path).collect();
        let mut hops = 0;
        while let Some(name) = ahead.pop_if(|_| found.node.is_some()) {
            let Some(Node::Folder { over_base, .. }) = found.node else {
                return Err(ErrorKind::NotADirectory.into());
            };
            if name == ".." {
                found = above.pop().ok_or(FsError::Denied(LINK_LEAVES))?;
                continue;
            }
            let next = self.child(&found.path, over_base, &name)?;
            match &next.node {
                Some(Node::Link(target)) if follow_last || !ahead.is_empty() => {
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

    fn entry(&self, path: &str) -> Option<&Entry> {
        let (folder, name) = split(path);
        self.entries.get(folder)?.get(name)
    }

    fn child(&self, folder: &str, over_base: bool, name: &str) -> FsResult<Found> {
        let path = join(folder, name);
        let node = match self.entry(&path) {
            Some(changed) => changed.now.clone(),
            None => self.in_base(&path, over_base)?,
        };
        Ok(Found { node: self.timed(&path, node), path, over_base })
    }

    fn timed(&self, path: &str, mut node: Option<Node>) -> Option<Node> {
        if let Some(Node::Folder { modified, .. }) = &mut node {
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

    fn in_base(&self, path: &str, over_base: bool) -> FsResult<Option<Node>> {
        match &self.base {
            Some(base) if over_base => Ok(base.node(path)?),
            _ => Ok(None),
        }
    }

    /// The folder's entries, by name.
    pub fn list(&self, folder: &Found) -> FsResult<Vec<(String, Node)>> {
        let over_base = match folder.node {
            Some(Node::Folder { over_base, .. }) => over_base,
            Some(_) => return Err(ErrorKind::NotADirectory.into()),
            None => return Err(ErrorKind::NotFound.into()),
        };
        let changed = self.entries.get(&folder.path).into_iter().flat_map(BTreeMap::keys);
        let mut names: BTreeSet<String> = changed.cloned().collect();
        if let Some(base) = self.base.as_ref().filter(|_| over_base) {
            names.extend(base.names(&folder.path)?);
        }
        let entries = names.into_iter().map(|name| {
            Ok(self.child(&folder.path, over_base, &name)?.node.map(|node| (name, node)))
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

    pub fn put_file(&mut self, at: &Found, file: Arc<File>) -> FsResult<()> {
        let is_there = matches!(&at.node, Some(Node::File(there)) if Arc::ptr_eq(there, &file));
        self.put(at, Some(Node::File(file.clone())))?;
        let replaced = self.entry(&at.path).and_then(|entry| entry.was.version.as_ref());
        if let Some(Version::File { mode, .. }) = replaced.filter(|_| !is_there) {
            file.set_mode(file.mode().in_place_of(*mode));
        }
        Ok(())
    }

    pub fn put_folder(&mut self, at: &Found) -> FsResult<()> {
        // A folder is only removed once it is empty, so the base's entries stay hidden.
        let over_base = matches!(self.in_base(&at.path, at.over_base)?, Some(Node::Folder { .. }));
        self.put(at, Some(Node::Folder { over_base, modified: None }))
    }

    pub fn remove(&mut self, at: &Found) -> FsResult<()> {
        self.folder_times.remove(&at.path);
        if self.entry(&at.path).is_none_or(|entry| entry.was.version.is_some()) {
            return self.put(at, None);
        }
        let (folder, name) = split(&at.path);
        self.entries.get_mut(folder).map(|entries| entries.remove(name));
        self.entries.remove(&at.path);
        self.count -= 1;
        Ok(())
    }

    fn put(&mut self, at: &Found, now: Option<Node>) -> FsResult<()> {
        let was = match self.entry(&at.path) {
            Some(entry) => entry.was.clone(),
            None => self.admit(at)?.into(),
        };
        let (folder, name) = split(&at.path);
        self.entries.entry(folder.into()).or_default().insert(name.into(), Entry { now, was });
        Ok(())
    }

    /// Makes room for a path's first change, and for the run's copy of what that replaces.
    fn admit(&mut self, at: &Found) -> FsResult<Original> {
        if self.count == MAX_ENTRIES {
            let limit = Limit::count("changed files in one slot", MAX_ENTRIES as u64);
            return Err(limit.ending(Ends::Stage).into());
        }
        let replaced = self.in_base(&at.path, at.over_base)?;
        let replaced_bytes = if let Some(Node::File(file)) = &replaced { file.size() } else { 0 };
        let _charge =
            self.space.overhead(ENTRY_BYTES + 4 * at.path.len() as u64 + replaced_bytes)?;
        let original =
            |(base, node): (&Arc<LowerDir>, _)| base.original(&at.path, node, &self.space);
        let version = self.base.as_ref().zip(replaced).map(original).transpose()?;
        self.count += 1;
        Ok(Original { version, _charge })
    }

    /// Admits a guest to `file`, which is at `path`. Returns its SHA-256 if it is the user's own.
    pub fn admit_to(&self, path: &str, file: &File) -> FsResult<Option<String>> {
        admit_to(self.base.as_deref(), path, file, &self.space)
    }

    /// The paths that the run has touched, in no order.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        let entries = self.entries.iter();
        entries.flat_map(|(folder, names)| names.keys().map(move |name| join(folder, name)))
    }

    /// What the base had at `path`, and a snapshot of what is there now, if the run has touched it.
    pub fn sides(&self, path: &str) -> Option<Sides> {
        let Entry { now, was } = self.entry(path)?;
        let now = match now {
            Some(Node::File(file)) => Some(Node::File(file.snapshot())),
            other => other.clone(),
        };
        Some(Sides { in_base: was.version.clone(), now })
    }
}

/// Does what [`Changes::admit_to`] does, for a caller that must not hold the tree's lock while a
/// file is read.
pub(super) fn admit_to(
    base: Option<&LowerDir>,
    path: &str,
    file: &File,
    space: &DiskQuota,
) -> FsResult<Option<String>> {
    if let Some(secret) = file.as_secret() {
        return Err(secret.at(path));
    }
    base.map_or(Ok(None), |base| base.admit(path, file, space))
}

/// A path that the run has touched.
pub(super) struct Sides {
    pub in_base: Option<Version>,
    now: Option<Node>,
}

impl Sides {
    /// What the path holds now.
    pub fn version(&self) -> io::Result<Option<Version>> {
        Ok(match &self.now {
            // It was opened for writing, and nothing was written.
            Some(Node::File(file)) if file.is_on_host() => self.in_base.clone(),
            Some(Node::File(file)) => Some(Version::of(file)?),
            Some(_) => Some(Version::Folder),
            None => None,
        })
    }
}

fn names_in_reverse(path: &str) -> impl Iterator<Item = String> {
    path.rsplit('/').filter(|name| !matches!(*name, "" | ".")).map(Into::into)
}
