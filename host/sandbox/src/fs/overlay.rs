//! The content of one slot.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::file::File;
use super::filter::Secret;
use super::lower::LowerDir;
use super::quota::DiskQuota;
use super::upper::{Changes, Found, Node, admit_to};
use super::{FsError, FsResult, join, split};

/// A folder tree. Paths in it are relative, and its root is the empty path.
pub struct Overlay {
    pub(super) changes: Mutex<Changes>,
    /// The one name that may exist, for `$OUTPUT`'s folder.
    only: Option<String>,
    pub(super) space: Arc<DiskQuota>,
}

/// A callback that is given a path and what is there, just before that changes.
pub(super) type Witness<'a> = &'a dyn Fn(&str, Option<&Node>) -> FsResult<()>;

impl Overlay {
    pub fn empty(space: &Arc<DiskQuota>) -> Arc<Self> {
        Self::new(Changes::new(None, space), None, space)
    }

    /// A copy-on-write view of `base`.
    pub fn over(base: Arc<LowerDir>, space: &Arc<DiskQuota>) -> Arc<Self> {
        Self::new(Changes::new(Some(base), space), None, space)
    }

    /// A folder that takes one file, of this name.
    pub fn for_one_file(name: &str, space: &Arc<DiskQuota>) -> Arc<Self> {
        Self::new(Changes::new(None, space), Some(name.into()), space)
    }

    /// A tree that starts as this one is now, and then changes independently.
    pub fn fork(&self) -> Arc<Self> {
        Self::new(self.changes.lock().fork(), self.only.clone(), &self.space)
    }

    fn new(changes: Changes, only: Option<String>, space: &Arc<DiskQuota>) -> Arc<Self> {
        Arc::new(Self { changes: changes.into(), only, space: space.clone() })
    }

    /// Puts a snapshot of `file` at `path`, making its folders.
    pub fn add(&self, path: &str, file: &File) -> FsResult<()> {
        let mut changes = self.changes.lock();
        for (end, _) in path.match_indices('/') {
            let folder = changes.find(&path[..end], true)?;
            if folder.node.is_none() {
                changes.put_folder(&folder)?;
            }
        }
        let at = changes.find(path, false)?;
        changes.put_file(&at, file.snapshot())
    }

    /// A tree over the same base, with none of this one's changes.
    pub fn unchanged(&self) -> Arc<Self> {
        Self::new(Changes::new(self.base(), &self.space), self.only.clone(), &self.space)
    }

    pub(super) fn base(&self) -> Option<Arc<LowerDir>> {
        self.changes.lock().base.clone()
    }

    /// The readable file at `path`, if there is one.
    pub fn file(&self, path: &str) -> Option<Arc<File>> {
        let Found { path, node, .. } = self.find(path, true).ok()?;
        match node? {
            Node::File(file) if self.admit_to(&path, &file).is_ok() => Some(file),
            _ => None,
        }
    }

    /// Why the file at `path` is kept from guests, if it is a secret.
    pub fn secret_at(&self, path: &str) -> Option<Secret> {
        let Found { path, node: Some(Node::File(file)), .. } = self.find(path, true).ok()? else {
            return None;
        };
        if let Err(FsError::Secret { secret, .. }) = self.admit_to(&path, &file) {
            Some(secret)
        } else {
            None
        }
    }

    /// Fails if `file`, which is at `path`, is a secret. Returns its SHA-256 if it is the user's
    /// own.
    pub fn admit_to(&self, path: &str, file: &File) -> FsResult<Option<String>> {
        admit_to(self.base().as_deref(), path, file, &self.space)
    }

    pub fn is_folder(&self, path: &str) -> bool {
        matches!(self.find(path, true), Ok(Found { node: Some(Node::Folder { .. }), .. }))
    }

    /// The folder's entries, by name.
    pub fn list(&self, path: &str) -> FsResult<Vec<(String, Node)>> {
        let changes = self.changes.lock();
        changes.list(&changes.find(path, true)?)
    }

    /// Everything under the folder at `path`, relative to it, each folder before its entries.
    pub fn walk(&self, path: &str) -> FsResult<Vec<(String, Node)>> {
        let mut all = self.list(path)?;
        let mut next = 0;
        while let Some((folder, node)) = all.get(next).cloned() {
            if let Node::Folder { .. } = node {
                let entries = self.list(&join(path, &folder))?;
                all.extend(entries.into_iter().map(|(name, node)| (join(&folder, &name), node)));
            }
            next += 1;
        }
        Ok(all)
    }

    pub(super) fn why_hidden(&self, path: &str) -> Option<FsError> {
        self.changes.lock().why_hidden(path)
    }

    /// The hidden folders in `folder` that a real copy links to, each with its path on the host.
    pub(super) fn linked_folders(&self, folder: &str) -> Vec<(&'static str, PathBuf)> {
        self.base().map(|base| base.linked_folders(folder)).unwrap_or_default()
    }

    pub(super) fn find(&self, path: &str, follow_last: bool) -> FsResult<Found> {
        self.changes.lock().find(path, follow_last)
    }

