//! What the host asks of a mount table, and does to it, to reuse a stage's work in another run.

use std::borrow::Cow;
use std::io::{ErrorKind, Read};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::journal::PathContent;
use super::listing::LowerListing;
use super::look::{ALL_BELOW, Look, PathSummary};
use super::mounts::{Mounts, absolute};
use super::node::FsNode;
use super::overlay::{NO_LINKS, Overlay};
use super::upper::Resolved;
use super::{FsError, FsResult, join};

impl Mounts {
    /// What is at `path`. A path that leads through a link, or cannot be read, holds nothing.
    pub fn content_at(&self, path: &str) -> PathContent {
        let Some(node) = self.plain_node(path) else {
            self.note_failure(path, &ErrorKind::NotFound.into());
            return PathContent::Nothing;
        };
        if let FsNode::File(file) = &node
            && let Err(error) = self.read(path, file)
        {
            self.note_failure(path, &error);
            return PathContent::Nothing;
        }
        PathContent::of(Some(&node)).unwrap_or(PathContent::Nothing)
    }

    /// What a stage that asked about `path` now would be recorded to have found.
    pub fn look(&self, path: &str) -> Look {
        let Some((mount, inner)) = self.mount_of(path) else { return Look::default() };
        if path.ends_with(ALL_BELOW) {
            let lower = mount.overlay.lower_listing(&CancellationToken::new());
            lower.and_then(|lower| mount.overlay.look_at_all(lower.into())).unwrap_or_default()
        } else if path.ends_with('/') {
            mount.overlay.look_into(inner.trim_end_matches('/'), None)
        } else {
            mount.overlay.look(inner, None)
        }
    }

    /// Notes in the journal that the folder at `path` was listed, if there is one.
    pub fn note_listing(&self, path: &str) {
        let _ = self.list(path);
    }

    /// Whether the run has made or removed `path`.
    pub fn has_come_or_gone(&self, path: &str) -> bool {
        self.mount_of(path)
            .is_some_and(|(mount, inner)| mount.overlay.upper.lock().has_come_or_gone(inner))
    }

    /// The paths in `folder` that the run has made or removed.
    pub fn come_or_gone_in(&self, folder: &str) -> Vec<String> {
        let Some((mount, inner)) = self.mount_of(folder) else { return Vec::new() };
        let paths = mount.overlay.upper.lock().come_or_gone_in(inner);
        paths.iter().map(|path| join(&mount.at, path)).collect()
    }

    fn plain_node(&self, path: &str) -> Option<FsNode> {
        let (found, node) = self.node(&absolute("/", path).ok()?, false).ok()?;
        (found == path).then_some(node)
    }

    /// Makes `path` a file with this content and mode, and the folders that lead to it.
    pub fn restore_file(
        &self,
        path: &str,
        mut content: impl Read,
        mode: Option<u32>,
    ) -> FsResult<()> {
        self.restore_folder(path.rsplit_once('/').unwrap_or_default().0)?;
        if !matches!(self.plain_node(path), Some(FsNode::File(_))) {
            self.discard(path)?;
        }
        let (file, quota) = self.write(&absolute("/", path)?)?;
        file.resize(0, &quota)?;
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = content.read(&mut buffer)? {
            file.write(None, &buffer[..count], &quota)?;
        }
        mode.into_iter().for_each(|mode| file.set_mode(file.mode().set_to(mode)));
        Ok(())
    }

    /// Does what a guest's `chmod +x` or `chmod -x` would to the file at `path`.
    pub fn set_executable(&self, path: &str, is_executable: bool) -> FsResult<()> {
        let Some(FsNode::File(file)) = self.plain_node(path) else { return Ok(()) };
        let bits = file.permissions();
        let wanted = if is_executable { bits | 0o100 | (bits & 0o044) >> 2 } else { bits & !0o111 };
        if file.is_executable() != is_executable {
            self.set_mode(path, wanted)?;
        }
        Ok(())
    }

    /// Makes `path` a folder, and those that lead to it.
    pub fn restore_folder(&self, path: &str) -> FsResult<()> {
        let path = absolute("/", path)?;
        for end in path.match_indices('/').map(|(at, _)| at).skip(1).chain([path.len()]) {
            if !matches!(self.plain_node(&path[..end]), Some(FsNode::Folder { .. })) {
                self.discard(&path[..end])?;
                self.make_folder(&path[..end])?;
            }
        }
        Ok(())
    }

