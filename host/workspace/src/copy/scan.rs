//! Finding what a command has written in a slot's folder, once all its processes have died.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use lockgate_record::sha256_of;
use rayon::prelude::*;

use super::SlotCopy;
use super::folders::{allow_owner, remove_all};
use super::mirror::{Mirror, Mirrored, MirroredFile, Stamp, forget_compiled};

const MAX_PATH_BYTES: usize = 3072;
/// A larger file is taken for a hole that was made to keep the host reading.
const MAX_SPARSE_BYTES: u64 = 1 << 30;

/// These folders are build output even in a project that forgets to ignore them.
const GENERATED_FOLDERS: [&str; 2] = ["__pycache__", "node_modules"];
/// So is a new folder that holds one of these.
const MARKS_OF_GENERATED: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// What a command has left at a path.
pub enum Written {
    Nothing,
    Folder,
    Link,
    File { sha256: String, size: u64, is_executable: bool },
}

/// What one folder holds, as against what the mirror knows.
#[derive(Default)]
struct Findings {
    folders: Vec<String>,
    /// Every path that is no build output.
    present: Vec<String>,
    /// Those that are not known to be as they were, each with its size.
    touched: Vec<(String, Mirrored, u64)>,
    left: Vec<String>,
}

/// Makes `mirror` say what is in `folder` now, and returns how that differs from before.
pub(super) fn scan(
    mirror: &mut Mirror,
    folder: &Dir,
    slot: &SlotCopy,
) -> io::Result<Vec<(String, Written)>> {
    let mut all = Findings { folders: vec![String::new()], ..Findings::default() };
    while !all.folders.is_empty() {
        let level = all.folders.par_drain(..).map(|path| look_into(&path, mirror, folder, slot));
        for Findings { folders, present, touched, left } in level.collect::<io::Result<Vec<_>>>()? {
            all.folders.extend(folders);
            all.present.extend(present);
            all.touched.extend(touched);
            all.left.extend(left);
        }
    }
    mirror.left = all.left;
    let present: HashSet<String> = all.present.into_iter().collect();
    let gone: Vec<_> = mirror.entries.extract_if(.., |path, _| !present.contains(path)).collect();
    let comes_back =
        |path: &str, it: &Mirrored| !slot.overlay.ignores(path, matches!(it, Mirrored::Folder));
    let removed = gone.into_iter().rev().filter(|(path, was)| comes_back(path, was));
    let mut writes: Vec<_> = removed.map(|(path, _)| (path, Written::Nothing)).collect();
    all.touched.sort_by(|one, other| one.0.cmp(&other.0));
    for (path, now, size) in all.touched {
        let written =
            change(mirror.entries.get(&path), &now, size).filter(|_| comes_back(&path, &now));
        if written.is_some() && mirror.entries.contains_key(&path) {
            forget_compiled(folder, &path);
        }
        writes.extend(written.map(|written| (path.clone(), written)));
        mirror.entries.insert(path, now);
    }
    Ok(writes)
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
        (_, Mirrored::Link(_)) => Some(Written::Link),
        (_, Mirrored::Other) => None,
    }
}

fn look_into(path: &str, mirror: &Mirror, root: &Dir, slot: &SlotCopy) -> io::Result<Findings> {
    let folder = if path.is_empty() { root.try_clone()? } else { root.open_dir_nofollow(path)? };
    let mut findings = Findings::default();
    for entry in folder.entries()? {
        let entry = entry?;
        let file_name = entry.file_name();
        let Some(name) = file_name.to_str().filter(|it| path.len() + it.len() < MAX_PATH_BYTES)
        else {
            // No slot can hold such a path.
            remove_all(&folder, file_name.as_ref())?;
            continue;
        };
        let path = if path.is_empty() { name.to_owned() } else { format!("{path}/{name}") };
        let found = entry.metadata()?;
        let known = mirror.entries.get(&path);
        if known.is_none() && is_build_output(&path, name, &found, &folder, slot) {
            findings.left.push(path);
            continue;
        }
        if found.is_dir() {
            allow_owner(&folder, name.as_ref(), &found)?;
            findings.folders.push(path.clone());
        }
        if let Some(now) = unless_same(name, &found, known, mirror, &folder)? {
            findings.touched.push((path.clone(), now, found.len()));
        }
        findings.present.push(path);
    }
    Ok(findings)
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

/// Describes the entry `name` of `folder`, unless it is as the mirror knows it.
fn unless_same(
    name: &str,
    found: &Metadata,
    known: Option<&Mirrored>,
    mirror: &Mirror,
    folder: &Dir,
) -> io::Result<Option<Mirrored>> {
    if found.is_dir() {
        return Ok((!matches!(known, Some(Mirrored::Folder))).then_some(Mirrored::Folder));
    } else if found.is_symlink() {
        let target = folder.read_link_contents(name)?.to_string_lossy().into_owned();
        let is_same = matches!(known, Some(Mirrored::Link(known)) if *known == target);
        return Ok((!is_same).then_some(Mirrored::Link(target)));
    } else if !found.is_file() {
        return Ok(Some(Mirrored::Other));
    }
    let stamp = Stamp::of(found);
    let same_stamp = match known {
        Some(Mirrored::File(known)) if known.stamp == stamp => Some(known),
        _ => None,
    };
    if same_stamp.is_some() && mirror.updated.is_some_and(|time| stamp.is_settled_by(time)) {
        return Ok(None);
    } else if found.len().saturating_sub(found.blocks() * 512) > MAX_SPARSE_BYTES {
        return Err(io::Error::other("it has left a file with more than 1 GiB of holes"));
    }
    allow_owner(folder, name.as_ref(), found)?;
    let sha256 = sha256_of(folder.open(name)?)?;
    let is_executable = found.mode() & 0o100 != 0;
    let is_same =
        same_stamp.is_some_and(|it| it.sha256 == sha256 && it.is_executable == is_executable);
    let file = MirroredFile { sha256, is_executable, stamp, is_pristine: false };
    Ok((!is_same).then_some(Mirrored::File(file)))
}
