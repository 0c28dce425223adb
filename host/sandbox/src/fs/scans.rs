//! What a run has found in the user's files that it has read.

use std::collections::HashMap;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use parking_lot::Mutex;
use sha2::{Digest as _, Sha256};

use super::digest::{Backlog, Digest, Digested};
use super::file::File;
use super::filter::{PathFilter, Secret};
use super::quota::DiskQuota;
use super::stamp::Stamp;
use super::version::HashedFile;

/// A larger file is copied only when the run changes it.
const MAX_COPIED_WHEN_READ: u64 = 16 << 20;
/// A larger file is read a piece at a time.
const MAX_READ_WHOLE: u64 = 4 << 20;

pub(super) struct FileScans {
    filter: Arc<dyn PathFilter>,
    /// This is `None` for a directory that no guest can change.
    copies: Option<Copies>,
    by_path: Mutex<HashMap<String, ScanHistory>>,
    /// The hashes that an earlier run found, of files that hold no secret.
    assumed: Mutex<HashMap<String, Assumed>>,
    /// The file that was last read whole, which a guest is about to read in turn.
    last_read: Mutex<Arc<Vec<u8>>>,
    backlog: Backlog,
}

/// What one version of a file held.
#[derive(Clone)]
pub(super) struct FileScan {
    pub digest: Digest,
    pub secret: Option<Secret>,
    stamp: Stamp,
}

struct Assumed {
    stamp: Stamp,
    sha256: String,
    /// Whether this run has met the file with that stamp, and so has seen that version.
    is_met: bool,
}

struct ScanHistory {
    first: FirstVersion,
    latest: FileScan,
}

/// A file as the run first saw it, which is the old side of the run's diff.
#[derive(Clone)]
struct FirstVersion {
    file: Arc<File>,
    digest: Digest,
    /// The hash that the run took the file to have, before it read it.
    met: Option<String>,
}

impl FirstVersion {
    fn hashed(self) -> HashedFile {
        let Digested { sha256, copy } = self.digest.result();
        let first = self.met.unwrap_or(sha256.clone());
        let copy = copy.clone().filter(|_| first == *sha256);
        HashedFile { file: copy.unwrap_or(self.file), sha256: first }
    }
}

/// The content of files as the run first saw them, one after another in a file with no name.
/// The user may edit a file while the run goes, and the diff must be whole all the same.
#[derive(Default)]
struct Copies {
    file: OnceLock<Option<Arc<fs::File>>>,
    end: AtomicU64,
}

impl FileScans {
    pub fn new(filter: Arc<dyn PathFilter>, keeps_copies: bool) -> Self {
        let copies = keeps_copies.then(Copies::default);
        let (by_path, assumed, last_read, backlog) = Default::default();
        Self { filter, copies, by_path, assumed, last_read, backlog }
    }

    pub fn assume(&self, known: impl Iterator<Item = (String, Stamp, String)>) {
        let mut assumed = self.assumed.lock();
        for (path, stamp, sha256) in known {
            assumed.entry(path).or_insert(Assumed { stamp, sha256, is_met: false });
        }
    }

    /// The hash of the file at `path`, if it is assumed for that `stamp`.
    pub fn assumed_hash(&self, path: &str, stamp: Stamp) -> Option<String> {
        let mut all = self.assumed.lock();
        let assumed = all.get_mut(path).filter(|assumed| assumed.stamp == stamp)?;
        assumed.is_met = true;
        Some(assumed.sha256.clone())
    }

