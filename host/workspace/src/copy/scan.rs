//! Finding what a command has written in a slot's folder, once all its processes have died.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use lockgate_record::sha256_of;
use lockgate_sandbox::fs::Stamp;
use rayon::prelude::*;

use super::SlotCopy;
use super::folders::{allow_owner, remove_all};
use super::mirror::{Mirror, Mirrored, MirroredFile, forget_compiled};

const TMPFS_MAGIC: u32 = 0x0102_1994;
const MAX_PATH_BYTES: usize = 3072;
/// A file with more holes than this was made to keep the host reading.
const MAX_SPARSE_BYTES: u64 = 1 << 30;

/// These folders are build output even in a project that forgets to ignore them.
const GENERATED_FOLDERS: [&str; 2] = ["__pycache__", "node_modules"];
/// So is a new folder that holds one of these.
const MARKS_OF_GENERATED: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// What a command has left at a path.
pub enum Written {
    Nothing,
    Folder,
    Link(String),
    File { sha256: String, size: u64, is_executable: bool },
}

/// One look over a mirror's folder.
struct Scan<'a> {
    mirror: &'a Mirror,
    root: &'a Dir,
    /// Without a slot, all that the mirror does not know counts as build output.
    slot: Option<&'a SlotCopy<'a>>,
    /// On tmpfs, a write through a mapping can leave a file's stamp as it was.
    trusts_stamps: bool,
}

/// What some folders hold, as against what the mirror knows.
#[derive(Default)]
struct Findings {
    folders: Vec<String>,
    /// The paths that the mirror knows.
    present: Vec<String>,
    /// The entries that are not known to be as they were, each with its size.
    touched: Vec<(String, Mirrored, u64)>,
    left: Vec<String>,
}

/// Makes `mirror` say what is in `root` now, and returns how that differs from before. With `only`,
/// nothing has changed but the files of those folders.
pub(super) fn scan(
    mirror: &mut Mirror,
    root: &Dir,
    slot: &SlotCopy,
    only: Option<&BTreeSet<String>>,
) -> io::Result<Vec<(String, Written)>> {
    let mut found = Scan::new(mirror, root, Some(slot))?.look(only)?;
    let gone = take_gone(mirror, &mut found, only);
    // A file that the run itself has put at an ignored path is no build output.
    let comes_back = |path: &str, it: &Mirrored| {
        matches!(slot.listing.changes().get(path), Some(Some(_)))
            || !slot.overlay.ignores(path, matches!(it, Mirrored::Folder))
    };
    let mut differing = Vec::new();
    let mut writes = Vec::new();
    for (path, was) in gone.into_iter().rev() {
        writes.extend(comes_back(&path, &was).then(|| (path.clone(), Written::Nothing)));
        differing.push(path);
    }
    found.touched.sort_by(|one, other| one.0.cmp(&other.0));
    for (path, now, size) in found.touched {
        let was = mirror.entries.get(&path);
        if let Some(written) = change(was, &now, size).filter(|_| comes_back(&path, &now)) {
            was.iter().for_each(|_| forget_compiled(root, &path));
            writes.push((path.clone(), written));
        }
        differing.push(path.clone());
        mirror.entries.insert(path, now);
    }
    mirror.updated.iter_mut().for_each(|updated| updated.differing.extend(differing.drain(..)));
    Ok(writes)
}

/// Makes `mirror` forget all that is no longer as it knows it, and take that for build output.
pub(super) fn verify(mirror: &mut Mirror, root: &Dir) -> io::Result<()> {
    let mut found = Scan::new(mirror, root, None)?.look(None)?;
    take_gone(mirror, &mut found, None);
    Ok(())
}

/// Takes out of `mirror` what was not `found`, in path order, and tells it of the build output.
fn take_gone(
    mirror: &mut Mirror,
    found: &mut Findings,
    only: Option<&BTreeSet<String>>,
) -> Vec<(String, Mirrored)> {
    let was_looked_for = |path: &str| {
        only.is_none_or(|folders| folders.contains(path.rsplit_once('/').unwrap_or_default().0))
    };
    mirror.left.retain(|path| !was_looked_for(path));
    mirror.left.extend(found.left.drain(..));
    if found.present.len() == mirror.entries.len() || only.is_some_and(BTreeSet::is_empty) {
        return Vec::new();
    }
    found.present.sort();
    let is_gone = |path: &String, _: &mut Mirrored| {
        was_looked_for(path) && found.present.binary_search(path).is_err()
    };
    mirror.entries.extract_if(.., is_gone).collect()
}

fn change(was: Option<&Mirrored>, now: &Mirrored, size: u64) -> Option<Written> {
    match (was, now) {
        (Some(Mirrored::File(was)), Mirrored::File(now))
            if was.sha256 == now.sha256 && was.is_executable == now.is_executable =>
        {
            None
        }
        (_, Mirrored::File(MirroredFile { sha256, is_executable, .. })) => {
            Some(Written::File { sha256: sha256.clone(), size, is_executable: *is_executable })
        }
        (_, Mirrored::Folder) => Some(Written::Folder),
        (_, Mirrored::Link(target)) => Some(Written::Link(target.clone())),
        (_, Mirrored::Other) => None,
    }
}

