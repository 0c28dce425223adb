//! The content of one slot.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::sync::Arc;

use parking_lot::Mutex;

use super::digest::Digest;
use super::file::File;
use super::filter::Secret;
use super::lower::LowerDir;
use super::node::FsNode;
use super::quota::DiskQuota;
use super::upper::{Resolved, UpperLayer, admit_to};
use super::{FsError, FsResult, join, split};

/// A folder tree. Paths in it are relative, and its root is the empty path.
pub struct Overlay {
    pub(super) upper: Mutex<UpperLayer>,
    /// The one name that may exist, for `$OUTPUT`'s folder.
    only: Option<String>,
    pub(super) quota: Arc<DiskQuota>,
}

/// A callback that is given a path and what is there, just before that changes.
pub(super) type Witness<'a> = &'a dyn Fn(&str, Option<&FsNode>) -> FsResult<()>;

impl Overlay {
    pub fn empty(quota: &Arc<DiskQuota>) -> Arc<Self> {
        Self::new(UpperLayer::new(None, quota), None, quota)
    }

    /// A copy-on-write view of `lower`.
    pub fn over(lower: Arc<LowerDir>, quota: &Arc<DiskQuota>) -> Arc<Self> {
        Self::new(UpperLayer::new(Some(lower), quota), None, quota)
    }

    /// A folder that takes one file, of this name.
    pub fn for_one_file(name: &str, quota: &Arc<DiskQuota>) -> Arc<Self> {
        Self::new(UpperLayer::new(None, quota), Some(name.into()), quota)
    }

    /// An overlay that starts as this one is now, and then changes independently.
    pub fn fork(&self) -> Arc<Self> {
        Self::new(self.upper.lock().fork(), self.only.clone(), &self.quota)
    }

    fn new(upper: UpperLayer, only: Option<String>, quota: &Arc<DiskQuota>) -> Arc<Self> {
        Arc::new(Self { upper: upper.into(), only, quota: quota.clone() })
    }

    /// Puts a snapshot of `file` at `path`, making its folders.
    pub fn add(&self, path: &str, file: &File) -> FsResult<()> {
        let mut upper = self.upper.lock();
        for (end, _) in path.match_indices('/') {
            let folder = upper.find(&path[..end], true)?;
            if folder.node.is_none() {
                upper.put_folder(&folder)?;
            }
        }
        let at = upper.find(path, false)?;
        upper.put_file(&at, file.snapshot())
    }

    /// An overlay over the same lower directory, with none of this one's changes.
    pub fn unchanged(&self) -> Arc<Self> {
        Self::new(UpperLayer::new(self.lower(), &self.quota), self.only.clone(), &self.quota)
    }

    pub(super) fn lower(&self) -> Option<Arc<LowerDir>> {
        self.upper.lock().lower.clone()
    }

    /// The readable file at `path`, if there is one.
    pub fn file(&self, path: &str) -> Option<Arc<File>> {
        let Resolved { path, node, .. } = self.find(path, true).ok()?;
        match node? {
            FsNode::File(file) if self.admit_to(&path, &file).is_ok() => Some(file),
            _ => None,
        }
    }

    /// Where `path` leads, once its links are followed.
    pub fn real_path(&self, path: &str) -> FsResult<String> {
        Ok(self.find(path, true)?.path)
    }

    /// Why the file at `path` is kept from guests, if it is a secret.
    pub fn secret_at(&self, path: &str) -> Option<Secret> {
        let Resolved { path, node: Some(FsNode::File(file)), .. } = self.find(path, true).ok()?
        else {
            return None;
        };
        if let Err(FsError::Secret { secret, .. }) = self.admit_to(&path, &file) {
            Some(secret)
        } else {
            None
        }
    }

    /// Fails if `file`, which is at `path`, is a secret. Returns its digest if it is the user's
    /// own.
    pub fn admit_to(&self, path: &str, file: &File) -> FsResult<Option<Digest>> {
        admit_to(self.lower().as_deref(), path, file, &self.quota)
    }

    pub fn is_folder(&self, path: &str) -> bool {
        matches!(self.find(path, true), Ok(Resolved { node: Some(FsNode::Folder { .. }), .. }))
    }

    /// The folder's entries, by name.
    pub fn list(&self, path: &str) -> FsResult<Vec<(String, FsNode)>> {
        let upper = self.upper.lock();
        upper.list(&upper.find(path, true)?)
    }

    /// Everything under the folder at `path`, relative to it, each folder before its entries.
    pub fn walk(&self, path: &str) -> FsResult<Vec<(String, FsNode)>> {
        let mut all = self.list(path)?;
        let mut next = 0;
        while let Some((folder, node)) = all.get(next).cloned() {
            if let FsNode::Folder { .. } = node {
                let entries = self.list(&join(path, &folder))?;
                all.extend(entries.into_iter().map(|(name, node)| (join(&folder, &name), node)));
            }
            next += 1;
        }
        Ok(all)
    }

    pub(super) fn why_hidden(&self, path: &str) -> Option<FsError> {
        self.upper.lock().why_hidden(path)
    }

    pub(super) fn find(&self, path: &str, follow_last: bool) -> FsResult<Resolved> {
        self.upper.lock().find(path, follow_last)
    }

