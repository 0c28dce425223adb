//! bashkit's view of the files that the host mounted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bashkit::{
    DirEntry, FileType, FsBackend, Metadata, Result, Withheld, async_trait, creation_mask,
};
use lockgate_sdk::modes::{self, Failure, Kind, Status};

use crate::fault;

/// WASI's `EACCES` and `EPERM`.
const DENIED: i32 = 2;
const SECRET_BY_CONTENT: i32 = 63;

/// A larger file is copied piece by piece.
const PIECE_BYTES: u64 = 1 << 20;

const FOLDER_MODE: u32 = 0o755;
const TEMPORARY: &str = "/tmp";
const WORKSPACE: &str = "/workspace";

thread_local! {
    /// The host keeps no folder's mode. One in `$TMP` never reaches the user's disk, so the shell
    /// can let a script set it, and remember it. Elsewhere it remembers only what a umask took away.
    static FOLDER_MODES: RefCell<BTreeMap<PathBuf, u32>> = RefCell::default();
}

pub struct SlotFs;

#[async_trait]
impl FsBackend for SlotFs {
    async fn read(&self, path: &Path) -> Result<Vec<u8>> {
        if path == "/dev/urandom" || path == "/dev/random" {
            fault::unsupported("shell", &format!("there is no {}; use $RANDOM", path.display()));
        }
        Ok(fs::read(named(path)?).map_err(|error| match error.raw_os_error() {
            // A secret file in its way would make `grep -r` exit 2, which `if` reads as no match.
            Some(SECRET_BY_CONTENT) => Withheld.into(),
            // The host lists a file that is secret by its name as empty.
            Some(DENIED) if metadata(path).is_ok_and(|found| found.size == 0) => Withheld.into(),
            _ => error,
        })?)
    }

    async fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        Ok(masked(path, || fs::write(path, content))?)
    }

    async fn append(&self, path: &Path, content: &[u8]) -> Result<()> {
        let open = || fs::File::options().append(true).create(true).open(path);
        Ok(masked(path, || open()?.write_all(content))?)
    }

    async fn mkdir(&self, path: &Path, recursive: bool) -> Result<()> {
        let is_missing = |folder: &&Path| metadata(folder).is_err();
        let new: Vec<&Path> = path.ancestors().take_while(is_missing).collect();
        let made = fs::DirBuilder::new().recursive(recursive).create(named(path)?);
        made.inspect_err(|error| note_refusal(path, error))?;
        let mode = 0o777 & !umask();
        FOLDER_MODES.with_borrow_mut(|modes| modes.extend(new.iter().map(|&it| (it.into(), mode))));
        Ok(())
    }

    async fn remove(&self, path: &Path, recursive: bool) -> Result<()> {
        Ok(match metadata(path)?.file_type.is_dir() {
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
        let entries = modes::entries_of(&named(path)?.to_string_lossy()).map_err(error_of)?;
        let entry =
            |(name, status)| DirEntry { metadata: described(&path.join(&name), status), name };
        Ok(entries.into_iter().map(entry).collect())
    }

    async fn exists(&self, path: &Path) -> Result<bool> {
        Ok(metadata(path).is_ok())
    }

    async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(named(from)?, named(to)?).inspect_err(|error| note_refusal(to, error))?;
        FOLDER_MODES.with_borrow_mut(|modes| {
            let inside = modes.range(from.to_owned()..).map_while(|(folder, mode)| {
                Some((to.join(folder.strip_prefix(from).ok()?), *mode))
            });
            modes.extend(Vec::from_iter(inside));
        });
        Ok(())
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        // A file that is there already may be the source itself, by another name.
        if metadata(to).is_ok() || !fs::metadata(from).is_ok_and(|found| found.len() > PIECE_BYTES)
        {
            return self.write(to, &self.read(from).await?).await;
        }
        let mut source = BufReader::with_capacity(PIECE_BYTES as usize, fs::File::open(from)?);
        Ok(masked(to, || io::copy(&mut source, &mut fs::File::create(to)?).map(drop))?)
    }

    async fn symlink(&self, _target: &Path, _link: &Path) -> Result<()> {
        Err(io::Error::other(fault::refusal("shell", "no link can be made")).into())
    }

    async fn read_link(&self, path: &Path) -> Result<PathBuf> {
        Ok(fs::read_link(path)?)
    }

    async fn chmod(&self, path: &Path, mode: u32) -> Result<()> {
        let is_allowed = |found: &Metadata| {
            path.starts_with(TEMPORARY) || [found.mode, FOLDER_MODE].contains(&mode)
        };
        if metadata(path).is_ok_and(|found| found.file_type.is_dir() && is_allowed(&found)) {
            FOLDER_MODES.with_borrow_mut(|modes| modes.insert(path.into(), mode));
            return Ok(());
        }
        Ok(modes::set_mode(&named(path)?.to_string_lossy(), mode as u16).map_err(error_of)?)
    }

    async fn set_modified_time(&self, path: &Path, time: SystemTime) -> Result<()> {
        Ok(fs::File::open(path)?.set_modified(time)?)
    }
}

