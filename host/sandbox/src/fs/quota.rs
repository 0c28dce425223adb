//! Scratch storage, charged as it is written.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::Semaphore;

use crate::limits::{Ends, Limit};

const MAX_FILES_IN_MEMORY: usize = 1024;

/// A budget of bytes in a private host folder.
pub struct DiskQuota {
    pub(super) folder: PathBuf,
    /// There is one permit for each small file that may be held in memory instead.
    pub(super) in_memory: Arc<Semaphore>,
    pub(super) limit: u64,
    /// The error for a write that would pass the limit.
    passed: Limit,
    used: Arc<AtomicU64>,
    whole: Option<Arc<DiskQuota>>,
}

impl DiskQuota {
    /// A run's whole budget. Whatever else writes for the run adds its bytes to `used`.
    pub fn new(folder: &Path, limit: u64, used: Arc<AtomicU64>) -> Arc<Self> {
        let passed = Limit::bytes("the run's files (--max-disk)", limit).ending(Ends::Run);
        let in_memory = Semaphore::new(MAX_FILES_IN_MEMORY).into();
        Arc::new(Self { folder: folder.into(), in_memory, limit, passed, used, whole: None })
    }

    /// A smaller budget, whose use also counts against this one.
    pub fn part(self: &Arc<Self>, name: &'static str, limit: u64) -> Arc<Self> {
        let folder = self.folder.clone();
        let whole = Some(self.clone());
        let passed = Limit::bytes(name, limit).ending(Ends::Stage);
        let in_memory = self.in_memory.clone();
        Arc::new(Self { folder, in_memory, limit, passed, used: Arc::default(), whole })
    }

    /// Takes `bytes` of the budget until the result is dropped.
    pub fn reserve(self: &Arc<Self>, bytes: u64) -> Result<Charge, Limit> {
        self.charge(bytes).map(|()| Charge { quota: self.clone(), bytes })
    }

    /// Charges the run's budget, but not a part's, for what the host keeps about a file.
    pub(super) fn overhead(self: &Arc<Self>, bytes: u64) -> Result<Charge, Limit> {
        self.whole.as_ref().unwrap_or(self).reserve(bytes)
    }

    fn charge(&self, bytes: u64) -> Result<(), Limit> {
        let grow = |used: u64| used.checked_add(bytes).filter(|total| *total <= self.limit);
        if self.used.fetch_update(Relaxed, Relaxed, grow).is_err() {
            return Err(self.passed.clone());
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

/// A share of a quota, freed when dropped.
pub struct Charge {
    pub(super) quota: Arc<DiskQuota>,
    bytes: u64,
}

impl Charge {
    pub(super) fn nothing(quota: &Arc<DiskQuota>) -> Self {
        Self { quota: quota.clone(), bytes: 0 }
    }

    pub(super) fn set(&mut self, bytes: u64) -> Result<(), Limit> {
        match bytes.checked_sub(self.bytes) {
            Some(growth) => self.quota.charge(growth)?,
            None => self.quota.release(self.bytes - bytes),
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.quota.release(self.bytes);
    }
}
