//! Writing a run. Everything reaches the kernel at once, and the disk when the run ends.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::files::sha256_of;
use crate::lock::Lock;
use crate::seal::{SEAL_FILE, seal_knowing, seal_text};
use crate::sync::sync_during;
use crate::{Attempt, Entry, Event, EventTime, Kept, RECORD_FILE, RECORD_VERSION};

pub struct RunWriter {
    folder: PathBuf,
    /// The open record, or the error of a write that failed. Nothing is written after such an error,
    /// since a line after a torn one would make the record unreadable.
    record: Mutex<Result<File, String>>,
    family: Arc<SharedWithChildren>,
    _lock: Option<Lock>,
}

/// What a run shares with its children.
#[derive(Default)]
struct SharedWithChildren {
    /// The paths to sync. They are kept together, so that the disk is waited for once.
    to_sync: Mutex<BTreeSet<PathBuf>>,
    /// The hash of each file that was written whole.
    written: Mutex<HashMap<PathBuf, String>>,
    bytes: Arc<AtomicU64>,
    order: AtomicU64,
}

impl RunWriter {
    /// Makes a new, locked run under `runs`.
    pub fn create(runs: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(runs)?;
        loop {
            // The four hex digits are the fraction of the second, so ids sort by time.
            let now = Timestamp::now();
            let fraction = (i64::from(now.subsec_nanosecond()) << 16) / 1_000_000_000;
            let folder = runs.join(format!("{}-{fraction:04x}", now.strftime("%Y-%m-%dT%H-%M-%S")));
            match Lock::take(&folder)
                .and_then(|lock| Self::create_at(folder, Arc::default(), Some(lock)))
            {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                created => return created,
            }
        }
    }

    /// Makes a child run at `path`, inside this one.
    pub fn child(&self, path: &str) -> io::Result<Self> {
        let folder = self.folder.join(path);
        fs::create_dir_all(folder.parent().unwrap_or(&self.folder))?;
        self.sync_later(path);
        Self::create_at(folder, self.family.clone(), None)
    }

    fn create_at(
        folder: PathBuf,
        family: Arc<SharedWithChildren>,
        lock: Option<Lock>,
    ) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(&folder)?;
        let record = Ok(File::create_new(folder.join(RECORD_FILE))?).into();
        let writer = Self { folder, record, family, _lock: lock };
        writer.sync_later(RECORD_FILE);
        Ok(writer)
    }

    /// Marks a file, and the folders that lead to it, to be synced when the run ends.
    fn sync_later(&self, path: &str) {
        self.family
            .to_sync
            .lock()
            .extend(Path::new(path).ancestors().map(|path| self.folder.join(path)));
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The counter that every byte written for the run and its children is added to.
    pub fn bytes(&self) -> Arc<AtomicU64> {
        self.family.bytes.clone()
    }

    fn counted<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        self.family.bytes.fetch_add(bytes.len() as u64, Relaxed);
        bytes
    }

    pub fn id(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The next number in the count of stages' starts and ends.
    pub fn next_order(&self) -> u64 {
        self.family.order.fetch_add(1, Relaxed) + 1
    }

    /// Goes on with the count of the run that this one resumes.
    pub fn continue_order(&self, last: u64) {
        self.family.order.fetch_max(last, Relaxed);
    }

    pub fn append(&self, at: Option<&Attempt>, event: Event) -> io::Result<Entry> {
        self.append_after(at, event, |_| Ok(()))
    }

    /// Appends a root run's last event. All else is sealed and on the disk first, so a record that
    /// has its ending belongs to a whole run.
    pub fn seal_with(&self, at: Option<&Attempt>, event: Event) -> io::Result<Entry> {
        let record = || File::open(self.folder.join(RECORD_FILE));
        let entry = self.append_after(at, event, |line| {
            let paths = Vec::from_iter(std::mem::take(&mut *self.family.to_sync.lock()));
            sync_during(&paths, || {
                let written = std::mem::take(&mut *self.family.written.lock());
                let mut seal = seal_knowing(&self.folder, written)?;
                seal.insert(RECORD_FILE.into(), sha256_of(record()?.chain(line))?);
                self.write(SEAL_FILE, seal_text(&seal).as_bytes())
            })?;
            let last = [SEAL_FILE, ".", ".."].map(|path| self.folder.join(path));
            last.iter().try_for_each(|path| File::open(path)?.sync_all())
        })?;
        record()?.sync_all().map(|()| entry)
    }

    fn append_after(
        &self,
        at: Option<&Attempt>,
        event: Event,
        prepare: impl FnOnce(&[u8]) -> io::Result<()>,
    ) -> io::Result<Entry> {
        let mut record = self.record.lock();
        let version = matches!(event, Event::RunStart(_)).then_some(RECORD_VERSION);
        let entry = Entry { record: version, ts: EventTime::now(), at: at.cloned(), event };
        let line = json_line(&entry)?;
        let file = record.as_mut().map_err(|earlier| io::Error::other(earlier.clone()))?;
        let written = prepare(&line).and_then(|()| file.write_all(self.counted(&line)));
        written.inspect_err(|error| *record = Err(error.to_string())).map(|()| entry)
    }

    /// Adds a line to a log other than the record.
    pub fn append_to(&self, path: &str, line: &impl Serialize) -> io::Result<()> {
        self.open(path, File::options().append(true).create(true))?
            .write_all(self.counted(&json_line(line)?))
    }

    pub fn write(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.write_whole(path, bytes).map(drop)
    }

    /// Writes a file that later work builds on.
    pub fn keep(&self, path: &str, content: impl Read) -> io::Result<Kept> {
        self.write_whole(path, content).inspect(|_| self.sync_later(path))
    }

    /// Keeps a file that was written at `from`, in the same run.
    pub fn keep_moved(&self, from: &str, path: &str) -> io::Result<()> {
        let to = self.folder.join(path);
        fs::create_dir_all(to.parent().unwrap_or(&self.folder))?;
        fs::rename(self.folder.join(from), to).inspect(|()| self.sync_later(path))
    }

    fn write_whole(&self, path: &str, mut content: impl Read) -> io::Result<Kept> {
        let file = self.open(path, File::options().write(true).create(true).truncate(true))?;
        let mut sink = Hashing { file, hasher: Sha256::new() };
        let bytes = io::copy(&mut content, &mut sink)?;
        self.family.bytes.fetch_add(bytes, Relaxed);
        let sha256 = hex::encode(sink.hasher.finalize());
        self.family.written.lock().insert(self.folder.join(path), sha256.clone());
        Ok(Kept { path: path.into(), sha256, bytes })
    }

    pub fn has(&self, path: &str) -> bool {
        self.folder.join(path).exists()
    }

    fn open(&self, path: &str, options: &fs::OpenOptions) -> io::Result<File> {
        let path = self.folder.join(path);
        self.family.written.lock().remove(&path);
        match options.open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
                options.open(path)
            }
            opened => opened,
        }
    }

    /// Deletes a run that could not be started.
    pub fn abandon(&self) -> io::Result<()> {
        fs::remove_dir_all(&self.folder)
    }
}

fn json_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

struct Hashing {
    file: File,
    hasher: Sha256,
}

impl Write for Hashing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