/// Writes to `path`. If that makes the file, it lacks the bits of the script's umask.
fn masked(path: &Path, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let name = named(path)?.to_string_lossy();
    let mask = creation_mask().filter(|_| metadata(path).is_err());
    write().inspect_err(|error| note_refusal(path, error))?;
    let Some(mask) = mask else { return Ok(()) };
    // In the place of a user's file, it may already be closed to some.
    let mode = metadata(path)?.mode & !mask | 0o600;
    modes::set_mode(&name, mode as u16).map_err(error_of)
}

/// The umask of the command that is running.
pub fn umask() -> u32 {
    creation_mask().unwrap_or(0o022)
}

fn note_refusal(path: &Path, error: &io::Error) {
    if error.raw_os_error() == Some(DENIED) {
        report_refused(path);
    }
}

/// Outside the sandbox, a new file's name is never why it cannot be made.
pub fn report_refused(path: &Path) {
    if path.starts_with(WORKSPACE) && metadata(path).is_err() {
        fault::refusal("shell", &format!("a rule forbids making {}", path.display()));
    }
}

/// WASI's libc would take an empty path for the root.
fn named(path: &Path) -> io::Result<&Path> {
    if path.as_os_str().is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(path) }
}

fn metadata(path: &Path) -> io::Result<Metadata> {
    if path == "/dev" {
        return Ok(Metadata { file_type: FileType::Directory, mode: 0o755, ..Metadata::default() });
    }
    Ok(described(path, modes::status_of(&named(path)?.to_string_lossy(), false).map_err(error_of)?))
}

fn described(path: &Path, found: Status) -> Metadata {
    let file_type = match found.kind {
        Kind::File => FileType::File,
        Kind::Folder => FileType::Directory,
        Kind::Link => FileType::Symlink,
    };
    let modified = SystemTime::UNIX_EPOCH + Duration::from_nanos(found.modified);
    let chosen = FOLDER_MODES.with_borrow(|modes| modes.get(path).copied());
    let mode = chosen.filter(|_| file_type.is_dir()).unwrap_or(found.mode.into());
    // As on most disks, a folder takes one block.
    let size = if file_type.is_dir() { 4096 } else { found.size };
    Metadata { file_type, size, mode, modified, created: modified }
}

fn error_of(failure: Failure) -> io::Error {
    let (kind, words) = match failure {
        Failure::Missing => (io::ErrorKind::NotFound, "No such file or directory"),
        Failure::NotAFolder => (io::ErrorKind::NotADirectory, "Not a directory"),
        Failure::InvalidPath => (io::ErrorKind::InvalidFilename, "File name too long"),
        Failure::Denied => (io::ErrorKind::PermissionDenied, "Permission denied"),
        Failure::ModeRefused => {
            let why = "a folder outside $TMP keeps the mode 755, nothing gets a set-id bit, and a file of the \
                user's is neither opened to more users nor closed to its owner";
            return io::Error::other(fault::refusal("chmod", why));
        }
    };
    io::Error::new(kind, words)
}
