//! Putting a run's files on the disk when it ends.
//!
//! Syncing some of them earlier makes a run slower, since it then waits for folders that are being synced.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, thread};

const THREADS: usize = 8;

/// How many runs of this process are syncing.
static SYNCING: AtomicUsize = AtomicUsize::new(0);

/// Syncs `paths` while `work` is done.
pub(crate) fn sync_during(
    paths: &[PathBuf],
    work: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    // A filesystem serves syncs that wait together with one flush of the disk. A run needs threads for
    // that only if no other is syncing.
    let is_alone = SYNCING.fetch_add(1, Relaxed) == 0;
    let synced = if is_alone { sync_on_threads(paths, work) } else { sync_each(paths).and(work()) };
    SYNCING.fetch_sub(1, Relaxed);
    synced
}

fn sync_each(paths: &[PathBuf]) -> io::Result<()> {
    paths.iter().try_for_each(|path| File::open(path)?.sync_all())
}

fn sync_on_threads(paths: &[PathBuf], work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for share in paths.chunks(paths.len().div_ceil(THREADS).max(1)) {
            match thread::Builder::new().spawn_scoped(scope, move || sync_each(share)) {
                Ok(thread) => threads.push(thread),
                // A limit on threads must not cost a finished run its ending.
                Err(_) => sync_each(share)?,
            }
        }
        work()?;
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
