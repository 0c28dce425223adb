//! A file's hash and the run's copy of it, which another thread can make while the guest goes on.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::file::File;

/// Waking a thread costs more than a small file's digest, so it is given this much at once.
const BUNDLE_BYTES: usize = 256 << 10;
/// Beyond this many bytes of waiting content, whoever reads a file digests it too.
const MAX_WAITING_BYTES: usize = 8 << 20;

static WAITING_BYTES: AtomicUsize = AtomicUsize::new(0);

type Work = Box<dyn FnOnce() -> Digested + Send>;

pub(super) struct Digested {
    pub sha256: String,
    pub copy: Option<Arc<File>>,
}

/// Asking for its result waits for that, or does the work if no other thread has begun it.
#[derive(Clone)]
pub struct Digest(Arc<LazyLock<Digested, Work>>);

impl Digest {
    pub(super) fn of_hash(sha256: String) -> Self {
        Self::ready(Digested { sha256, copy: None })
    }

    pub(super) fn ready(digested: Digested) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(|| digested))))
    }

    pub(super) fn result(&self) -> &Digested {
        &self.0
    }

    pub fn sha256(&self) -> &str {
        &self.result().sha256
    }
}

/// The digests that no thread has been given yet, and the bytes that they hold.
#[derive(Default)]
pub(super) struct Backlog(Mutex<(Vec<Digest>, usize)>);

impl Backlog {
    /// Leaves `work`, which holds that many `bytes`, to another thread or to whoever needs its result.
    pub fn add(&self, bytes: usize, work: impl FnOnce() -> Digested + Send + 'static) -> Digest {
        let digest = Digest(Arc::new(LazyLock::new(Box::new(work))));
        let mut waiting = self.0.lock();
        waiting.0.push(digest.clone());
        waiting.1 += bytes;
        if waiting.1 < BUNDLE_BYTES {
            return digest;
        }
        let (bundle, bytes) = std::mem::take(&mut *waiting);
        drop(waiting);
        let finish = move || {
            bundle.iter().for_each(|digest| _ = digest.result());
            WAITING_BYTES.fetch_sub(bytes, Relaxed);
        };
        if WAITING_BYTES.fetch_add(bytes, Relaxed) > MAX_WAITING_BYTES {
            finish();
        } else {
            rayon::spawn_fifo(finish);
        }
        digest
    }
}
