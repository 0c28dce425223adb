//! A file's content, copied on the first write.

use std::io::{self, BufRead, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::filter::Secret;
use super::mode::Mode;
use super::no_links::open_file;
use super::quota::DiskQuota;
use super::stamp::Stamp;
use super::written::WrittenBytes;
use super::{FsError, FsResult};

/// A regular file. No descriptor stays open between calls, so a guest cannot use up the host's.
pub struct File(Mutex<FileState>);

#[derive(Clone)]
struct FileState {
    backing: Backing,
    len: u64,
    modified: SystemTime,
    /// The time of the last access, if a guest has set one.
    accessed: Option<SystemTime>,
    mode: Mode,
    /// The hash is shared with the snapshots that have the same bytes.
    sha256: Arc<OnceLock<String>>,
}

#[derive(Clone)]
enum Backing {
    Memory(Arc<[u8]>),
    Host {
        folder: Arc<Dir>,
        path: PathBuf,
        stamp: Stamp,
        /// The content that a guest was admitted to, until the next file is read.
        admitted: Weak<Vec<u8>>,
    },
    /// A stretch of a host file that is never written again.
    Part {
        whole: Arc<std::fs::File>,
        start: u64,
    },
    Written(Arc<WrittenBytes>),
    /// The file is listed, but never opened.
    Secret(Secret),
}

impl File {
    pub fn from_bytes(bytes: Arc<[u8]>) -> Arc<Self> {
        Self::new(bytes.len() as u64, Backing::Memory(bytes), SystemTime::UNIX_EPOCH)
    }

    /// A file of a skill. It can be run if it starts as a program does, since a copy of a folder
    /// often loses its modes.
    pub fn of_skill(bytes: Arc<[u8]>, is_executable: bool) -> Arc<Self> {
        let is_program = is_executable || bytes.starts_with(b"#!") || bytes.starts_with(b"\0asm");
        let file = Self::from_bytes(bytes);
        if is_program {
            file.set_mode(Mode::Chosen(0o755));
        }
        file
    }

    /// The host's file at `path`, which is only ever read.
    pub fn from_host(path: &std::path::Path) -> io::Result<Arc<Self>> {
        let path = path.canonicalize()?;
        let (folder, name) =
            path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let folder = Arc::new(Dir::open_ambient_dir(folder, cap_std::ambient_authority())?);
        let found = folder.metadata(name)?;
        if found.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        } else if !found.is_file() {
            return Err(io::Error::other("it is neither a folder nor a regular file"));
        }
        Ok(Self::under(&folder, name.into(), &found))
    }

    pub(super) fn under(folder: &Arc<Dir>, path: PathBuf, found: &Metadata) -> Arc<Self> {
        let modified = found.modified().map_or(SystemTime::UNIX_EPOCH, |time| time.into_std());
        let stamp = Stamp::of(found);
        let backing = Backing::Host { folder: folder.clone(), path, stamp, admitted: Weak::new() };
        let file = Self::new(found.len(), backing, modified);
        file.set_mode(Mode::of_user(found.mode()));
        file
    }

    pub(super) fn part_of(whole: Arc<std::fs::File>, start: u64, len: u64) -> Arc<Self> {
        Self::new(len, Backing::Part { whole, start }, SystemTime::UNIX_EPOCH)
    }

    pub(super) fn secret(secret: Secret) -> Arc<Self> {
        Self::new(0, Backing::Secret(secret), SystemTime::UNIX_EPOCH)
    }

    fn new(len: u64, backing: Backing, modified: SystemTime) -> Arc<Self> {
        let sha256 = Arc::default();
        let content =
            FileState { backing, len, modified, accessed: None, mode: Mode::Unset, sha256 };
        Arc::new(Self(Mutex::new(content)))
    }

    /// A file with this one's present content. Later writes to either do not show in the other.
    pub fn snapshot(&self) -> Arc<Self> {
        Arc::new(Self(Mutex::new(self.0.lock().clone())))
    }

    pub fn size(&self) -> u64 {
        self.0.lock().len
    }

    /// Reads the file as it is now.
    pub fn reader(&self) -> impl Read + use<> {
        self.0.lock().reader()
    }

    pub fn read_all(&self) -> io::Result<Vec<u8>> {
        self.read_at(0, usize::MAX)
    }

    pub fn sha256(&self) -> io::Result<String> {
        let content = self.0.lock().clone();
        // The user can change a file of theirs at any time.
        let is_settled = !matches!(content.backing, Backing::Host { .. });
        if let Some(known) = content.sha256.get().filter(|_| is_settled) {
            return Ok(known.clone());
        }
        let mut hasher = Sha256::new();
        io::copy(&mut content.reader(), &mut hasher)?;
        let sha256 = hex::encode(hasher.finalize());
        content.sha256.get_or_init(|| sha256.clone());
        Ok(sha256)
    }

    pub(super) fn as_secret(&self) -> Option<Secret> {
        if let Backing::Secret(secret) = self.0.lock().backing { Some(secret) } else { None }
    }

    pub(super) fn mode(&self) -> Mode {
        self.0.lock().mode
    }

    pub(super) fn set_mode(&self, mode: Mode) {
        self.0.lock().mode = mode;
    }

    /// Whether its content is still that of a user's file.
    pub(super) fn is_on_host(&self) -> bool {
        self.stamp().is_some()
    }

    /// Returns the stamp of a user's file, or `None` for any other file.
    pub(super) fn stamp(&self) -> Option<Stamp> {
        if let Backing::Host { stamp, .. } = self.0.lock().backing { Some(stamp) } else { None }
    }

    /// Serves reads of a user's file from `content`, which is all of it, for as long as that lives.
    pub(super) fn read_from(&self, content: &Arc<Vec<u8>>) {
        if let Backing::Host { admitted, .. } = &mut self.0.lock().backing {
            *admitted = Arc::downgrade(content);
        }
    }

    /// Copies a user's file into scratch, so that the user's later edits do not show in it.
    pub(super) fn detach(&self, quota: &Arc<DiskQuota>) -> FsResult<()> {
        if self.is_on_host() { self.resize(self.size(), quota) } else { Ok(()) }
    }

    pub(crate) fn modified(&self) -> SystemTime {
        self.0.lock().modified
    }

    pub(crate) fn set_modified(&self, time: SystemTime) {
        self.0.lock().modified = time;
    }

    pub(crate) fn accessed(&self) -> SystemTime {
        let content = self.0.lock();
        content.accessed.unwrap_or(content.modified)
    }

    pub(crate) fn set_accessed(&self, time: SystemTime) {
        self.0.lock().accessed = Some(time);
    }

    pub(crate) fn read_at(&self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let content = self.0.lock();
        let mut bytes = vec![0; content.len.saturating_sub(offset).min(most as u64) as usize];
        content.fill(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Writes at `offset`, or at the end without one.
    pub(crate) fn write(
        &self,
        offset: Option<u64>,
        bytes: &[u8],
        quota: &Arc<DiskQuota>,
    ) -> FsResult<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        let mut content = self.0.lock();
        let offset = offset.unwrap_or(content.len);
        let len = content.len.max(offset.saturating_add(bytes.len() as u64));
        content.change(len, quota, |written| written.write_at(offset, bytes))
    }

    pub(crate) fn resize(&self, len: u64, quota: &Arc<DiskQuota>) -> FsResult<()> {
        let mut content = self.0.lock();
        if len > 0 {
            return content.change(len, quota, |written| written.set_len(len));
        }
        content.backing = Backing::Memory([].into());
        content.len = 0;
        content.sha256 = Arc::default();
        Ok(())
    }
}

impl FileState {
    fn reader(&self) -> impl BufRead + use<> {
        let buffer = self.len.min(256 << 10) as usize;
        io::BufReader::with_capacity(buffer, ContentReader { content: self.clone(), offset: 0 })
    }

    fn fill(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        match &self.backing {
            Backing::Secret(secret) => {
                Err(io::Error::new(io::ErrorKind::PermissionDenied, secret.reason))
            }
            _ if bytes.is_empty() => Ok(()),
            Backing::Memory(all) => {
                bytes.copy_from_slice(&all[offset as usize..][..bytes.len()]);
                Ok(())
            }
            Backing::Written(written) => written.fill(offset, bytes),
            Backing::Part { whole, start } => whole.read_exact_at(bytes, start + offset),
            Backing::Host { admitted, .. } if let Some(all) = admitted.upgrade() => {
                bytes.copy_from_slice(&all[offset as usize..][..bytes.len()]);
                Ok(())
            }
            Backing::Host { folder, path, .. } => {
                open_file(folder, path)?.read_exact_at(bytes, offset)
            }
        }
    }

    /// Makes a change that leaves `len` bytes, to storage that nothing else shares.
    fn change(
        &mut self,
        len: u64,
        quota: &Arc<DiskQuota>,
        change: impl FnOnce(&mut WrittenBytes) -> io::Result<()>,
    ) -> FsResult<()> {
        self.sha256 = Arc::default();
        if let Backing::Written(written) = &mut self.backing
            && let Some(written) = Arc::get_mut(written)
        {
            written.make_room(len)?;
            change(written)?;
        } else {
            let mut written = self.copy(len, quota)?;
            change(&mut written)?;
            self.backing = Backing::Written(written.into());
        }
        self.len = len;
        Ok(())
    }

    /// New storage with room for `len` bytes, and with as many of these as fit.
    fn copy(&self, len: u64, quota: &Arc<DiskQuota>) -> FsResult<WrittenBytes> {
        if let Backing::Secret(secret) = self.backing {
            return Err(FsError::Denied(secret.reason));
        }
        let mut written = WrittenBytes::new(quota)?;
        let mut old = self.reader().take(len);
        let mut offset = 0;
        written.make_room(len)?;
        while let piece @ [_, ..] = old.fill_buf()? {
            let count = piece.len();
            written.write_at(offset, piece)?;
            old.consume(count);
            offset += count as u64;
        }
        Ok(written)
    }
}

struct ContentReader {
    content: FileState,
    offset: u64,
}

impl Read for ContentReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (self.content.len - self.offset).min(buffer.len() as u64) as usize;
        self.content.fill(self.offset, &mut buffer[..count])?;
        self.offset += count as u64;
        Ok(count)
    }
}
