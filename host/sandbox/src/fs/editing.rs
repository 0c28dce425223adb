//! What the host asks of an overlay, and does to it, to compare it with another or merge one into
//! it.
//! No link is followed here.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::SystemTime;

use super::FsResult;
use super::file::File;
use super::filter::Secret;
use super::node::FsNode;
use super::overlay::{Overlay, Witness, is_folder};

const UNSEEN: Witness = &|_, _| Ok(());

impl Overlay {
    /// What is at `path`, if only real folders lead to it.
    pub fn entry(&self, path: &str) -> FsResult<Option<FsNode>> {
        for (end, _) in path.match_indices('/') {
            if !self.find(&path[..end], false)?.node.as_ref().is_some_and(is_folder) {
                return Ok(None);
            }
        }
        Ok(self.find(path, false)?.node)
    }

    /// Whether a user's file at `path` would be kept from guests, whether or not there is one.
    pub fn withholds(&self, path: &str) -> bool {
        self.lower().is_some_and(|lower| lower.withholds(path))
    }

    /// Whether git ignores `path`, revealed or not, or it is protected.
    pub fn ignores(&self, path: &str, is_folder: bool) -> bool {
        self.lower().is_some_and(|lower| lower.ignores(path, is_folder))
    }

    /// What would make a user's file at `path` with this content a secret, whether or not it is
    /// revealed.
    pub fn secret_in(&self, path: &str, content: impl Read) -> io::Result<Option<Secret>> {
        self.lower().map_or(Ok(None), |lower| lower.secret_in(path, content))
    }

    /// As [`Self::secret_in`], but going by the content alone.
    pub fn secret_by_content(&self, path: &str, content: impl Read) -> io::Result<Option<Secret>> {
        self.lower().map_or(Ok(None), |lower| lower.secret_by_content(path, content))
    }

    /// Whether the operator has opened that `secret` at `path`.
    pub fn reveals(&self, path: &str, secret: Secret) -> bool {
        self.lower().is_some_and(|lower| lower.is_revealed(path, secret))
    }

    /// Puts a snapshot of `file` at `path`, over any file or link.
    pub fn set_file(&self, path: &str, file: &File) -> FsResult<()> {
        self.put(path, &FsNode::File(file.snapshot()), true, UNSEEN)
    }

    pub fn set_mode(&self, path: &str, bits: u32) -> FsResult<()> {
        let file = self.own_file(path, UNSEEN)?;
        file.detach(&self.quota)?;
        file.set_mode(file.mode().set_to(bits));
        Ok(())
    }

    pub fn make_folder(&self, path: &str) -> FsResult<()> {
        self.put(path, &FsNode::NEW_FOLDER, false, UNSEEN)
    }

    /// Removes the file, the link or the empty folder at `path`, if there is one.
    pub fn discard(&self, path: &str) -> FsResult<()> {
        self.entry(path)?.map_or(Ok(()), |node| self.remove(path, is_folder(&node), UNSEEN))
    }

    /// A file with the mode of `like` that holds `bytes`, charged to this overlay's quota.
    pub fn rewritten(&self, like: &File, bytes: &[u8]) -> FsResult<Arc<File>> {
        let file = like.snapshot();
        file.resize(0, &self.quota)?;
        file.write(None, bytes, &self.quota)?;
        Ok(file)
    }

    /// Makes this overlay, in one step, what `fork` is now, which was forked from it.
    pub fn adopt(&self, fork: &Self) {
        self.upper.lock().adopt(&mut fork.upper.lock());
    }
}

impl File {
    /// When the user last wrote the file, if it is still the user's own.
    pub fn modified_on_host(&self) -> Option<SystemTime> {
        self.is_on_host().then(|| self.modified())
    }

    /// The file's mode, as guests see it.
    pub fn permissions(&self) -> u32 {
        self.mode().shown()
    }

    pub fn is_executable(&self) -> bool {
        self.permissions() & 0o100 != 0
    }
}
