//! The user's index: the files that git tracks. It may be split, or sparse.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Bound::{Included, Unbounded};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::anyhow;
use git2::{IndexEntry, IndexTime, ObjectFormat, Oid};
use gix_index::entry::Flags;

pub(super) struct Index {
    /// The entries, by their paths from the top. In a sparse index a folder may stand for all that
    /// is in it.
    entries: BTreeMap<PathBuf, Staged>,
    written: SystemTime,
}

pub(super) struct Staged {
    pub id: Oid,
    /// The checkout is sparse and leaves it out, or git is told to overlook edits to it.
    pub is_overlooked: bool,
    pub is_folder: bool,
    pub mode: u32,
    modified: SystemTime,
    size: u32,
}

impl Index {
    /// Checks the index's first bytes, so that a run is refused at its start though the index is
    /// read only when needed.
    pub fn check_header(git: &git2::Repository) -> anyhow::Result<()> {
        let (path, mut signature) = (git.path().join("index"), [0; 4]);
        match File::open(&path).and_then(|mut file| file.read_exact(&mut signature)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) => Err(unreadable(&path, error)),
            Ok(()) if signature != *b"DIRC" => Err(unreadable(&path, "it is damaged")),
            Ok(()) => Ok(()),
        }
    }

    pub fn read(git: &git2::Repository) -> anyhow::Result<Self> {
        let path = git.path().join("index");
        let hash = match git.object_format() {
            ObjectFormat::Sha256 => gix_hash::Kind::Sha256,
            _ => gix_hash::Kind::Sha1,
        };
        // Git does not work out the checksum when it reads, either.
        let file = gix_index::File::at_or_default(&path, hash, true, Default::default())
            .map_err(|error| unreadable(&path, error))?;
        let written = file.timestamp().into();
        let entries = file.entries().iter().map(|entry| {
            let time = entry.stat.mtime;
            let staged = Staged {
                id: Oid::from_bytes(entry.id.as_bytes())?,
                is_overlooked: entry.flags.intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID),
                is_folder: entry.mode.is_sparse(),
                mode: entry.mode.bits(),
                modified: SystemTime::UNIX_EPOCH + Duration::new(time.secs.into(), time.nsecs),
                size: entry.stat.size,
            };
            Ok((OsStr::from_bytes(entry.path(&file)).into(), staged))
        });
        Ok(Self { entries: entries.collect::<anyhow::Result<_>>()?, written })
    }

    /// The entry of `path`, or that of the folder which stands for it.
    pub fn get(&self, path: &Path) -> Option<&Staged> {
        self.entries.get(path).or_else(|| Some(self.folder_for(path)?.1))
    }

    fn folder_for<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Staged)> {
        let mut holders = path.ancestors().skip(1);
        holders
            .find_map(|holder| Some((holder, self.entries.get(holder).filter(|it| it.is_folder)?)))
    }

    /// Whether git tracks `path`, or something under it. `open` is called only under a sparse
    /// folder.
    pub fn tracks(
        &self,
        path: &Path,
        open: impl FnOnce() -> anyhow::Result<git2::Repository>,
    ) -> anyhow::Result<bool> {
        if let Some((folder, staged)) = self.folder_for(path) {
            return Ok(open()?.find_tree(staged.id)?.get_path(path.strip_prefix(folder)?).is_ok());
        }
        let mut from_here = self.entries.range::<Path, _>((Included(path), Unbounded));
        Ok(from_here.next().is_some_and(|(next, _)| next.starts_with(path)))
    }

    /// Whether a file with this time and size is known to be as it was when it was `staged`.
    pub fn vouches_for(&self, staged: &Staged, modified: SystemTime, size: u64) -> bool {
        self.known_at(staged) == Some((modified, size as u32))
    }

    /// The time and the size at which a file is known to be as it was when it was `staged`.
    pub fn known_at(&self, staged: &Staged) -> Option<(SystemTime, u32)> {
        // A file as new as the index may have changed again within the same tick.
        (staged.modified < self.written).then_some((staged.modified, staged.size))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&PathBuf, &Staged)> {
        self.entries.iter()
    }
}

/// An entry for an index that the host writes. It has no stamp, so git reads the file to compare it.
pub(super) fn entry(path: &Path, id: Oid, mode: u32) -> IndexEntry {
    let never = IndexTime::new(0, 0);
    IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path: path.as_os_str().as_bytes().into(),
    }
}

fn unreadable(path: &Path, why: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{} cannot be read: {why}", path.display())
}
