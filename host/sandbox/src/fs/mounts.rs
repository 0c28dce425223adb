//! The mount table of one guest call: which overlay is at which guest path, and with what rights.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::SystemTime;

use super::file::File;
use super::journal::{DeniedAccess, Journal, Permission};
use super::known_folders::RunningCall;
use super::mode::FOLDER_MODE;
use super::node::FsNode;
use super::overlay::{Overlay, is_folder};
use super::quota::DiskQuota;
use super::{FsError, FsResult, READ_ONLY, join, split};
use crate::clock::Clock;

const MAX_PATH_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone)]
pub struct Mount {
    /// The mount point, as an absolute guest path. No mount is under another.
    pub at: String,
    pub overlay: Arc<Overlay>,
    pub access: Access,
    /// Whether reads and writes go in the journal.
    pub journaled: bool,
}

impl Mount {
    pub fn new(at: &str, overlay: &Arc<Overlay>, access: Access) -> Self {
        Self { at: at.into(), overlay: overlay.clone(), access, journaled: false }
    }
}

pub struct Mounts {
    pub table: Vec<Mount>,
    pub journal: Arc<Journal>,
}

/// The absolute guest path that `path` names from `folder`, with `.` and `..` worked out.
pub(crate) fn absolute(folder: &str, path: &str) -> FsResult<String> {
    let mut absolute = String::with_capacity(folder.len() + path.len() + 2);
    if folder.contains('\0') || path.contains('\0') {
        return Err(ErrorKind::InvalidInput.into());
    }
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => absolute.truncate(absolute.rfind('/').unwrap_or(0)),
            _ if name.len() > MAX_NAME_BYTES => return Err(ErrorKind::InvalidFilename.into()),
            _ => absolute.extend(["/", name]),
        }
    }
    if absolute.is_empty() {
        absolute.push('/');
    }
    if absolute.len() > MAX_PATH_BYTES {
        return Err(ErrorKind::InvalidFilename.into());
    }
    Ok(absolute)
}

impl Mounts {
    /// Has the users' directories remember their folders, until the result is dropped.
    pub(crate) fn begin_call(&self) -> Vec<RunningCall> {
        let lowers = self.table.iter().filter_map(|mount| mount.overlay.lower());
        lowers.map(|lower| lower.folders.begin_call()).collect()
    }

