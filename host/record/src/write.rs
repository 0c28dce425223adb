//! Writing a run. Everything reaches the kernel at once, and the disk when the run ends.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::lock::Lock;
use crate::{Attempt, Entry, Event, Kept, RECORD_FILE, RECORD_VERSION, Time};

pub struct RunWriter {
    folder: PathBuf,
    /// `None` after a failed write: a line after a torn one would make the record unreadable.
    record: Mutex<Option<File>>,
    to_sync: Mutex<BTreeSet<PathBuf>>,
    _lock: Option<Lock>,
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
            match Lock::take(&folder).and_then(|lock| Self::create_at(folder, Some(lock))) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                created => return created,
            }
        }
    }

    fn create_at(folder: PathBuf, lock: Option<Lock>) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(&folder)?;
        let record = Some(File::create_new(folder.join(RECORD_FILE))?).into();
        Ok(Self { folder, record, to_sync: Mutex::default(), _lock: lock })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn id(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn append(&self, at: Option<&Attempt>, event: Event) -> io::Result<Entry> {
        let mut record = self.record.lock();
        let version = matches!(event, Event::RunStart(_)).then_some(RECORD_VERSION);
        let entry = Entry { record: version, ts: Time(Timestamp::now()), at: at.cloned(), event };
        let line = json_line(&entry)?;
        let mut file = record.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        file.write_all(&line)?;
        *record = Some(file);
        Ok(entry)
    }

    /// Adds a line to a log other than the record.
    pub fn append_to(&self, path: &str, line: &impl Serialize) -> io::Result<()> {
        self.open(path, File::options().append(true).create(true))?.write_all(&json_line(line)?)
    }

    pub fn write(&self, path: &str, bytes: &[u8], executable: bool) -> io::Result<()> {
        let mode = if executable { 0o700 } else { 0o600 };
        self.open(path, File::options().write(true).create(true).truncate(true).mode(mode))?
            .write_all(bytes)
    }

    /// Writes a file that later work builds on, and hashes it on the way.
    pub fn keep(&self, path: &str, mut content: impl Read) -> io::Result<Kept> {
        let file = self.open(path, File::options().write(true).create(true).truncate(true))?;
        let mut sink = Hashing { file, hasher: Sha256::new() };
        let bytes = io::copy(&mut content, &mut sink)?;
        self.to_sync.lock().extend(Path::new(path).ancestors().map(Path::to_owned));
        Ok(Kept { path: path.into(), sha256: hex::encode(sink.hasher.finalize()), bytes })
    }

    fn open(&self, path: &str, options: &fs::OpenOptions) -> io::Result<File> {
        let path = self.folder.join(path);
        match options.open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
                options.open(path)
            }
            opened => opened,
        }
    }

    /// Puts the kept files and the record on the disk.
    pub fn sync(&self) -> io::Result<()> {
        let kept = std::mem::take(&mut *self.to_sync.lock());
        let mut paths = kept.into_iter().chain([RECORD_FILE.into(), "..".into()]);
        paths.try_for_each(|path| File::open(self.folder.join(path))?.sync_all())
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
