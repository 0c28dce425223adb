//! A user's directory, read through a handle and never written.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, MetadataExt};

use super::changes::Node;
use super::file::File;
use super::path_filter::{PathFilter, Revealed};
use super::quota::DiskQuota;
use super::readings::Readings;
use super::secret_content::{ProviderKeys, Secret};
use super::version::{Hashed, Version};
use super::{FsError, FsResult, join, split};

pub struct LowerDir {
    handle: Arc<Dir>,
    root: PathBuf,
    screen: PathFilter,
    sharing: Sharing,
    readings: Readings,
}

/// What a directory is shared as.
pub enum Sharing {
    /// Guests can change their view of it, and do not see what the rules ignore.
    Workspace(Box<dyn IgnoreRules>),
    /// Guests only read it, ignored files included.
    ReadOnly,
}

/// Which paths of a directory its version control ignores.
pub trait IgnoreRules: Send + Sync {
    /// Whether `path`, or a folder that holds it, is ignored.
    fn covers(&self, path: &str, is_folder: bool) -> io::Result<bool>;
}

impl LowerDir {
    /// Opens `root`. Those of the canonical paths in `absent` that lie under it do not exist for guests.
    pub fn open(
        root: &Path,
        absent: &[PathBuf],
        revealed: &Revealed,
        keys: &ProviderKeys,
        sharing: Sharing,
    ) -> io::Result<Arc<Self>> {
        let root = root.canonicalize()?;
        let handle = Arc::new(Dir::open_ambient_dir(&root, cap_std::ambient_authority())?);
        let absent = absent
            .iter()
            .filter_map(|path| Some(path.strip_prefix(&root).ok()?.to_str()?.to_owned()));
        let screen = PathFilter::new(&root, absent, revealed.clone());
        let readings = Readings::new(keys.clone(), matches!(sharing, Sharing::Workspace(_)));
        Ok(Arc::new(Self { handle, root, screen, sharing, readings }))
    }

    /// What is at `path`, whose folder is known to be a real one. Devices and FIFOs are nothing.
    pub(super) fn node(&self, path: &str) -> io::Result<Option<Node>> {
        if self.screen.absence(path).is_some() {
            return Ok(None);
        }
        let found = match self.handle.symlink_metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        Ok(match found.file_type() {
            kind if self.is_ignored(path, kind.is_dir())? => None,
            kind if kind.is_dir() => {
                let modified = found.modified().ok().map(|time| time.into_std());
                Some(Node::Folder { over_base: true, modified })
            }
            kind if !kind.is_file() && !kind.is_symlink() => None,
            _ if self.screen.is_secret(path) => Some(Node::File(File::secret())),
            kind if kind.is_symlink() => Some(Node::Link(self.link_target(path)?)),
            _ => Some(Node::File(File::under(&self.handle, path.into(), &found))),
        })
    }

    fn is_ignored(&self, path: &str, is_folder: bool) -> io::Result<bool> {
        let Sharing::Workspace(ignores) = &self.sharing else { return Ok(false) };
        Ok(ignores.covers(path, is_folder)? && !self.screen.revealed.shows(path, is_folder))
    }

    /// Goes by the name alone. Rules that cannot be read withhold it.
    pub(super) fn withholds(&self, path: &str) -> bool {
        let mut holders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        holders.any(|path| self.screen.absence(path).is_some())
            || self.screen.is_secret(path)
            || self.is_ignored(path, false).unwrap_or(true)
    }

    /// Admits a guest to `file`, which is at `path`. Returns its SHA-256 if it is still the user's own.
    pub(super) fn admit(
        &self,
        path: &str,
        file: &File,
        space: &DiskQuota,
    ) -> FsResult<Option<String>> {
        let Some(stamp) = file.stamp() else { return Ok(None) };
        let reading = self.readings.of(path, file, stamp, space)?;
        match reading.secret.filter(|secret| !self.is_revealed(path, *secret)) {
            Some(secret) => Err(secret.at(path)),
            None => Ok(Some(reading.sha256)),
        }
    }

    pub(super) fn is_revealed(&self, path: &str, secret: Secret) -> bool {
        secret != Secret::ProviderKey && self.screen.revealed.opens(path)
    }