    /// The file at `path`, made if need be, as the one that writes will change.
    pub(super) fn own_file(&self, path: &str, witness: Witness) -> FsResult<Arc<File>> {
        let mut changes = self.changes.lock();
        let at = changes.find(path, true)?;
        let file = match &at.node {
            Some(Node::File(file)) => file.clone(),
            Some(_) => return Err(ErrorKind::IsADirectory.into()),
            None => File::from_bytes([].into()),
        };
        self.allow(&changes, &at.path, &Node::File(file.clone()))?;
        witness(&at.path, at.node.as_ref())?;
        changes.put_file(&at, file.clone())?;
        Ok(file)
    }

    /// Puts `node` at `path`, over a file or an empty folder if `replace` is set.
    pub(super) fn put(
        &self,
        path: &str,
        node: &Node,
        replace: bool,
        witness: Witness,
    ) -> FsResult<()> {
        let mut changes = self.changes.lock();
        let at = changes.find(path, false)?;
        match &at.node {
            Some(_) if !replace => return Err(ErrorKind::AlreadyExists.into()),
            Some(_) => self.allow_removal(&changes, &at, is_folder(node))?,
            None => {}
        }
        self.allow_at(&changes, &at.path, node)?;
        witness(&at.path, at.node.as_ref())?;
        match node {
            Node::File(file) => changes.put_file(&at, file.clone()),
            _ => changes.put_folder(&at),
        }?;
        if let Node::Folder { modified, .. } = node {
            changes.set_folder_time(&at.path, *modified);
        }
        Ok(())
    }

    /// Says whether [`Self::put`] could be allowed, for a `path` that has no links in it.
    pub(super) fn allow_put(&self, path: &str, node: &Node) -> FsResult<()> {
        self.allow_at(&self.changes.lock(), path, node)
    }

    /// Says whether `node` could be moved away from `path`, which has no links in it.
    pub(super) fn allow_move(&self, path: &str, node: &Node) -> FsResult<()> {
        let changes = self.changes.lock();
        self.allow(&changes, path, node)
            .and_then(|()| self.allow_leaving(&changes, path, Some(node)))
    }

    /// For each of `entries`, the permission bits of the users that its folders keep out. The
    /// entries are `top` and what is under it, relative to it, each folder before its own.
    pub(super) fn shut_out(&self, top: &str, entries: &[(String, Node)]) -> FsResult<Vec<u32>> {
        let base = self.base();
        let mut by_folder = HashMap::new();
        let mut all = Vec::new();
        for (path, node) in entries {
            let mut bits = by_folder.get(split(path).0).copied().unwrap_or(0);
            if let (Some(base), Node::Folder { over_base: true, .. }) = (&base, node) {
                bits |= base.shut_out_of(&join(top, path))?;
            }
            by_folder.insert(path.as_str(), bits);
            all.push(bits);
        }
        Ok(all)
    }

    fn allow_leaving(&self, changes: &Changes, path: &str, node: Option<&Node>) -> FsResult<()> {
        match (&changes.base, node) {
            (Some(base), Some(Node::Folder { over_base: true, .. })) => base.allow_removal(path),
            _ => Ok(()),
        }
    }

    /// Removes a file or a link, or with `folder`, an empty folder.
    pub(super) fn remove(&self, path: &str, folder: bool, witness: Witness) -> FsResult<()> {
        let mut changes = self.changes.lock();
        let at = changes.find(path, false)?;
        self.allow_removal(&changes, &at, folder)?;
        witness(&at.path, at.node.as_ref())?;
        changes.remove(&at)
    }

    /// Says whether `node`, which is at `path`, can be changed.
    fn allow(&self, changes: &Changes, path: &str, node: &Node) -> FsResult<()> {
        if let Node::File(file) = node {
            changes.admit_to(path, file)?;
        }
        self.allow_at(changes, path, node)
    }

    /// Says whether `path` can come to hold `node`.
    fn allow_at(&self, changes: &Changes, path: &str, node: &Node) -> FsResult<()> {
        if let Node::Link(_) = node {
            return Err(FsError::Denied(NO_LINKS));
        }
        if self.only.as_ref().is_some_and(|only| only != path || is_folder(node)) {
            return Err(FsError::Denied("$OUTPUT's folder takes that one file"));
        }
        changes.base.as_ref().map_or(Ok(()), |base| base.allow_change(path, is_folder(node)))
    }

    fn allow_removal(&self, changes: &Changes, at: &Found, folder: bool) -> FsResult<()> {
        match (&at.node, folder) {
            _ if at.path.is_empty() => Err(FsError::Denied("it is a slot's own folder")),
            (None, _) => Err(ErrorKind::NotFound.into()),
            (Some(Node::Folder { .. }), false) => Err(ErrorKind::IsADirectory.into()),
            (Some(Node::Folder { .. }), true) => {
                if !changes.list(at)?.is_empty() {
                    return Err(ErrorKind::DirectoryNotEmpty.into());
                }
                self.allow_leaving(changes, &at.path, at.node.as_ref())
            }
            (Some(_), true) => Err(ErrorKind::NotADirectory.into()),
            (Some(Node::Link(_)), false) => Ok(()),
            (Some(file), false) => self.allow(changes, &at.path, file),
        }
    }
}

pub(crate) const NO_LINKS: &str = "links cannot be made or moved";

pub(super) fn is_folder(node: &Node) -> bool {
    matches!(node, Node::Folder { .. })
}
