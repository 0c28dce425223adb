//! The lock that lets one command at a time write to a directory.

use std::fs::{File, TryLockError};
use std::path::Path;

/// While it is held, nobody else applies to the directory, to one inside it or to one around it.
pub(super) struct DirectoryLock {
    _locks: Vec<File>,
    /// This is false on a filesystem with no locks, where there is nothing to wait for.
    pub is_exclusive: bool,
}

impl DirectoryLock {
    /// Waits for the lock. `on_wait` is called first, if somebody else has it.
    pub fn take(directory: &Path, on_wait: impl FnOnce()) -> Self {
        let mut folders: Vec<&Path> = directory.ancestors().collect();
        // Everybody locks from the top down, so no two wait for each other.
        folders.reverse();
        let mut on_wait = Some(on_wait);
        let mut is_exclusive = false;
        let locks = folders.into_iter().filter_map(|path| {
            let folder = File::open(path).ok()?;
            let is_own = path == directory;
            let tried = if is_own { folder.try_lock() } else { folder.try_lock_shared() };
            is_exclusive |= is_own && !matches!(tried, Err(TryLockError::Error(_)));
            if let Err(TryLockError::WouldBlock) = tried {
                on_wait.take().into_iter().for_each(|tell| tell());
                if is_own { folder.lock() } else { folder.lock_shared() }.ok()?;
            }
            Some(folder)
        });
        Self { _locks: locks.collect(), is_exclusive }
    }
}
