//! What is kept of histories between runs: their packs, and which content has no secret in it.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::Oid;
use lockgate_record::sha256_of;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempDir};

/// A repository takes two entries, and one more for each new commit until the old ones go.
const MAX_ENTRIES: usize = 12;
const MARK_BYTES: usize = 16;

/// A folder in the cache. It is not evicted while this exists.
pub(super) struct CacheEntry {
    pub path: PathBuf,
    _lock: File,
}

impl CacheEntry {
    /// Opens the entry `name`. If there is none, `fill` is given an empty folder to make it in.
    pub fn get_or_make(
        cache: &Path,
        name: &str,
        fill: impl FnOnce(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let path = cache.canonicalize()?.join(name);
        if let Ok(entry) = Self::open(path.clone()) {
            return Ok(entry);
        }
        let new = TempDir::new_in(path.with_file_name(""))?;
        let _in_use = Self::open(new.path().into())?;
        fill(new.path())?;
        // If this fails, another run has made the same entry meanwhile.
        let _ = fs::rename(new.path(), &path);
        let entry = Self::open(path)?;
        evict(cache)?;
        Ok(entry)
    }

    fn open(path: PathBuf) -> io::Result<Self> {
        let lock = File::open(&path)?;
        lock.lock_shared()?;
        // It may have been evicted while this waited for the lock.
        path.metadata()?;
        lock.set_modified(SystemTime::now())?;
        Ok(Self { path, _lock: lock })
    }
}

/// Removes the entries that were used longest ago, unless a run has them open.
fn evict(cache: &Path) -> io::Result<()> {
    let entries = fs::read_dir(cache)?.flatten();
    let mut dated: Vec<_> =
        entries.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path()))).collect();
    dated.sort();
    for (_, path) in dated.iter().rev().skip(MAX_ENTRIES) {
        if let Ok(lock) = File::open(path)
            && lock.try_lock().is_ok()
        {
            // What stays is tried again by the next run that adds an entry.
            let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
        }
    }
    Ok(())
}

/// The versions of files that are known to hold no secret. That depends on a file's name, on the
/// providers' keys and on Lockgate's rules.
pub(super) struct CleanBlobs {
    path: PathBuf,
    known: HashSet<[u8; MARK_BYTES]>,
    /// Those that this run has met. Only they are saved, so the file follows the repository.
    met: HashSet<[u8; MARK_BYTES]>,
}

impl CleanBlobs {
    pub fn open(cache: &Path, repository: &Path, keys: &str) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
        let parts = [
            env!("CARGO_PKG_VERSION").as_bytes(),
            keys.as_bytes(),
            repository.as_os_str().as_bytes(),
        ];
        let path = cache.join(format!("clean-{}", sha256_of(parts.join(&0).as_slice())?));
        let known = fs::read(&path).unwrap_or_default().as_chunks().0.iter().copied().collect();
        Ok(Self { path, known, met: HashSet::new() })
    }

    pub fn has(&mut self, id: Oid, path: &str) -> bool {
        let mark = mark(id, path);
        let is_known = self.known.contains(&mark);
        self.met.extend(is_known.then_some(mark));
        is_known
    }

    pub fn add(&mut self, id: Oid, path: &str) {
        self.met.insert(mark(id, path));
    }

    pub fn save(self) -> io::Result<()> {
        if self.met.is_subset(&self.known) {
            return File::open(&self.path)
                .map_or(Ok(()), |file| file.set_modified(SystemTime::now()));
        }
        let mut file = NamedTempFile::new_in(self.path.with_file_name(""))?;
        file.write_all(Vec::from_iter(self.met).as_flattened())?;
        Ok(file.persist(&self.path).map(drop)?)
    }
}

fn mark(id: Oid, path: &str) -> [u8; MARK_BYTES] {
    let hash = Sha256::new_with_prefix(id.as_bytes()).chain_update(path).finalize();
    std::array::from_fn(|at| hash[at])
}
