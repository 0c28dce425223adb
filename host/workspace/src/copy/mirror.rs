//! One slot's folder in a copy: what the host knows to be there, and bringing that up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, OpenOptions, OpenOptionsExt};
use lockgate_sandbox::fs::{Listed, ListedFile, LowerListing, Origin, Stamp};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::SlotCopy;
use super::folders::{make_real_folder, remove_all};
use super::watch::FolderWatch;

#[derive(Default)]
pub(super) struct Mirror {
    pub entries: BTreeMap<String, Mirrored>,
    /// The paths of the build output that commands have left, and of the dependency folders.
    pub left: BTreeSet<String>,
    /// This is `None` until it is first brought up to date, and again once it has been cleaned.
    pub updated: Option<Updated>,
    pub watch: Option<FolderWatch>,
}

pub(super) struct Updated {
    pub at: SystemTime,
    lower: Arc<LowerListing>,
    dependencies: Vec<String>,
    /// The only paths at which the mirror may differ from `lower`.
    pub differing: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Mirrored {
    Folder,
    Link(String),
    File(MirroredFile),
    /// Something that no slot can hold, such as a socket.
    Other,
}

#[derive(Serialize, Deserialize)]
pub(super) struct MirroredFile {
    pub sha256: String,
    pub is_executable: bool,
    pub stamp: Stamp,
    /// The user's file whose content and time it has. This is `None` once a command has touched it.
    pub origin: Option<Origin>,
}

impl Mirrored {
    /// Whether it has the content of `listed`, and with `is_exact` its time too.
    fn is(&self, listed: &Listed, is_exact: bool) -> bool {
        match (self, listed) {
            (Self::Folder, Listed::Folder) => true,
            (Self::Link(one), Listed::Link(other)) => one == other,
            (Self::File(one), Listed::File(other)) => {
                one.sha256 == other.sha256
                    && one.is_executable == other.is_executable
                    && (!is_exact || one.origin == other.origin)
            }
            _ => false,
        }
    }
}

impl Mirror {
    pub fn update(&mut self, folder: &Dir, slot: &SlotCopy) -> io::Result<()> {
        // Builds go by times. So a file has the user's time only while nothing has been built here.
        let is_first = self.updated.is_none();
        let wanted = |path: &str| slot.listing.get(path).filter(|_| !slot.is_in_dependency(path));
        let is_outdated = |path: &&String| match (self.entries.get(*path), wanted(path)) {
            (Some(now), Some(listed)) => !now.is(listed, is_first),
            (now, listed) => now.is_some() || listed.is_some(),
        };
        let dependencies: Vec<String> =
            slot.dependencies.iter().map(|it| it.path.clone()).collect();
        let last = self.updated.as_ref().filter(|last| {
            Arc::ptr_eq(&last.lower, &slot.listing.lower) && last.dependencies == dependencies
        });
        let candidates: Vec<&String> = match last {
            Some(last) => last.differing.iter().collect(),
            None => self.entries.keys().chain(slot.listing.lower.entries().keys()).collect(),
        };
        let candidates = candidates.into_iter().chain(slot.listing.changes().keys());
        let outdated: BTreeSet<String> = candidates.filter(is_outdated).cloned().collect();

        for path in outdated.iter().rev().filter(|path| self.entries.remove(*path).is_some()) {
            forget_compiled(folder, path);
            remove_all(folder, path.as_ref())?;
        }
        let mut files = Vec::new();
        for (path, listed) in outdated.iter().filter_map(|path| Some((path, wanted(path)?))) {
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
        let written = files.into_par_iter().filter_map(|(path, file)| {
            let written = write(folder, path, file, slot, is_first).transpose()?;
            Some(written.map(|written| (path.clone(), Mirrored::File(written))))
        });
        self.entries.extend(written.collect::<io::Result<Vec<_>>>()?);
        self.updated = Some(Updated {
            at: SystemTime::now(),
            lower: slot.listing.lower.clone(),
            dependencies,
            differing: slot.listing.changes().keys().cloned().collect(),
        });
        Ok(())
    }

    /// Removes the build output, and each file that is not known to be the user's own.
    pub fn clean(&mut self, folder: &Dir) -> io::Result<()> {
        self.updated = None;
        let is_suspect = |_: &String, it: &mut Mirrored| match it {
            Mirrored::File(file) => file.origin.is_none(),
            Mirrored::Folder | Mirrored::Link(_) => false,
            Mirrored::Other => true,
        };
        let suspects = self.entries.extract_if(.., is_suspect).map(|(path, _)| path);
        let all: Vec<String> = suspects.chain(std::mem::take(&mut self.left)).collect();
        all.iter().try_for_each(|path| remove_all(folder, path.as_ref()))
    }

    pub fn folders(&self) -> impl Iterator<Item = &str> {
        let inside = self.entries.iter().filter(|(_, it)| matches!(it, Mirrored::Folder));
        [""].into_iter().chain(inside.map(|(path, _)| path.as_str()))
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

/// Returns `None` if the user has taken the file away since it was listed.
fn write(
    folder: &Dir,
    path: &str,
    file: &ListedFile,
    slot: &SlotCopy,
    keeps_time: bool,
) -> io::Result<Option<MirroredFile>> {
    let Some(content) = slot.overlay.content_of(path, file) else { return Ok(None) };
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(if file.is_executable { 0o755 } else { 0o644 });
    let copy = folder.open_with(path, &options).or_else(|_| {
        // Build output may be in the way.
        remove_all(folder, path.as_ref()).and_then(|()| folder.open_with(path, &options))
    });
    let mut copy = copy?.into_std();
    io::copy(&mut content.file.reader(), &mut copy)?;
    let origin = file.origin.filter(|_| keeps_time && content.sha256 == file.sha256);
    origin.iter().try_for_each(|origin| copy.set_modified(origin.modified))?;
    let stamp = Stamp::of(&Metadata::from_file(&copy)?);
    Ok(Some(MirroredFile {
        sha256: content.sha256,
        is_executable: file.is_executable,
        stamp,
        origin,
    }))
}