    /// The mount that holds `path`, and the path inside its overlay.
    pub(super) fn mount_of<'a>(&self, path: &'a str) -> Option<(&Mount, &'a str)> {
        self.table.iter().find_map(|mount| Some((mount, under(&mount.at, path)?)))
    }

    pub(super) fn writable<'a>(&self, path: &'a str) -> FsResult<(&Mount, &'a str)> {
        match self.mount_of(path) {
            Some((mount, inner)) if mount.access == Access::Write => Ok((mount, inner)),
            Some(_) => Err(FsError::ReadOnly),
            None => Err(FsError::Denied("it is outside the slots")),
        }
    }

    /// What is at `path`, and its path once links are resolved.
    pub(crate) fn node(&self, path: &str, follow: bool) -> FsResult<(String, FsNode)> {
        let Some((mount, inner)) = self.mount_of(path) else {
            self.list(path)?;
            return Ok((path.into(), FsNode::NEW_FOLDER));
        };
        let found = mount.overlay.find(inner, follow);
        if mount.journaled && !inner.is_empty() {
            let resolved = found.as_ref().map_or(inner, |found| &found.path);
            self.journal.note_look(path, || mount.overlay.look(inner, found.as_ref().ok()));
            if resolved != inner {
                let target = join(&mount.at, resolved);
                self.journal
                    .note_look(&target, || mount.overlay.look(resolved, found.as_ref().ok()));
            }
            if mount.overlay.upper.lock().has_come_or_gone(resolved) {
                self.journal.note_noticed(join(&mount.at, resolved));
            }
        }
        let found = found?;
        Ok((join(&mount.at, &found.path), found.node.ok_or(ErrorKind::NotFound)?))
    }

    pub(crate) fn list(&self, path: &str) -> FsResult<Vec<(String, FsNode)>> {
        if let Some((mount, inner)) = self.mount_of(path) {
            let entries = mount.overlay.list(inner);
            if mount.journaled {
                let look = || mount.overlay.look_into(inner, entries.as_deref().ok());
                self.journal.note_look(&format!("{path}/"), look);
                let changed = self.come_or_gone_in(path);
                changed.into_iter().for_each(|path| self.journal.note_noticed(path));
            }
            return entries;
        }
        // `/` and `/slots` exist only as the way to the mounts under them.
        let below = self.table.iter().filter_map(|mount| under(path, &mount.at)?.split('/').next());
        let names: BTreeSet<&str> = below.collect();
        if names.is_empty() && path != "/" {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(names.into_iter().map(|name| (name.into(), FsNode::NEW_FOLDER)).collect())
    }

    /// The file at `path`, for the host to read with the guest's own rights.
    pub fn file(&self, folder: &str, path: &str) -> FsResult<Arc<File>> {
        let path = absolute(if path.starts_with('/') { "/" } else { folder }, path)?;
        let file = self.node(&path, true).and_then(|found| match found {
            (path, FsNode::File(file)) => self.read(&path, &file).map(|()| file.snapshot()),
            _ => Err(ErrorKind::IsADirectory.into()),
        });
        file.inspect_err(|error| self.note_failure(&path, error))
    }

    /// Records the failure of a call on `path`, if a rule of the sandbox is behind it.
    pub fn note_failure(&self, path: &str, error: &FsError) {
        let revealable = |inner: &str, why| {
            let glob = globset::escape(inner).replace('\\', "\\\\");
            let allow = Some((Permission::HiddenPath, glob));
            self.journal.note_denial(DeniedAccess { allow, ..DeniedAccess::new(path, why) });
        };
        match error {
            FsError::Denied(why) => self.journal.note_denial(DeniedAccess::new(path, why)),
            FsError::ReadOnly => self.journal.note_denial(DeniedAccess::new(path, READ_ONLY)),
            FsError::Secret { secret, .. } if !secret.can_be_revealed => {
                self.journal.note_denial(DeniedAccess::new(path, secret.reason))
            }
            FsError::Secret { path: inner, secret } => revealable(inner, secret.reason),
            FsError::Hidden { path: inner, why } => revealable(inner, why),
            FsError::Io(error) if error.kind() == ErrorKind::NotFound => {
                let why =
                    self.mount_of(path).and_then(|(mount, inner)| mount.overlay.why_hidden(inner));
                why.iter().for_each(|why| self.note_failure(path, why));
            }
            FsError::Io(_) | FsError::Limit(_) => {}
        }
    }

    /// Admits a read of `file`, which [`Self::node`] found at `path`.
    pub(crate) fn read(&self, path: &str, file: &File) -> FsResult<()> {
        let (mount, inner) = self.mount_of(path).ok_or(ErrorKind::NotFound)?;
        match mount.overlay.admit_to(inner, file)? {
            _ if !mount.journaled => {}
            Some(digest) => self.journal.note_digest(path, &digest),
            None => self.journal.note_read(path, file)?,
        }
        Ok(())
    }

    /// The file at `path`, made if need be, and the quota that its writes are charged to.
    pub(crate) fn write(&self, path: &str) -> FsResult<(Arc<File>, Arc<DiskQuota>)> {
        let (mount, inner) = self.writable(path)?;
        Ok((mount.overlay.own_file(inner, &self.witness(mount))?, mount.overlay.quota.clone()))
    }

    pub(crate) fn make_folder(&self, path: &str) -> FsResult<()> {
        // `mkdir -p` tries every folder on the way, the read-only ones too.
        if self.node(path, false).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let (mount, inner) = self.writable(path)?;
        mount.overlay.put(inner, &FsNode::NEW_FOLDER, false, &self.witness(mount))?;
        // `mkdir -p` looks first, and it needs no grant to make an ignored folder again.
        self.journal.forget_denial(path);
        Ok(())
    }

    /// Sets the mode of `path`. Returns false if no guest may give it that mode.
    pub(crate) fn set_mode(&self, path: &str, bits: u32) -> FsResult<bool> {
        let (path, FsNode::File(file)) = self.node(path, true)? else {
            return Ok(bits == FOLDER_MODE);
        };
        if bits == file.mode().shown() {
            return Ok(true);
        }
        let Some(mode) = file.mode().changed_to(bits) else { return Ok(false) };
        // The record keeps the content of each changed file, so that must stay as it is now.
        self.read(&path, &file)?;
        let (file, quota) = self.write(&path)?;
        file.detach(&quota)?;
        file.set_mode(mode);
        Ok(true)
    }

    pub(crate) fn set_folder_time(&self, path: &str, time: SystemTime) -> FsResult<()> {
        let (mount, inner) = self.writable(path)?;
        let mut upper = mount.overlay.upper.lock();
        let folder = upper.find(inner, true)?;
        upper.set_folder_time(&folder.path, Some(time));
        Ok(())
    }

    /// Notes in the time of the folder that holds `path` that the name has come or gone.
    pub(crate) fn touch_holder(&self, path: &str, clock: &Clock) -> FsResult<()> {
        self.set_folder_time(split(path).0, clock.time())
    }

    pub(crate) fn remove(&self, path: &str, folder: bool) -> FsResult<()> {
        self.node(path, false)?;
        let (mount, inner) = self.writable(path)?;
        mount.overlay.remove(inner, folder, &self.witness(mount))
    }

    /// Moves a file or a folder, between slots too. Every rule is checked before anything moves.
    pub(crate) fn rename(&self, from: &str, to: &str) -> FsResult<()> {
        let (from, node) = self.node(from, false)?;
        let (source, from) = self.writable(&from)?;
        let (target, to) = self.writable(to)?;
        let to = &target.overlay.find(to, false)?.path;
        match under(from, to).filter(|_| Arc::ptr_eq(&source.overlay, &target.overlay)) {
            _ if from.is_empty() => return Err(FsError::Denied("it is a slot's own folder")),
            Some("") => return Ok(()),
            Some(_) => return Err(ErrorKind::InvalidInput.into()),
            None => {}
        }
        let below = if is_folder(&node) { source.overlay.walk(from)? } else { Vec::new() };
        let moved: Vec<_> = [(String::new(), node)].into_iter().chain(below).collect();
        for (rest, node) in &moved {
            if is_folder(node) {
                // The journal must say that all of it was taken.
                self.list(&join(&source.at, &join(from, rest)))?;
            }
            absolute(&target.at, &join(to, rest))?;
            source.overlay.allow_move(&join(from, rest), node)?;
            target.overlay.allow_put(&join(to, rest), node)?;
        }
        let shut_out = source.overlay.shut_out(from, &moved)?;
        for ((rest, node), shut_out) in moved.iter().zip(shut_out) {
            if let FsNode::File(file) = node {
                self.read(&join(&source.at, &join(from, rest)), file)?;
                file.detach(&target.overlay.quota)?;
                // A folder's mode does not move with it, so its files must shut those users out.
                file.set_mode(file.mode().without(shut_out));
            }
            target.overlay.put(&join(to, rest), node, true, &self.witness(target))?;
        }
        for (rest, node) in moved.iter().rev() {
            source.overlay.remove(&join(from, rest), is_folder(node), &self.witness(source))?;
        }
        Ok(())
    }

    /// Whether a rule keeps what is at `path` from moving anywhere.
    pub(crate) fn is_pinned(&self, path: &str) -> bool {
        let Ok((Mount { overlay, .. }, top)) = self.writable(path) else { return false };
        let Some(node) = overlay.find(top, false).ok().and_then(|found| found.node) else {
            return false;
        };
        let below =
            if is_folder(&node) { overlay.walk(top).unwrap_or_default() } else { Vec::new() };
        let mut all = [(String::new(), node)].into_iter().chain(below);
        all.any(|(rest, node)| overlay.allow_move(&join(top, &rest), &node).is_err())
    }

    pub(super) fn witness(&self, mount: &Mount) -> impl Fn(&str, Option<&FsNode>) -> FsResult<()> {
        move |inner, before| {
            if !mount.journaled {
                return Ok(());
            }
            self.journal.note_write(join(&mount.at, inner), &mount.overlay, inner, before)
        }
    }
}

/// The rest of `path`, if it is `folder` or lies under it.
fn under<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}
