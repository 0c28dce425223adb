//! Scratch storage, charged as it is written.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tempfile::TempPath;

use super::FsResult;
use crate::Limit;

/// A budget of bytes in a private host folder.
pub struct Space {
    folder: PathBuf,
    name: &'static str,
    limit: u64,
    used: AtomicU64,
    whole: Option<Arc<Space>>,
}

impl Space {
    /// `name` is how the limit is called when it is hit.
    pub fn new(folder: &Path, name: &'static str, limit: u64) -> Arc<Self> {
        Arc::new(Self { folder: folder.into(), name, limit, used: 0.into(), whole: None })
    }

    /// A smaller budget, whose use also counts against this one.
    pub fn part(self: &Arc<Self>, name: &'static str, limit: u64) -> Arc<Self> {
        let (folder, whole) = (self.folder.clone(), Some(self.clone()));
        Arc::new(Self { folder, name, limit, used: 0.into(), whole })
    }

    fn charge(&self, bytes: u64) -> Result<(), Limit> {
        let grow = |used: u64| used.checked_add(bytes).filter(|total| *total <= self.limit);
        if self.used.fetch_update(Relaxed, Relaxed, grow).is_err() {
            return Err(Limit::bytes(self.name, self.limit));
        }
        self.whole.as_ref().map_or(Ok(()), |whole| whole.charge(bytes)).inspect_err(|_| {
            self.used.fetch_sub(bytes, Relaxed);
        })
    }

    fn release(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
        if let Some(whole) = &self.whole {
            whole.release(bytes);
        }
    }
}

/// One scratch file. Dropping it deletes it and frees its share of the space.
pub(super) struct Blob {
    path: TempPath,
    charged: u64,
    space: Arc<Space>,
}

impl Blob {
    pub fn new(space: &Arc<Space>) -> FsResult<Self> {
        let path = tempfile::NamedTempFile::new_in(&space.folder)?.into_temp_path();
        Ok(Self { path, charged: 0, space: space.clone() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the file for a change after which it has `len` bytes. Holes are charged too.
    pub fn open_for(&mut self, len: u64) -> FsResult<fs::File> {
        match len.checked_sub(self.charged) {
            Some(growth) => self.space.charge(growth)?,
            None => self.space.release(self.charged - len),
        }
        self.charged = len;
        Ok(fs::File::options().write(true).open(&self.path)?)
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        self.space.release(self.charged);
    }
}