impl<'a> Scan<'a> {
    fn new(mirror: &'a Mirror, root: &'a Dir, slot: Option<&'a SlotCopy>) -> io::Result<Self> {
        let trusts_stamps = u32::try_from(rustix::fs::fstatfs(root)?.f_type) != Ok(TMPFS_MAGIC);
        Ok(Self { mirror, root, slot, trusts_stamps })
    }

    fn look(&self, only: Option<&BTreeSet<String>>) -> io::Result<Findings> {
        let first = only.map_or(vec![String::new()], |folders| folders.iter().cloned().collect());
        let mut all = Findings { folders: first, ..Findings::default() };
        while !all.folders.is_empty() {
            let level = all.folders.par_drain(..).map(|path| self.look_into(&path));
            for Findings { folders, present, touched, left } in
                level.collect::<io::Result<Vec<_>>>()?
            {
                all.folders.extend(folders.into_iter().filter(|_| only.is_none()));
                all.present.extend(present);
                all.touched.extend(touched);
                all.left.extend(left);
            }
        }
        Ok(all)
    }

    fn look_into(&self, holder: &str) -> io::Result<Findings> {
        let folder = self.root.open_dir_nofollow(if holder.is_empty() { "." } else { holder })?;
        let mut findings = Findings::default();
        for entry in folder.entries()? {
            let entry = entry?;
            let file_name = entry.file_name();
            let fits = |name: &&str| holder.len() + name.len() < MAX_PATH_BYTES;
            let Some(name) = file_name.to_str().filter(fits) else {
                // No slot can hold such a path.
                remove_all(&folder, file_name.as_ref())?;
                continue;
            };
            let path = if holder.is_empty() { name.to_owned() } else { format!("{holder}/{name}") };
            let found = entry.metadata()?;
            let known = self.mirror.entries.get(&path);
            let is_same = known.is_some_and(|known| self.is_same(known, name, &found, &folder));
            let is_left = match self.slot {
                Some(slot) => {
                    known.is_none() && is_build_output(&path, name, &found, &folder, slot)
                }
                None => !is_same,
            };
            if is_left {
                findings.left.push(path);
                continue;
            }
            if found.is_dir() {
                allow_owner(&folder, name.as_ref(), &found)?;
                findings.folders.push(path.clone());
            }
            if !is_same {
                findings.touched.push((
                    path.clone(),
                    describe(name, &found, &folder)?,
                    found.len(),
                ));
            }
            findings.present.extend(known.map(|_| path));
        }
        Ok(findings)
    }

    /// Whether the entry `name` of `folder` is sure to be as the mirror knows it.
    fn is_same(&self, known: &Mirrored, name: &str, found: &Metadata, folder: &Dir) -> bool {
        match known {
            Mirrored::Folder => found.is_dir(),
            Mirrored::Link(target) => {
                folder.read_link_contents(name).is_ok_and(|it| it == Path::new(target))
            }
            Mirrored::File(file) => {
                let started = self.mirror.updated.as_ref().map_or_else(SystemTime::now, |it| it.at);
                let has_content =
                    || folder.open(name).and_then(sha256_of).is_ok_and(|it| it == file.sha256);
                found.is_file()
                    && file.stamp == Stamp::of(found)
                    && (self.trusts_stamps && file.stamp.is_settled_by(started) || has_content())
            }
            Mirrored::Other => false,
        }
    }
}

fn is_build_output(
    path: &str,
    name: &str,
    found: &Metadata,
    holder: &Dir,
    slot: &SlotCopy,
) -> bool {
    let has = |mark: &&str| holder.symlink_metadata(Path::new(name).join(mark)).is_ok();
    slot.is_in_dependency(path)
        || slot.overlay.ignores(path, found.is_dir())
        || found.is_dir()
            && (GENERATED_FOLDERS.contains(&name) || MARKS_OF_GENERATED.iter().any(has))
}

/// Describes the entry `name` of `folder`.
fn describe(name: &str, found: &Metadata, folder: &Dir) -> io::Result<Mirrored> {
    if found.is_dir() {
        return Ok(Mirrored::Folder);
    } else if found.is_symlink() {
        return Ok(Mirrored::Link(folder.read_link_contents(name)?.to_string_lossy().into()));
    } else if !found.is_file() {
        return Ok(Mirrored::Other);
    } else if found.len().saturating_sub(found.blocks() * 512) > MAX_SPARSE_BYTES {
        return Err(io::Error::other("it has left a file with more than 1 GiB of holes"));
    }
    allow_owner(folder, name.as_ref(), found)?;
    Ok(Mirrored::File(MirroredFile {
        sha256: sha256_of(folder.open(name)?)?,
        is_executable: found.mode() & 0o100 != 0,
        stamp: Stamp::of(found),
        origin: None,
    }))
}