    /// The file at `path`, made if need be, as the one that writes will change.
    pub(super) fn own_file(&self, path: &str, witness: Witness) -> FsResult<Arc<File>> {
        let mut upper = self.upper.lock();
        let at = upper.find(path, true)?;
        let file = match &at.node {
            Some(FsNode::File(file)) => file.clone(),
            Some(_) => return Err(ErrorKind::IsADirectory.into()),
            None => File::from_bytes([].into()),
        };
        self.allow(&upper, &at.path, &FsNode::File(file.clone()))?;
        witness(&at.path, at.node.as_ref())?;
        upper.put_file(&at, file.clone())?;
        Ok(file)
    }

    /// Puts `node` at `path`, over a file or an empty folder if `replace` is set.
    pub(super) fn put(
        &self,
        path: &str,
        node: &FsNode,
        replace: bool,
        witness: Witness,
    ) -> FsResult<()> {
        let mut upper = self.upper.lock();
        let at = upper.find(path, false)?;
        match &at.node {
            Some(_) if !replace => return Err(ErrorKind::AlreadyExists.into()),
            Some(_) => self.allow_removal(&upper, &at, is_folder(node))?,
            None => {}
        }
        self.allow_at(&upper, &at.path, node)?;
        witness(&at.path, at.node.as_ref())?;
        match node {
            FsNode::File(file) => upper.put_file(&at, file.clone()),
            _ => upper.put_folder(&at),
        }?;
        if let FsNode::Folder { modified, .. } = node {
            upper.set_folder_time(&at.path, *modified);
        }
        Ok(())
    }

    /// Says whether [`Self::put`] could be allowed, for a `path` that has no links in it.
    pub(super) fn allow_put(&self, path: &str, node: &FsNode) -> FsResult<()> {
        self.allow_at(&self.upper.lock(), path, node)
    }

    /// Says whether `node` could be moved away from `path`, which has no links in it.
    pub(super) fn allow_move(&self, path: &str, node: &FsNode) -> FsResult<()> {
        let upper = self.upper.lock();
        self.allow(&upper, path, node).and_then(|()| self.allow_leaving(&upper, path, Some(node)))
    }

    /// For each of `entries`, the permission bits of the users that its folders keep out. The
    /// entries are `top` and what is under it, relative to it, each folder before its own.
    pub(super) fn shut_out(&self, top: &str, entries: &[(String, FsNode)]) -> FsResult<Vec<u32>> {
        let lower = self.lower();
        let mut by_folder = HashMap::new();
        let mut all = Vec::new();
        for (path, node) in entries {
            let mut bits = by_folder.get(split(path).0).copied().unwrap_or(0);
            if let (Some(lower), FsNode::Folder { over_lower: true, .. }) = (&lower, node) {
                bits |= lower.shut_out_of(&join(top, path))?;
            }
            by_folder.insert(path.as_str(), bits);
            all.push(bits);
        }
        Ok(all)
    }

    fn allow_leaving(&self, upper: &UpperLayer, path: &str, node: Option<&FsNode>) -> FsResult<()> {
        match (&upper.lower, node) {
            (Some(lower), Some(FsNode::Folder { over_lower: true, .. })) => {
                lower.allow_removal(path)
            }
            _ => Ok(()),
        }
    }

    /// Removes a file or a link, or with `folder`, an empty folder.
    pub(super) fn remove(&self, path: &str, folder: bool, witness: Witness) -> FsResult<()> {
        let mut upper = self.upper.lock();
        let at = upper.find(path, false)?;
        self.allow_removal(&upper, &at, folder)?;
        witness(&at.path, at.node.as_ref())?;
        upper.remove(&at)
    }

    /// Says whether `node`, which is at `path`, can be changed.
    fn allow(&self, upper: &UpperLayer, path: &str, node: &FsNode) -> FsResult<()> {
        if let FsNode::File(file) = node {
            upper.admit_to(path, file)?;
        }
        self.allow_at(upper, path, node)
    }

    /// Says whether `path` can come to hold `node`.
    fn allow_at(&self, upper: &UpperLayer, path: &str, node: &FsNode) -> FsResult<()> {
        if let FsNode::Link(_) = node {
            return Err(FsError::Denied(NO_LINKS));
        }
        if self.only.as_ref().is_some_and(|only| only != path || is_folder(node)) {
            return Err(FsError::Denied("$OUTPUT's folder takes that one file"));
        }
        upper.lower.as_ref().map_or(Ok(()), |lower| lower.allow_change(path, is_folder(node)))
    }

    fn allow_removal(&self, upper: &UpperLayer, at: &Resolved, folder: bool) -> FsResult<()> {
        match (&at.node, folder) {
            _ if at.path.is_empty() => Err(FsError::Denied("it is a slot's own folder")),
            (None, _) => Err(ErrorKind::NotFound.into()),
            (Some(FsNode::Folder { .. }), false) => Err(ErrorKind::IsADirectory.into()),
            (Some(FsNode::Folder { .. }), true) => {
                if !upper.list(at)?.is_empty() {
                    return Err(ErrorKind::DirectoryNotEmpty.into());
                }
                self.allow_leaving(upper, &at.path, at.node.as_ref())
            }
            (Some(_), true) => Err(ErrorKind::NotADirectory.into()),
            (Some(FsNode::Link(_)), false) => Ok(()),
            (Some(file), false) => self.allow(upper, &at.path, file),
        }
    }
}

/// Why a link is refused, in the words of the record.
pub const NO_LINKS: &str = "links cannot be made or moved";

pub(super) fn is_folder(node: &FsNode) -> bool {
    matches!(node, FsNode::Folder { .. })
}
