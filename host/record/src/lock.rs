//! `runs/<id>.lock`, which the kernel releases however the run's process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub struct Lock {
    path: PathBuf,
    _held: File,
}

impl Lock {
    /// Fails with `AlreadyExists` when another run has the name.
    pub fn take(run: &Path) -> io::Result<Self> {
        let path = run.with_extension("lock");
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Self { path, _held: file })
    }

    pub fn is_held(run: &Path) -> bool {
        let file = File::open(run.with_extension("lock"));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A lock file that stays behind is not held, so it does no harm.
        let _ = fs::remove_file(&self.path);
    }
}
