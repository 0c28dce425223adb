//! A tree's changes over its base, and finding a path through both.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::sync::Arc;

use super::base::Base;
use super::file::File;
use super::{FsError, FsResult, join, split};
use crate::Limit;

const MAX_ENTRIES: usize = 200_000;
const MAX_LINK_HOPS: usize = 40;
pub(super) const LINK_LEAVES: &str = "it is a link that leaves the directory";

#[derive(Clone)]
pub enum Node {
    File(Arc<File>),
    /// `over_base` says that the base has a real folder at the same path.
    Folder {
        over_base: bool,
    },
    /// A link of the base. The target is absent when it would show a host path.
    Link(Option<String>),
}

/// Where a path leads, once its links are followed.
pub(super) struct Found {
    pub path: String,
    pub node: Option<Node>,
    /// Whether the base can have something at this path.
    over_base: bool,
}

pub(super) struct Changes {
    pub base: Option<Arc<Base>>,
    /// By folder, then by name. `None` hides what the base has there.
    entries: HashMap<String, BTreeMap<String, Option<Node>>>,
    count: usize,
}

impl Changes {
    pub fn new(base: Option<Arc<Base>>) -> Self {
        Self { base, entries: HashMap::new(), count: 0 }
    }

    /// A copy that shares content until either side writes.
    pub fn fork(&self) -> Self {
        let mut entries = self.entries.clone();
        for node in entries.values_mut().flat_map(BTreeMap::values_mut) {
            if let Some(Node::File(file)) = node {
                *file = file.snapshot();
            }
        }
        Self { base: self.base.clone(), entries, count: self.count }
    }

    /// Walks `path` a name at a time. Only its last name may be missing, or be left as a link.
    pub fn find(&self, path: &str, follow_last: bool) -> FsResult<Found> {
        let root = Some(Node::Folder { over_base: self.base.is_some() });
        let mut found = Found { path: String::new(), node: root, over_base: false };
        let mut above = Vec::new();
        let mut ahead: Vec<String> = names_in_reverse(path).collect();
        let mut hops = 0;
        while let Some(name) = ahead.pop() {
            let over_base = match found.node {
                Some(Node::Folder { over_base }) => over_base,
                Some(_) => return Err(ErrorKind::NotADirectory.into()),
                None => return Err(ErrorKind::NotFound.into()),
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
        Ok(found)
    }

    fn child(&self, folder: &str, over_base: bool, name: &str) -> FsResult<Found> {
        let path = join(folder, name);
        let node = match self.entries.get(folder).and_then(|entries| entries.get(name)) {
            Some(changed) => changed.clone(),
            None => self.in_base(&path, over_base)?,
        };
        Ok(Found { path, node, over_base })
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
            Some(Node::Folder { over_base }) => over_base,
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

    pub fn put_file(&mut self, at: &Found, file: Arc<File>) -> FsResult<()> {
        self.put(at, Some(Node::File(file)))
    }

    pub fn put_folder(&mut self, at: &Found) -> FsResult<()> {
        // A folder is only removed once it is empty, so the base's entries stay hidden.
        let over_base = matches!(self.in_base(&at.path, at.over_base)?, Some(Node::Folder { .. }));
        self.put(at, Some(Node::Folder { over_base }))
    }

    pub fn remove(&mut self, at: &Found) -> FsResult<()> {
        if self.in_base(&at.path, at.over_base)?.is_some() {
            return self.put(at, None);
        }
        let (folder, name) = split(&at.path);
        if let Some(Some(_)) = self.entries.get_mut(folder).and_then(|entries| entries.remove(name))
        {
            self.count -= 1;
        }
        self.entries.remove(&at.path);
        Ok(())
    }

    fn put(&mut self, at: &Found, node: Option<Node>) -> FsResult<()> {
        if node.is_some() && self.count == MAX_ENTRIES {
            return Err(Limit::count("new files in one slot", MAX_ENTRIES as u64).into());
        }
        let (folder, name) = split(&at.path);
        self.count += usize::from(node.is_some());
        let old = self.entries.entry(folder.into()).or_default().insert(name.into(), node);
        self.count -= usize::from(old.flatten().is_some());
        Ok(())
    }
}

fn names_in_reverse(path: &str) -> impl Iterator<Item = String> {
    path.rsplit('/').filter(|name| !matches!(*name, "" | ".")).map(Into::into)
}