    /// What makes a file at `path` with this content a secret, whether or not it is revealed.
    pub(super) fn secret_in(
        &self,
        path: &str,
        content: impl io::Read,
    ) -> io::Result<Option<Secret>> {
        let by_name = self.screen.has_secret_name(path).then_some(Secret::WellKnownName);
        Ok(self.readings.keys.scan(path, content, |_| ())?.max(by_name))
    }

    /// `node`, which is at `path` and is about to be changed, as the run first saw it.
    pub(super) fn original(
        &self,
        path: &str,
        node: Node,
        space: &DiskQuota,
    ) -> io::Result<Version> {
        Ok(match node {
            Node::Folder { .. } => Version::Folder,
            Node::Link(_) => {
                let target = self.handle.read_link_contents(path)?;
                Version::Link(Hashed::now(File::from_bytes(target.as_os_str().as_bytes().into()))?)
            }
            Node::File(file) => {
                let stamp = file.stamp().ok_or(io::ErrorKind::PermissionDenied)?;
                let content = self.readings.first(path, &file, stamp, space)?;
                Version::File { mode: file.mode().bits(), content }
            }
        })
    }

    /// The link's target, relative to its folder. An absolute one outside the directory is `None`.
    fn link_target(&self, path: &str) -> io::Result<Option<String>> {
        let target = self.handle.read_link_contents(path)?;
        if target.is_relative() {
            return Ok(target.to_str().map(Into::into));
        }
        let up = "../".repeat(split(path).0.split_terminator('/').count());
        let inside = target.strip_prefix(&self.root).ok().and_then(Path::to_str);
        Ok(inside.map(|inside| format!("./{up}{inside}")))
    }

    /// The names in the folder at `path`, less those that WASI cannot spell.
    pub(super) fn names(&self, path: &str) -> io::Result<Vec<String>> {
        let entries = self.handle.read_dir(if path.is_empty() { "." } else { path })?;
        let names = entries.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    /// Why a guest is told that `path` does not exist, though it does.
    pub(super) fn why_hidden(&self, path: &str) -> Option<FsError> {
        let found = self.handle.symlink_metadata(path).ok()?;
        let mut holders = Path::new(path).ancestors().filter_map(Path::to_str);
        match holders.find_map(|path| self.screen.absence(path).filter(|_| !path.is_empty())) {
            Some(why) => Some(FsError::Denied(why)),
            None => (self.is_ignored(path, found.is_dir()).unwrap_or(true))
                .then(|| FsError::Ignored { path: path.into() }),
        }
    }

    /// The permission bits of the classes of users that cannot enter the folder at `path`.
    pub(super) fn shut_out_of(&self, path: &str) -> io::Result<u32> {
        let mode = self.handle.symlink_metadata(path)?.mode();
        Ok([0o070, 0o007].into_iter().filter(|class| mode & class & 0o011 == 0).sum())
    }

    pub(super) fn ignored_folder(&self, path: &str) -> Option<PathBuf> {
        // Some tools make a folder ignore itself, with a `*` inside it.
        let is_withheld =
            |path: &str| matches!(self.why_hidden(path), Some(FsError::Ignored { .. }));
        let is_ignored = is_withheld(path) || is_withheld(&join(path, ".gitignore"));
        Some(self.root.join(path)).filter(|real| is_ignored && real.is_dir())
    }

    /// Refuses to remove or move a folder that holds a protected path. Ignored files are no
    /// obstacle: they stay where they are on the disk.
    pub(super) fn allow_removal(&self, folder: &str) -> FsResult<()> {
        let is_protected = |name: &String| {
            matches!(self.why_hidden(&join(folder, name)), Some(FsError::Denied(_)))
        };
        if self.names(folder)?.iter().any(is_protected) {
            return Err(FsError::Denied(
                "it holds git's data, the assembly, the home or the cache",
            ));
        }
        Ok(())
    }

    /// Refuses a change to a protected path. An ignored folder can be made again, to hold new files.
    pub(super) fn allow_change(&self, path: &str, is_folder: bool) -> FsResult<()> {
        if let Some(why) = self.screen.absence(path) {
            return Err(FsError::Denied(why));
        } else if !is_folder && self.screen.is_secret(path) {
            return Err(Secret::WellKnownName.at(path));
        }
        let is_same_folder =
            is_folder && self.handle.symlink_metadata(path).is_ok_and(|m| m.is_dir());
        self.why_hidden(path).filter(|_| !is_same_folder).map_or(Ok(()), Err)
    }
}
