//! An overlay's table of changes. A fork shares it, and costs only what has changed since the last.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use rpds::{HashTrieMapSync, RedBlackTreeMapSync};

use super::file::File;
use super::node::FsNode;
use super::quota::Charge;
use super::version::PathVersion;
use super::{join, split};

#[derive(Default)]
pub(super) struct ChangedPaths {
    /// The changed paths, by folder and then by name. A file in here is never written.
    shared: HashTrieMapSync<String, RedBlackTreeMapSync<String, ChangedPath>>,
    count: usize,
    /// The files that this overlay has handed out, which writes change in place.
    own: RefCell<HashMap<String, Arc<File>>>,
    /// The paths whose own file may be ahead of the shared one.
    ahead: HashSet<String>,
    /// The paths that have changed since this was forked. Without a fork there are none.
    since_fork: Option<BTreeSet<String>>,
}

#[derive(Clone)]
pub(super) struct ChangedPath {
    /// `None` hides what the lower directory has there.
    now: Option<FsNode>,
    pub was: Arc<Original>,
}

/// What the lower directory had at a path.
pub(super) struct Original {
    pub version: Option<PathVersion>,
    pub _charge: Charge,
}

impl ChangedPath {
    pub fn has_come_or_gone(&self) -> bool {
        self.now.is_some() != self.was.version.is_some()
    }
}

impl ChangedPaths {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, path: &str) -> Option<&ChangedPath> {
        if self.count == 0 {
            return None;
        }
        let (folder, name) = split(path);
        self.shared.get(folder)?.get(name)
    }

    /// What `path` holds, if it has been changed.
    pub fn now(&self, path: &str) -> Option<Option<FsNode>> {
        Some(match &self.get(path)?.now {
            Some(FsNode::File(shared)) => {
                let mut own = self.own.borrow_mut();
                let file = own.entry(path.into()).or_insert_with(|| shared.snapshot());
                Some(FsNode::File(file.clone()))
            }
            other => other.clone(),
        })
    }

    /// All the changed paths, in no order.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.shared.keys().flat_map(|folder| self.paths_in(folder))
    }

    pub fn paths_in(&self, folder: &str) -> impl Iterator<Item = String> {
        let names = self.shared.get(folder).into_iter().flat_map(RedBlackTreeMapSync::keys);
        names.map(move |name| join(folder, name))
    }

    pub fn since_fork(&self) -> BTreeSet<String> {
        self.since_fork.clone().unwrap_or_default()
    }

    pub fn put(&mut self, path: &str, mut now: Option<FsNode>, was: Arc<Original>) {
        self.release(path);
        if let Some(FsNode::File(file)) = &mut now {
            // A snapshot now would make the first write copy the file, so the next fork takes it.
            let own = std::mem::replace(file, File::from_bytes([].into()));
            self.own.get_mut().insert(path.into(), own);
            self.ahead.insert(path.into());
        }
        self.count += usize::from(self.get(path).is_none());
        let (folder, name) = split(path);
        if !self.shared.contains_key(folder) {
            self.shared.insert_mut(folder.into(), RedBlackTreeMapSync::default());
        }
        if let Some(names) = self.shared.get_mut(folder) {
            names.insert_mut(name.into(), ChangedPath { now, was });
        }
    }

    /// Lets the lower directory show through at `path` again.
    pub fn forget(&mut self, path: &str) {
        self.release(path);
        let (folder, name) = split(path);
        let was_there = self.shared.get_mut(folder).is_some_and(|names| names.remove_mut(name));
        self.shared.remove_mut(path);
        self.count -= usize::from(was_there);
    }

    fn release(&mut self, path: &str) {
        self.own.get_mut().remove(path);
        self.ahead.remove(path);
        self.since_fork.iter_mut().for_each(|paths| _ = paths.insert(path.into()));
    }

    pub fn fork(&mut self) -> Self {
        self.ahead.retain(|path| {
            let (folder, name) = split(path);
            let entry = self.shared.get_mut(folder).and_then(|names| names.get_mut(name));
            let Some((entry, file)) = entry.zip(self.own.get_mut().get(path)) else { return false };
            entry.now = Some(FsNode::File(file.snapshot()));
            // A guest that has it open can write to it again.
            Arc::strong_count(file) > 1
        });
        let since_fork = Some(BTreeSet::new());
        Self { shared: self.shared.clone(), count: self.count, since_fork, ..Self::default() }
    }

    /// Becomes what `fork` is now, which was forked from this.
    pub fn adopt(&mut self, fork: &mut Self) {
        let mut since_fork = self.since_fork.take();
        since_fork.iter_mut().for_each(|paths| paths.extend(fork.since_fork()));
        *self = Self { since_fork, ..fork.fork() };
    }
}
