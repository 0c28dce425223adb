//! bashkit's view of the files that the host mounted.

use std::fs;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use bashkit::{DirEntry, FileType, FsBackend, Metadata, Result, async_trait};

use crate::fault;

/// bashkit knows it in a redirection, but not as a command's argument.
const NULL: &str = "/dev/null";

/// WASI's `EPERM`, which the host gives for a file that is secret by its content.
const WITHHELD: i32 = 63;

/// A larger file is copied piece by piece.
const PIECE_BYTES: u64 = 1 << 20;

pub struct SlotFs {
    /// Set while `grep` runs. A secret file in its way would make it exit 2, and `if grep -r` would
    /// read that as no match, so such files are left out of the listings that it sees.
    pub is_searching: Arc<AtomicBool>,
    /// Set once that search has listed a folder. A file that is secret by its content is passed over then.
    pub has_listed: Arc<AtomicBool>,
}

#[async_trait]
impl FsBackend for SlotFs {
    async fn read(&self, path: &Path) -> Result<Vec<u8>> {
        if path == "/dev/urandom" || path == "/dev/random" {
            fault::unsupported("shell", &format!("there is no {}; use $RANDOM", path.display()));
        }
        match if path == NULL { Ok(Vec::new()) } else { fs::read(path) } {
            Err(error)
                if error.raw_os_error() == Some(WITHHELD) && self.has_listed.load(Relaxed) =>
            {
                Ok(Vec::new())
            }
            read => Ok(read?),
        }
    }

    async fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        // `sed -i` tries a file beside its target first. Refused here, that is no denial to record.
        if path.starts_with("/output") && path.to_string_lossy().contains("/.bashkit-") {
            return Err(io::Error::from(io::ErrorKind::PermissionDenied).into());
        }
        if path == NULL { Ok(()) } else { Ok(fs::write(path, content)?) }
    }

    async fn append(&self, path: &Path, content: &[u8]) -> Result<()> {
        if path == NULL {
            return Ok(());
        }
        Ok(fs::File::options().append(true).create(true).open(path)?.write_all(content)?)
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        Ok(fs::DirBuilder::new().recursive(recursive).create(path)?)
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        Ok(match fs::symlink_metadata(path)?.is_dir() {
            true if recursive => fs::remove_dir_all(path),
            true => fs::remove_dir(path),
            false => fs::remove_file(path),
        }?)
    }

    async fn stat(&self, path: &Path) -> Result<Metadata> {
        Ok(metadata(path)?)
    }

    async fn read_dir(&self, path: &Path) -> Result<Vec<DirEntry>> {
        if path == "/dev" {
            return Ok(Vec::new());
        }
        let entries = fs::read_dir(path)?.map(|entry| {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            Ok(DirEntry { name, metadata: metadata(&entry.path())? })
        });
        let mut entries = entries.collect::<Result<Vec<DirEntry>>>()?;
        if self.is_searching.load(Relaxed) {
            self.has_listed.store(true, Relaxed);
            // The host lists a secret file as empty, so only empty files need trying.
            entries.retain(|DirEntry { name, metadata }| {
                metadata.size > 0
                    || !metadata.file_type.is_file()
                    || fs::File::open(path.join(name)).is_ok()
            });
        }
        Ok(entries)
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(metadata(path).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        Ok(fs::rename(from, to)?)
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        // A file that is there already may be the source itself, by another name.
        if metadata(to).is_ok() || !fs::metadata(from).is_ok_and(|found| found.len() > PIECE_BYTES)
        {
            return self.write(to, &self.read(from).await?).await;
        }
        let mut source = BufReader::with_capacity(PIECE_BYTES as usize, fs::File::open(from)?);
        Ok(io::copy(&mut source, &mut fs::File::create(to)?).map(drop)?)
    }

    async fn symlink(&self, _target: &Path, _link: &Path) -> Result<()> {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "links cannot be made here").into())
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        Ok(fs::read_link(path)?)
    }

    /// WASI has no modes, so there is nothing to change.
    async fn chmod(&self, path: &Path, _mode: u32) -> Result<()> {
        Ok(fs::metadata(path).map(drop)?)
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        Ok(fs::File::open(path)?.set_modified(time)?)
    }
}

fn metadata(path: &Path) -> io::Result<Metadata> {
    if Path::new(NULL).starts_with(path) && path != "/" {
        let file_type = if path == NULL { FileType::File } else { FileType::Directory };
        return Ok(Metadata { file_type, ..Metadata::default() });
    }
    let found = fs::symlink_metadata(path)?;
    let file_type = match found.file_type() {
        kind if kind.is_dir() => FileType::Directory,
        kind if kind.is_symlink() => FileType::Symlink,
        _ => FileType::File,
    };
    let modified = found.modified().unwrap_or(SystemTime::UNIX_EPOCH);
    // Everything is executable, so that a skill's scripts and the agent's own can be run.
    Ok(Metadata { file_type, size: found.len(), mode: 0o755, modified, created: modified })
}