    /// Removes the file, the link or the empty folder at `path`, if there is one.
    pub fn discard(&self, path: &str) -> FsResult<()> {
        self.plain_node(path)
            .map_or(Ok(()), |node| self.remove(path, matches!(node, FsNode::Folder { .. })))
    }

    /// The target of the link that the user's own directory has at `path`, if it has one.
    pub fn users_link(&self, path: &str) -> Option<String> {
        let (mount, inner) = self.mount_of(path)?;
        let FsNode::Link(target) = mount.overlay.unchanged().entry(inner).ok()?? else {
            return None;
        };
        target
    }

    /// Undoes whatever has taken the place of the user's own link at `path`.
    pub fn put_back_link(&self, path: &str) -> FsResult<()> {
        self.users_link(path).ok_or(FsError::Denied(NO_LINKS))?;
        self.restore_folder(path.rsplit_once('/').unwrap_or_default().0)?;
        self.discard(path)?;
        let (mount, inner) = self.writable(path)?;
        self.witness(mount)(inner, None)?;
        mount.overlay.upper.lock().changed.forget(inner);
        Ok(())
    }

    /// Removes all that is in the mount `at`.
    pub fn empty(&self, at: &str) -> FsResult<()> {
        let (mount, _) = self.mount_of(at).ok_or(FsError::from(ErrorKind::NotFound))?;
        mount.overlay.walk("")?.iter().rev().try_for_each(|(path, _)| self.discard(&join(at, path)))
    }
}

impl Overlay {
    /// What is at `path`. `found` is that path's entry, if the caller has it.
    pub(super) fn look(&self, path: &str, found: Option<&Resolved>) -> Look {
        // Most files are as the lower directory has them, which saves looking twice.
        if let Some(Resolved { node: node @ Some(FsNode::File(file)), path: resolved, .. }) = found
            && resolved == path
            && file.is_on_host()
        {
            return Look { in_lower: PathSummary::of(node.as_ref()), in_view: None };
        }
        let in_lower = self.unchanged().summary_at(path);
        let is_changed = !self.upper.lock().is_empty();
        let in_view = is_changed.then(|| self.summary_at(path)).filter(|found| *found != in_lower);
        Look { in_lower, in_view }
    }

    fn summary_at(&self, path: &str) -> PathSummary {
        match self.find(path, true) {
            Ok(found) if found.path != path => PathSummary::LinkTo(found.path),
            found => PathSummary::of(found.ok().and_then(|found| found.node).as_ref()),
        }
    }

    /// Hashes of all that is in the overlay, for the path that ends in [`ALL_BELOW`].
    pub fn look_at_all(&self, lower: Arc<LowerListing>) -> FsResult<Look> {
        let listing = self.listing(lower, |_| true)?;
        let in_lower = PathSummary::Entries { sha256: listing.lower.sha256().into() };
        let is_changed = !listing.changes().is_empty();
        let in_view = is_changed.then(|| PathSummary::Entries { sha256: listing.sha256() });
        Ok(Look { in_lower, in_view })
    }

    /// A hash of the names that the lower directory has in the folder at `path`. `listed` are
    /// that folder's entries in this overlay, if the caller has them.
    pub(super) fn look_into(&self, path: &str, listed: Option<&[(String, FsNode)]>) -> Look {
        let entries: Cow<_> = match listed.filter(|_| self.upper.lock().shows_lower_folder(path)) {
            Some(listed) => listed.into(),
            None => self.unchanged().list(path).unwrap_or_default().into(),
        };
        let entries = entries.iter().map(|(name, node)| match node {
            FsNode::File(file) => format!("{name}/{}\0", file.size().min(1)),
            FsNode::Folder { .. } => format!("{name}/\0"),
            FsNode::Link(target) => format!("{name}//{}\0", target.as_deref().unwrap_or_default()),
        });
        let sha256 = hex::encode(Sha256::digest(String::from_iter(entries)));
        Look { in_lower: PathSummary::Entries { sha256 }, in_view: None }
    }
}