    /// Reads the user's `file`, unless it is unchanged since it was last read.
    pub fn of(
        &self,
        path: &str,
        file: &File,
        stamp: Stamp,
        quota: &DiskQuota,
    ) -> io::Result<FileScan> {
        let latest = self.by_path.lock().get(path).map(|history| history.latest.clone());
        let is_first = latest.is_none();
        if let Some(scan) = latest.filter(|scan| scan.stamp == stamp) {
            return Ok(scan);
        }
        let has_room = |copies: &&Copies| {
            file.size() <= MAX_COPIED_WHEN_READ && copies.end.load(Relaxed) < quota.limit
        };
        let copies = self.copies.as_ref().filter(|_| is_first).filter(has_room);
        let on_host = file.snapshot();
        let scan = self.read(path, file, stamp, copies, &quota.folder)?;
        let met = self.assumed.lock().get(path).filter(|it| it.is_met).map(|it| it.sha256.clone());
        let first = FirstVersion { file: on_host, digest: scan.digest.clone(), met };
        let mut by_path = self.by_path.lock();
        let history = ScanHistory { first, latest: scan.clone() };
        by_path.entry(path.into()).or_insert(history).latest = scan.clone();
        Ok(scan)
    }

    pub fn copy_of(&self, path: &str, sha256: &str) -> Option<Arc<File>> {
        let first = self.by_path.lock().get(path)?.first.clone();
        let first = first.hashed();
        (first.sha256 == sha256).then_some(first.file).filter(|file| !file.is_on_host())
    }

    /// The user's `file`, which is about to be changed, as the run first saw it.
    pub fn first(
        &self,
        path: &str,
        file: &File,
        stamp: Stamp,
        quota: &DiskQuota,
    ) -> io::Result<HashedFile> {
        self.of(path, file, stamp, quota)?;
        let first = self.by_path.lock().get(path).map(|history| history.first.clone());
        let first = first.ok_or(io::ErrorKind::NotFound)?.hashed();
        if !first.file.is_on_host() {
            return Ok(first);
        }
        let now = self.read(path, file, stamp, self.copies.as_ref(), &quota.folder)?;
        Ok(FirstVersion { file: first.file, digest: now.digest, met: Some(first.sha256) }.hashed())
    }

    /// Scans and hashes `file`, and copies it to `copies`.
    fn read(
        &self,
        path: &str,
        file: &File,
        stamp: Stamp,
        copies: Option<&Copies>,
        scratch: &Path,
    ) -> io::Result<FileScan> {
        let place = copies.and_then(|copies| copies.reserve(file.size(), scratch));
        let mut digester = Digester { hasher: Sha256::new(), place, bytes: 0 };
        if file.size() > MAX_READ_WHOLE {
            let add = &mut |piece: &[u8]| digester.add(piece);
            let secret = self.filter.secret_by_content(path, &mut file.reader(), add)?;
            return Ok(FileScan { digest: Digest::ready(digester.finish()), secret, stamp });
        }
        let content = Arc::new(file.read_all()?);
        let secret = self.filter.secret_in(path, &content);
        file.read_from(&content);
        *self.last_read.lock() = content.clone();
        let bytes = content.len();
        let work = move || {
            digester.add(&content);
            digester.finish()
        };
        let digest = self.backlog.add(bytes, work);
        Ok(FileScan { digest, secret, stamp })
    }
}

struct Digester {
    hasher: Sha256,
    /// The file and the offset that the copy goes to. A full disk costs only that copy.
    place: Option<(Arc<fs::File>, u64)>,
    bytes: u64,
}

impl Digester {
    fn add(&mut self, piece: &[u8]) {
        self.hasher.update(piece);
        self.place
            .take_if(|(copies, start)| copies.write_all_at(piece, *start + self.bytes).is_err());
        self.bytes += piece.len() as u64;
    }

    fn finish(self) -> Digested {
        let copy = self.place.map(|(copies, start)| File::part_of(copies, start, self.bytes));
        Digested { sha256: hex::encode(self.hasher.finalize()), copy }
    }
}

impl Copies {
    /// Reserves room for `bytes` bytes, and returns the file and the offset to write them at.
    fn reserve(&self, bytes: u64, scratch: &Path) -> Option<(Arc<fs::File>, u64)> {
        let file = self.file.get_or_init(|| tempfile::tempfile_in(scratch).ok().map(Arc::new));
        Some((file.clone()?, self.end.fetch_add(bytes, Relaxed)))
    }
}
