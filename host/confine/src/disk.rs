//! The bound on what commands keep on the disk.
//!
//! Measuring a build folder takes long. So it is measured only now and then, and when the whole
//! filesystem has filled by enough for the bound to be passed.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use walkdir::{DirEntry, WalkDir};

/// What an entry costs though it be empty.
const ENTRY_BYTES: u64 = 4096;
const MEASURE_EVERY: Duration = Duration::from_secs(5);

/// A folder that commands write in, and how full it is.
pub struct DiskUse {
    folder: PathBuf,
    /// What the caller has put there itself, which does not count.
    pub allowance_bytes: u64,
    /// What commands have left there, by the last measurement and the filesystem's growth since.
    estimate_bytes: u64,
}

impl DiskUse {
    pub fn of(folder: PathBuf) -> Self {
        Self { folder, allowance_bytes: 0, estimate_bytes: 0 }
    }

    fn filesystem_bytes(&self) -> io::Result<u64> {
        let found = rustix::fs::statvfs(&self.folder)?;
        let entries = found.f_files.saturating_sub(found.f_ffree);
        let blocks = found.f_blocks.saturating_sub(found.f_bfree);
        Ok(blocks
            .saturating_mul(found.f_frsize)
            .saturating_add(entries.saturating_mul(ENTRY_BYTES)))
    }

    /// Returns `None` if a command has put part of a folder out of reach.
    fn measure(&self) -> Option<u64> {
        let mut total: u64 = 0;
        // An overlay keeps a folder of its own that nobody may enter.
        let entries = WalkDir::new(&self.folder).into_iter();
        let is_overlays = |it: &DirEntry| it.depth() <= 3 && it.path().ends_with("work/work");
        for entry in entries.filter_entry(|entry| !is_overlays(entry)) {
            match entry.and_then(|entry| entry.metadata()).map_err(io::Error::from) {
                Ok(found) if found.is_dir() => total += ENTRY_BYTES,
                // A build links many of its files twice.
                Ok(found) => total += found.blocks() * 512 / found.nlink().max(1) + ENTRY_BYTES,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(_) => return None,
            }
        }
        Some(total.saturating_sub(self.allowance_bytes))
    }
}

pub(crate) struct DiskWatch<'a> {
    disk: &'a mut DiskUse,
    most_bytes: u64,
    filesystem_bytes: u64,
    measured: Instant,
}

impl<'a> DiskWatch<'a> {
    pub fn start(disk: &'a mut DiskUse, most_bytes: u64) -> io::Result<Self> {
        let filesystem_bytes = disk.filesystem_bytes()?;
        Ok(Self { disk, most_bytes, filesystem_bytes, measured: Instant::now() })
    }

    pub fn is_over_limit(&mut self) -> io::Result<bool> {
        let now = self.disk.filesystem_bytes()?;
        let growth = now.saturating_sub(std::mem::replace(&mut self.filesystem_bytes, now));
        self.disk.estimate_bytes = self.disk.estimate_bytes.saturating_add(growth);
        if self.disk.estimate_bytes > self.most_bytes || self.measured.elapsed() > MEASURE_EVERY {
            self.disk.estimate_bytes = self.disk.measure().unwrap_or(self.disk.estimate_bytes);
            self.measured = Instant::now();
        }
        Ok(self.disk.estimate_bytes > self.most_bytes)
    }
}
