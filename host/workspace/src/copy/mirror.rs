//! One slot's folder in a copy: what the host knows to be there, and bringing that up to date.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use lockgate_sandbox::fs::{Listed, ListedFile};
use rayon::prelude::*;

use super::SlotCopy;
use super::folders::{make_real_folder, remove_all};

#[derive(Default)]
pub(super) struct Mirror {
    pub entries: BTreeMap<String, Mirrored>,
    /// The paths of the build output that commands have left, and of the dependency folders.
    pub left: Vec<String>,
    /// When it was last brought up to date. This is `None` before the first time.
    pub updated: Option<SystemTime>,
}

pub(super) enum Mirrored {
    Folder,
    Link(String),
    File(MirroredFile),
    /// Something that no slot can hold, such as a socket.
    Other,
}

pub(super) struct MirroredFile {
    pub sha256: String,
    pub is_executable: bool,
    pub stamp: Stamp,
    /// Whether it has the content and the time of the user's own file, and no command has touched it.
    pub is_pristine: bool,
}

/// A stamp tells one version of a file from another, without reading it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        Self {
            inode: found.ino(),
            size: found.len(),
            modified: (found.mtime(), found.mtime_nsec()),
            changed: (found.ctime(), found.ctime_nsec()),
        }
    }

    /// Whether a write after `time` is sure to have given the file another stamp. The clock of a
    /// filesystem moves in ticks, and on some in whole seconds.
    pub fn is_settled_by(&self, time: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick =
            if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        time.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| changed + tick < time)
    }
}

impl Mirrored {
    fn is(&self, listed: &Listed) -> bool {
        match (self, listed) {
            (Self::Folder, Listed::Folder) => true,
            (Self::Link(one), Listed::Link(other)) => one == other,
            (Self::File(one), Listed::File(other)) => {
                one.sha256 == other.sha256 && one.is_executable == other.is_executable
            }
            _ => false,
        }
    }
}

impl Mirror {
    pub fn update(&mut self, folder: &Dir, slot: &SlotCopy) -> io::Result<()> {
        let wanted = |path: &str| slot.listing.get(path).filter(|_| !slot.is_in_dependency(path));
        let is_outdated =
            |path: &String, now: &mut Mirrored| wanted(path).is_none_or(|it| !now.is(it));
        let outdated: Vec<_> = self.entries.extract_if(.., is_outdated).collect();
        for (path, _) in outdated.iter().rev() {
            forget_compiled(folder, path);
            remove_all(folder, path.as_ref())?;
        }

        let missing = slot.listing.entries().filter(|(path, _)| !self.entries.contains_key(*path));
        let mut files = Vec::new();
        for (path, listed) in
            missing.filter(|(path, _)| !slot.is_in_dependency(path)).collect::<Vec<_>>()
        {
            // A change that was left out of the listing may have made the folder of one that was not.
            let holder = path.rsplit_once('/').map(|(holder, _)| self.entries.get(holder));
            match listed {
                _ if holder.is_some_and(|it| !matches!(it, Some(Mirrored::Folder))) => {}
                Listed::Folder => {
                    make_real_folder(folder, path)?;
                    self.entries.insert(path.clone(), Mirrored::Folder);
                }
                Listed::Link(target) => {
                    remove_all(folder, path.as_ref())?;
                    folder.symlink_contents(target, path)?;
                    self.entries.insert(path.clone(), Mirrored::Link(target.clone()));
                }
                Listed::File(file) => files.push((path, file)),
            }
        }
        // Builds go by times. So a file keeps the user's time only if no other version has been here.
        let is_first = self.updated.is_none();
        let written = files.into_par_iter().map(|(path, file)| {
            let modified = file.modified.filter(|_| is_first);
            Ok((path.clone(), Mirrored::File(write(folder, path, file, modified)?)))
        });
        self.entries.extend(written.collect::<io::Result<Vec<_>>>()?);
        self.updated = Some(SystemTime::now());
        Ok(())
    }

    /// Removes the build output, and each file whose time a build cannot rely on.
    pub fn clean(&mut self, folder: &Dir) -> io::Result<()> {
        let is_suspect =
            |_: &String, it: &mut Mirrored| matches!(it, Mirrored::File(file) if !file.is_pristine);
        let suspects = self.entries.extract_if(.., is_suspect).map(|(path, _)| path);
        let all: Vec<String> = suspects.chain(self.left.drain(..)).collect();
        all.iter().try_for_each(|path| remove_all(folder, path.as_ref()))
    }
}

impl SlotCopy<'_> {
    pub(super) fn is_in_dependency(&self, path: &str) -> bool {
        let mut rests = self.dependencies.iter().filter_map(|it| path.strip_prefix(&it.path));
        rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// Removes what Python has compiled from the file at `path`, which is changing. Python would take that
/// for a new version too, if it had the same size and the same second.
pub(super) fn forget_compiled(folder: &Dir, path: &str) {
    let Some(module) = path.strip_suffix(".py").map(Path::new) else { return };
    let compiled = folder.read_dir(module.with_file_name("__pycache__")).into_iter().flatten();
    for entry in compiled.flatten() {
        if Path::new(&entry.file_name()).file_prefix() == module.file_name() {
            // If a command has locked that folder, the stale result is its own.
            let _ = entry.remove_file();
        }
    }
}

fn write(
    folder: &Dir,
    path: &str,
    file: &ListedFile,
    modified: Option<SystemTime>,
) -> io::Result<MirroredFile> {
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(if file.is_executable { 0o755 } else { 0o644 });
    let copy = folder.open_with(path, &options).or_else(|_| {
        // Build output may be in the way.
        remove_all(folder, path.as_ref()).and_then(|()| folder.open_with(path, &options))
    });
    let mut copy = copy?.into_std();
    io::copy(&mut file.content.reader(), &mut copy)?;
    modified.into_iter().try_for_each(|time| copy.set_modified(time))?;
    Ok(MirroredFile {
        sha256: file.sha256.clone(),
        is_executable: file.is_executable,
        stamp: Stamp::of(&Metadata::from_file(&copy)?),
        is_pristine: modified.is_some(),
    })
}
