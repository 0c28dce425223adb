//! Putting a run's changes into the user's directory. This is the only code that writes there.
//!
//! A path is done, still to do, or in conflict, by what it holds now. So no state is kept, and
//! applying again finishes an apply that was cut short.

use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;

use anyhow::Context;
use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, MetadataExt};
use lockgate_record::{Version, ViewChange, sha256_of};
use lockgate_source::Environment;
use rustix::fs::{Access, AtFlags, accessat};

use super::Changes;
use super::lock::DirectoryLock;
use super::replace::{ModeChange, Replacement, can_keep_owner, give_to_folders_owner, is_ours};
use crate::git::is_in_git_data;

#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("the run had no directory")]
    NoWorkspace,
    /// Each path, and what stands in its way. Nothing was changed.
    #[error("{} paths are in conflict", .0.len())]
    Conflicts(Vec<(String, &'static str)>),
    /// Each path, and what kind of file it is. Nothing was changed.
    #[error("{} paths need force", .0.len())]
    Risky(Vec<(String, &'static str)>),
    /// Nothing was changed.
    #[error("{0:#}")]
    Unusable(anyhow::Error),
    #[error("{0:#}")]
    CutShort(anyhow::Error),
}

/// What a path holds, as far as a conflict goes. The user may change a mode without causing one.
#[derive(PartialEq)]
enum OnDisk {
    Nothing,
    Folder,
    Link(String),
    File(String),
    Special,
}

enum ApplyState {
    Done,
    ToDo,
    Conflict(&'static str),
}

impl Changes<'_> {
    /// Applies the changes, and returns those that were still to make. `force` lets [`Self::risky`]
    /// ones through.
    /// Only one apply at a time has a directory's lock, and `on_wait` is called if this one has to
    /// wait.
    pub fn apply(
        &self,
        force: bool,
        environment: &Environment,
        on_wait: impl FnOnce(),
    ) -> Result<Vec<&ViewChange>, ApplyError> {
        if self.all.is_empty() {
            return Ok(Vec::new());
        }
        let lock =
            DirectoryLock::take(self.workspace.as_ref().ok_or(ApplyError::NoWorkspace)?, on_wait);
        let root = self.open_workspace()?;
        let mut to_do = Vec::new();
        let mut conflicts = Vec::new();
        for change in &self.all {
            let state =
                self.state(&root, change).context(format!("{} cannot be applied", change.path));
            match state.map_err(ApplyError::Unusable)? {
                ApplyState::Done => {}
                ApplyState::ToDo => to_do.push(change),
                ApplyState::Conflict(why) => conflicts.push((change.path.clone(), why)),
            }
        }
        if !conflicts.is_empty() {
            return Err(ApplyError::Conflicts(conflicts));
        }
        let is_to_do = |path: &str| to_do.binary_search_by_key(&path, |c| &c.path).is_ok();
        let risky = if force { Vec::new() } else { self.risky(&self.all, environment) };
        let risky = risky.into_iter().filter(|(path, _)| is_to_do(path));
        let risky: Vec<_> = risky.map(|(path, kind)| (path.into(), kind)).collect();
        if !risky.is_empty() {
            return Err(ApplyError::Risky(risky));
        }
        let cut_short = |change: &ViewChange, error: anyhow::Error| {
            ApplyError::CutShort(error.context(format!("{} cannot be changed", change.path)))
        };
        for change in to_do.iter().rev().filter(|change| starts_by_removing(change)) {
            remove(&root, change).map_err(|error| cut_short(change, error))?;
        }
        // Two applies that have no lock must not write into one draft.
        let own =
            if lock.is_exclusive { String::new() } else { format!("-{}", uuid::Uuid::new_v4()) };
        let draft = format!(".lockgate-{}{own}.tmp", self.run.id);
        for change in &to_do {
            self.put(&root, change, &draft).map_err(|error| cut_short(change, error))?;
        }
        Ok(to_do)
    }

    fn open_workspace(&self) -> Result<Dir, ApplyError> {
        let path = self.workspace.as_ref().ok_or(ApplyError::NoWorkspace)?;
        let open = || {
            let is_same = path.canonicalize()? == *path && !is_in_git_data(path);
            anyhow::ensure!(is_same, "it is no longer the directory that the run saw");
            Ok(Dir::open_ambient_dir(path, cap_std::ambient_authority())?)
        };
        open()
            .with_context(|| format!("{} cannot be used", path.display()))
            .map_err(ApplyError::Unusable)
    }

    fn state(&self, root: &Dir, change: &ViewChange) -> anyhow::Result<ApplyState> {
        let before = OnDisk::from(&change.before);
        let after = OnDisk::from(&change.after);
        let Some((folder, name)) = place(root, &change.path)? else {
            let holder = self.change_at(change.path.rsplit_once('/').unwrap_or_default().0);
            return Ok(match holder.map(|holder| &holder.after) {
                _ if after == OnDisk::Nothing => ApplyState::Done,
                Some(Some(Version::Folder)) => {
                    self.check_content(change).map(|()| ApplyState::ToDo)?
                }
                _ => ApplyState::Conflict("its folder has been removed or replaced"),
            });
        };
        let now = OnDisk::at(&folder, name)?;
        let is_half_done = now == OnDisk::Nothing && starts_by_removing(change);
        if now == after && has_new_mode(&folder, name, change)? {
            return Ok(ApplyState::Done);
        } else if now != before && now != after && !is_half_done {
            return Ok(ApplyState::Conflict(match before {
                OnDisk::Nothing => "something that the run did not see is there",
                _ => "it has changed since the run read it",
            }));
        }
        if now == OnDisk::Folder {
            let (holds_changes, holds_more) = self.contents(&folder, name, &change.path)?;
            if holds_more && after != OnDisk::Nothing {
                return Ok(ApplyState::Conflict("it holds something that the run did not see"));
            } else if holds_more && !holds_changes {
                // A removed folder stays for what is left in it, such as files that git ignores.
                return Ok(ApplyState::Done);
            }
        } else if matches!((&now, &after), (OnDisk::File(_), OnDisk::File(_))) {
            if !can_keep_owner(&folder, name)? {
                return Ok(ApplyState::Conflict(
                    "it belongs to another user, and you cannot write to it",
                ));
            } else if !has_new_mode(&folder, name, change)? && !is_ours(&folder, name)? {
                return Ok(ApplyState::Conflict(
                    "it belongs to another user, so you cannot set its mode",
                ));
            }
        }
        accessat(&folder, ".", Access::WRITE_OK, AtFlags::empty())
            .context("its folder cannot be written")?;
        self.check_content(change).map(|()| ApplyState::ToDo)
    }

    /// Whether the folder at `path` holds files that the run changed, and whether it holds any
    /// other entry.
    fn contents(&self, holder: &Dir, name: &str, path: &str) -> io::Result<(bool, bool)> {
        let mut holds_changes = false;
        let mut holds_more = false;
        for entry in holder.read_dir(name)? {
            let inside = format!("{path}/{}", entry?.file_name().to_string_lossy());
            match self.change_at(&inside) {
                Some(change) => holds_changes |= change.is_of_file(),
                None => holds_more = true,
            }
        }
        Ok((holds_changes, holds_more))
    }

    fn change_at(&self, path: &str) -> Option<&ViewChange> {
        self.all.get(self.all.binary_search_by_key(&path, |change| &change.path).ok()?)
    }

    fn check_content(&self, change: &ViewChange) -> anyhow::Result<()> {
        match &change.after {
            Some(Version::Link { .. }) => anyhow::bail!("no run can make a link"),
            Some(Version::File { sha256, .. }) => self.content(&change.path, sha256).map(drop),
            Some(Version::Folder) | None => Ok(()),
        }
    }

    fn put(&self, root: &Dir, change: &ViewChange, draft: &str) -> anyhow::Result<()> {
        let Some(after) = &change.after else { return Ok(()) };
        let (folder, name) = place(root, &change.path)?.context("its folder has gone")?;
        let Version::File { sha256, mode } = after else {
            folder.create_dir(name)?;
            return Ok(give_to_folders_owner(folder.open(name)?, &folder)?);
        };
        let content = self.content(&change.path, sha256)?;
        let mode_change = ModeChange::of(change);
        Replacement { folder: &folder, name, draft, mode: *mode, mode_change, content }
            .write(|| ensure_unchanged(&folder, name, change))
    }
}

/// Whether the file `name` already has the bits that `change` sets, and lacks those that it clears.
fn has_new_mode(folder: &Dir, name: &str, change: &ViewChange) -> io::Result<bool> {
    let Some(change) = ModeChange::of(change) else { return Ok(true) };
    let mode = folder.symlink_metadata(name)?.mode();
    Ok(change.applied_to(mode) == mode)
}

/// A file takes another's place in one step, but a folder cannot.
fn starts_by_removing(change: &ViewChange) -> bool {
    matches!(
        (&change.before, &change.after),
        (Some(Version::Folder), _) | (Some(_), None | Some(Version::Folder))
    )
}

fn remove(root: &Dir, change: &ViewChange) -> anyhow::Result<()> {
    let (folder, name) = place(root, &change.path)?.context("its folder has gone")?;
    ensure_unchanged(&folder, name, change)?;
    let removed = match change.before {
        Some(Version::Folder) => folder.remove_dir(name),
        _ => folder.remove_file(name),
    };
    // A folder stays if it holds something that the run did not see.
    let is_harmless = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty);
    Ok(removed.or_else(|error| if is_harmless(error.kind()) { Ok(()) } else { Err(error) })?)
}

/// Looks again at the last moment, since a long apply leaves time for an editor to save.
fn ensure_unchanged(folder: &Dir, name: &str, change: &ViewChange) -> anyhow::Result<()> {
    let now = OnDisk::at(folder, name)?;
    anyhow::ensure!(
        [OnDisk::Nothing, OnDisk::from(&change.before), OnDisk::from(&change.after)].contains(&now),
        "it has just changed"
    );
    Ok(())
}

/// The folder that holds `path`, reached through no link, and the name in it.
fn place<'a>(root: &Dir, path: &'a str) -> io::Result<Option<(Dir, &'a str)>> {
    let (way, name) = path.rsplit_once('/').unwrap_or(("", path));
    let mut folder = root.try_clone()?;
    for step in way.split_terminator('/') {
        match folder.symlink_metadata(step) {
            Ok(found) if found.is_dir() => folder = folder.open_dir_nofollow(step)?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => return Ok(None),
        }
    }
    Ok(Some((folder, name)))
}

impl OnDisk {
    fn at(folder: &Dir, name: &str) -> io::Result<Self> {
        Ok(match folder.symlink_metadata(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Self::Nothing,
            Err(error) => return Err(error),
            Ok(found) if found.is_dir() => Self::Folder,
            Ok(found) if found.is_symlink() => {
                let target = folder.read_link_contents(name)?;
                Self::Link(sha256_of(target.as_os_str().as_bytes())?)
            }
            Ok(found) if found.is_file() => Self::File(sha256_of(folder.open(name)?)?),
            Ok(_) => Self::Special,
        })
    }
}

impl From<&Option<Version>> for OnDisk {
    fn from(version: &Option<Version>) -> Self {
        match version {
            None => Self::Nothing,
            Some(Version::Folder) => Self::Folder,
            Some(Version::Link { sha256 }) => Self::Link(sha256.clone()),
            Some(Version::File { sha256, .. }) => Self::File(sha256.clone()),
        }
    }
}
