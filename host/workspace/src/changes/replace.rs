//! Giving one of the user's files new content, with its owner as it was.

use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::fs::fchown;

use anyhow::Context;
use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{
    Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt,
};
use lockgate_record::{Version, ViewChange};
use rustix::fs::{Access, AtFlags, accessat};
use rustix::process::geteuid;

/// A file to write in `folder`.
pub(super) struct Replacement<'a> {
    pub folder: &'a Dir,
    pub name: &'a str,
    /// The name that the file has until it is whole.
    pub draft: &'a str,
    /// The mode to give the file if it is new.
    pub mode: u32,
    /// The change to make to the mode if the file exists.
    pub mode_change: Option<ModeChange>,
    pub content: File,
}

/// What a run did to the mode of a file that was there. The user's own changes to other bits stay.
#[derive(Clone, Copy)]
pub(super) struct ModeChange {
    set: u32,
    cleared: u32,
}

impl ModeChange {
    pub fn of(change: &ViewChange) -> Option<Self> {
        match (&change.before, &change.after) {
            (Some(Version::File { mode: was, .. }), Some(Version::File { mode, .. })) => {
                // Whatever a record says, no run lets more users read or write a file.
                let set = mode & !was & 0o711;
                let cleared = was & !mode & 0o177;
                (set | cleared != 0).then_some(Self { set, cleared })
            }
            _ => None,
        }
    }

    pub fn applied_to(self, mode: u32) -> u32 {
        let changed = mode & !self.cleared | self.set;
        // A set-id bit does nothing until its file can be run.
        if changed & !mode == 0 { changed } else { changed & !0o6000 }
    }
}

impl Replacement<'_> {
    /// The file is written beside its place and renamed, so it is never half there, and a hard link
    /// to the old one keeps the old content. `last_look` can still refuse, just before that.
    pub fn write(mut self, last_look: impl Fn() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let Self { folder, name, draft, mode, mode_change, .. } = self;
        // A draft is left only by an apply that was cut short.
        let _ = folder.remove_file(draft);
        let old = folder.symlink_metadata(name).ok().filter(Metadata::is_file);
        let mut options = OpenOptions::new();
        // A file that its owner could not read would be in conflict when the run is applied again.
        options.write(true).create_new(true).mode(mode & 0o777 | 0o400);
        let mut file = folder.open_with(draft, &options)?;
        let mut write = || {
            match &old {
                Some(old) if give_to_owner_of(&file, old).is_err() => {
                    last_look()?;
                    return self.overwrite().context("it belongs to another user");
                }
                Some(old) => {
                    let mode = mode_change.map_or(old.mode(), |it| it.applied_to(old.mode()));
                    file.set_permissions(Permissions::from_mode(mode))?
                }
                None => give_to_folders_owner(&file, folder)?,
            }
            io::copy(&mut self.content, &mut file)?;
            file.sync_all()?;
            last_look()?;
            Ok(folder.rename(draft, folder, name)?)
        };
        let written = write();
        // The draft is still there only if it was not used.
        let _ = folder.remove_file(draft);
        written
    }

    /// Only root can give a file away, so anybody else keeps its owner by writing into it.
    fn overwrite(&mut self) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.write(true).follow(FollowSymlinks::No);
        let mut file = self.folder.open_with(self.name, &options)?;
        io::copy(&mut self.content, &mut file)?;
        file.set_len(self.content.stream_position()?)?;
        if let Some(change) = self.mode_change {
            let mode = Permissions::from_mode(change.applied_to(file.metadata()?.mode()));
            file.set_permissions(mode)?;
        }
        file.sync_all()
    }
}

/// Whether the file `name` can get new content and still be its owner's.
pub(super) fn can_keep_owner(folder: &Dir, name: &str) -> io::Result<bool> {
    let is_writable = || accessat(folder, name, Access::WRITE_OK, AtFlags::EACCESS).is_ok();
    Ok(is_ours(folder, name)? || is_writable())
}

/// Whether this process may do with the file `name` all that its owner may.
pub(super) fn is_ours(folder: &Dir, name: &str) -> io::Result<bool> {
    Ok(geteuid().is_root() || folder.symlink_metadata(name)?.uid() == geteuid().as_raw())
}

/// What root makes in a user's folder, as from a container, should be that user's.
pub(super) fn give_to_folders_owner(made: impl std::os::fd::AsFd, folder: &Dir) -> io::Result<()> {
    if geteuid().is_root() {
        // Some filesystems have no owners, and a new file has none to keep.
        let _ = give_to_owner_of(made, &folder.dir_metadata()?);
    }
    Ok(())
}

fn give_to_owner_of(made: impl std::os::fd::AsFd, other: &Metadata) -> io::Result<()> {
    let own = rustix::fs::fstat(&made)?;
    if (own.st_uid, own.st_gid) == (other.uid(), other.gid()) {
        return Ok(());
    }
    fchown(made, Some(other.uid()), Some(other.gid()))
}
