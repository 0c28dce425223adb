//! Making and removing folders where a command may have left anything.

use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, Permissions, PermissionsExt};

/// What lies deeper is moved up before it is removed, so that depth costs no stack or descriptors.
const MAX_DEPTH: usize = 64;

/// Opens the folder at `path` under `root`. Anything else on the way is replaced with a folder.
pub(super) fn real_folder(root: &Dir, path: &str) -> io::Result<Dir> {
    path.split_terminator('/').try_fold(root.try_clone()?, |folder, name| {
        make_real_folder(&folder, name)?;
        folder.open_dir_nofollow(name)
    })
}

/// Makes `path` a folder that its owner can use. The folders that lead to it must be real.
pub(super) fn make_real_folder(root: &Dir, path: &str) -> io::Result<()> {
    match root.symlink_metadata(path) {
        Ok(found) if found.is_dir() => allow_owner(root, path.as_ref(), &found),
        Ok(_) => root.remove_file(path).and_then(|()| root.create_dir(path)),
        Err(_) => root.create_dir(path),
    }
}

/// Gives back the rights that the host needs to the file or folder `found`, which is at `path`.
pub(super) fn allow_owner(root: &Dir, path: &Path, found: &Metadata) -> io::Result<()> {
    let needed = if found.is_dir() { 0o700 } else { 0o400 };
    match found.permissions().mode() {
        mode if mode & needed == needed => Ok(()),
        mode => root.set_permissions(path, Permissions::from_mode(mode & 0o777 | needed)),
    }
}

/// Removes the folder at `path`, whatever the modes and the depth of what is in it.
pub fn remove_folder(path: &Path) -> io::Result<()> {
    let (holder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    remove_all(&Dir::open_ambient_dir(holder, cap_std::ambient_authority())?, name.as_ref())
}

/// Removes whatever is at `path`, following no link at its end or under it.
pub(super) fn remove_all(root: &Dir, path: &Path) -> io::Result<()> {
    let found = match root.symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found?,
    };
    if !found.is_dir() {
        return root.remove_file(path);
    }
    allow_owner(root, path, &found)?;
    let top = root.open_dir_nofollow(path)?;
    while !empty(&top, &top, 0)? {}
    root.remove_dir(path)
}

/// Empties `folder`. Returns false if it has moved a part of it into `top` instead.
fn empty(folder: &Dir, top: &Dir, depth: usize) -> io::Result<bool> {
    let mut is_done = true;
    for entry in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
        let name = PathBuf::from(entry.file_name());
        if entry.remove_file().is_ok() {
            continue;
        }
        allow_owner(folder, &name, &entry.metadata()?)?;
        if depth == MAX_DEPTH {
            folder.rename(&name, top, uuid::Uuid::new_v4().to_string())?;
            is_done = false;
        } else {
            is_done &= empty(&folder.open_dir_nofollow(&name)?, top, depth + 1)?;
            entry.remove_dir()?;
        }
    }
    Ok(is_done)
}
