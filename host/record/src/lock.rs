//! `runs/<id>.lock`, which the kernel releases however the run's process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// Takes the lock of a new run. It fails with `AlreadyExists` when another run has the name.
    pub fn take(run: &Path) -> io::Result<Self> {
        let path = run.with_extension("lock");
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Self { path, _file: file })
    }

    /// Whether it is certain that no process holds the lock. After any error the answer is no.
    pub fn is_free(run: &Path) -> bool {
        let path = run.with_extension("lock");
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_file() => {
                File::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
            }
            Ok(_) => false,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }

    pub fn is_held(run: &Path) -> bool {
        let path = run.with_extension("lock");
        // A stranger's run could have a FIFO here, and opening that would never return.
        if !path.is_file() {
            return false;
        }
        let file = File::open(path);
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A lock file that stays behind is not held, so it does no harm.
        let _ = fs::remove_file(&self.path);
    }
}
