//! The bytes that guests wrote to one file: in memory while they are few, and then in scratch.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tempfile::{NamedTempFile, TempPath};
use tokio::sync::OwnedSemaphorePermit;

use super::FsResult;
use super::quota::{Charge, DiskQuota};

const MAX_BYTES_IN_MEMORY: u64 = 16 << 10;

/// The bytes of one file. Dropping them deletes their scratch file.
pub(super) struct WrittenBytes {
    storage: Storage,
    charge: Charge,
}

enum Storage {
    Memory { bytes: Vec<u8>, _permit: OwnedSemaphorePermit },
    Scratch(TempPath),
}

impl WrittenBytes {
    pub fn new(quota: &Arc<DiskQuota>) -> io::Result<Self> {
        let storage = match quota.in_memory.clone().try_acquire_owned() {
            Ok(_permit) => Storage::Memory { bytes: Vec::new(), _permit },
            Err(_) => scratch_file(quota, &[])?,
        };
        Ok(Self { storage, charge: Charge::nothing(quota) })
    }

    /// Prepares for a change that leaves `len` bytes. Holes are charged too.
    pub fn make_room(&mut self, len: u64) -> FsResult<()> {
        self.charge.set(len)?;
        match &mut self.storage {
            Storage::Memory { bytes, .. } if len <= MAX_BYTES_IN_MEMORY => {
                bytes.resize(len as usize, 0)
            }
            Storage::Memory { bytes, .. } => {
                self.storage = scratch_file(&self.charge.quota, bytes)?
            }
            Storage::Scratch(_) => {}
        }
        Ok(())
    }

    pub fn set_len(&mut self, len: u64) -> io::Result<()> {
        match &self.storage {
            // `make_room` has resized the bytes already.
            Storage::Memory { .. } => Ok(()),
            Storage::Scratch(path) => fs::File::options().write(true).open(path)?.set_len(len),
        }
    }

    pub fn write_at(&mut self, offset: u64, new: &[u8]) -> io::Result<()> {
        match &mut self.storage {
            Storage::Memory { bytes, .. } => (&mut bytes[offset as usize..]).write_all(new),
            Storage::Scratch(path) => {
                fs::File::options().write(true).open(path)?.write_all_at(new, offset)
            }
        }
    }

    pub fn fill(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match &self.storage {
            Storage::Memory { bytes, .. } => {
                io::Read::read_exact(&mut &bytes[offset as usize..], buffer)
            }
            Storage::Scratch(path) => fs::File::open(path)?.read_exact_at(buffer, offset),
        }
    }
}

fn scratch_file(quota: &DiskQuota, bytes: &[u8]) -> io::Result<Storage> {
    let mut file = NamedTempFile::new_in(&quota.folder)?;
    file.write_all(bytes)?;
    Ok(Storage::Scratch(file.into_temp_path()))
}
