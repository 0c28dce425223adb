//! A user's directory, read through a handle and never written.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::{Dir, Metadata, MetadataExt};

use super::digest::Digest;
use super::file::File;
use super::filter::{PathFilter, Protection, Secret};
use super::known_folders::KnownFolders;
use super::mounts::Access;
use super::no_links::open_folder;
use super::node::FsNode;
use super::quota::DiskQuota;
use super::scans::FileScans;
use super::version::{HashedFile, PathVersion};
use super::{FsError, FsResult, join, split};

pub struct LowerDir {
    handle: Arc<Dir>,
    root: PathBuf,
    filter: Arc<dyn PathFilter>,
    pub(super) scans: FileScans,
    pub(super) folders: Arc<KnownFolders>,
}

impl LowerDir {
    /// Opens `root` behind `filter`. `access` says whether guests will change their view of it,
    /// in which case the files that they read are copied, for the old side of the diff.
    pub fn open(root: &Path, filter: Arc<dyn PathFilter>, access: Access) -> io::Result<Arc<Self>> {
        let root = root.canonicalize()?;
        let handle = Arc::new(Dir::open_ambient_dir(&root, cap_std::ambient_authority())?);
        let scans = FileScans::new(filter.clone(), access == Access::Write);
        Ok(Arc::new(Self { handle, root, filter, scans, folders: Arc::default() }))
    }

    /// What is at `path`, whose folder is known to be a real one. Devices and FIFOs are nothing.
    pub(super) fn node(&self, path: &str) -> io::Result<Option<FsNode>> {
        if let Some(modified) = self.folders.shown(path) {
            return Ok(Some(FsNode::Folder { over_lower: true, modified }));
        } else if self.filter.protection(path).is_some() {
            return Ok(None);
        }
        let found = match self.folders.metadata(&self.handle, path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            found => found?,
        };
        self.node_of(path, &found)
    }

    /// Each path in `folder` that WASI can spell, with what [`Self::node`] gives for it.
    pub(super) fn entries(&self, folder: &str) -> io::Result<Vec<(String, Option<FsNode>)>> {
        let mut all = Vec::new();
        for entry in open_folder(&self.handle, folder)?.entries()? {
            let entry = entry?;
            let Ok(path) = entry.file_name().into_string().map(|it| join(folder, &it)) else {
                continue;
            };
            let node = match entry.metadata() {
                _ if self.filter.protection(&path).is_some() => None,
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                found => self.node_of(&path, &found?)?,
            };
            all.push((path, node));
        }
        Ok(all)
    }

    fn node_of(&self, path: &str, found: &Metadata) -> io::Result<Option<FsNode>> {
        let kind = found.file_type();
        if self.filter.hides(path, kind.is_dir())? {
            return Ok(None);
        }
        Ok(if kind.is_dir() {
            let modified = found.modified().ok().map(|time| time.into_std());
            self.folders.note_shown(path, modified);
            Some(FsNode::Folder { over_lower: true, modified })
        } else if !kind.is_file() && !kind.is_symlink() {
            None
        } else if let Some(secret) = self.closed_by_name(path) {
            Some(FsNode::File(File::secret(secret)))
        } else if kind.is_symlink() {
            Some(FsNode::Link(self.link_target(path)?))
        } else {
            Some(FsNode::File(File::under(&self.handle, path.into(), found)))
        })
    }

    /// The secret that a file at `path` is by its name, unless the operator has opened it.
    fn closed_by_name(&self, path: &str) -> Option<Secret> {
        self.filter.secret_by_name(path).filter(|secret| !self.is_revealed(path, *secret))
    }

    /// Whether its name alone keeps a file at `path` from guests. Rules that cannot be read do so.
    pub(super) fn withholds(&self, path: &str) -> bool {
        let mut holders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        holders.any(|path| self.filter.protection(path).is_some())
            || self.closed_by_name(path).is_some()
            || self.filter.hides(path, false).unwrap_or(true)
    }

    /// Admits a guest to `file`, which is at `path`. Returns its digest if it is still the user's
    /// own.
    pub(super) fn admit(
        &self,
        path: &str,
        file: &File,
        quota: &DiskQuota,
    ) -> FsResult<Option<Digest>> {
        let Some(stamp) = file.stamp() else { return Ok(None) };
        let scan = self.scans.of(path, file, stamp, quota)?;
        match scan.secret.filter(|secret| !self.is_revealed(path, *secret)) {
            Some(secret) => Err(secret.at(path)),
            None => Ok(Some(scan.digest)),
        }
    }

    pub(super) fn is_revealed(&self, path: &str, secret: Secret) -> bool {
        secret.can_be_revealed && self.filter.reveals(path)
    }

    /// What makes a file at `path` with this content a secret, whether or not it is revealed.
    pub(super) fn secret_in(
        &self,
        path: &str,
        content: impl io::Read,
    ) -> io::Result<Option<Secret>> {
        Ok(self.secret_by_content(path, content)?.or_else(|| self.filter.secret_by_name(path)))
    }

    pub(super) fn secret_by_content(
        &self,
        path: &str,
        mut content: impl io::Read,
    ) -> io::Result<Option<Secret>> {
        self.filter.secret_by_content(path, &mut content, &mut |_| ())
    }

    /// `node`, which is at `path` and is about to be changed, as the run first saw it.
    pub(super) fn original(
        &self,
        path: &str,
        node: FsNode,
        quota: &DiskQuota,
    ) -> io::Result<PathVersion> {
        Ok(match node {
            FsNode::Folder { .. } => PathVersion::Folder,
            FsNode::Link(_) => {
                let target = self.handle.read_link_contents(path)?;
                PathVersion::Link(HashedFile::now(File::from_bytes(
                    target.as_os_str().as_bytes().into(),
                ))?)
            }
            FsNode::File(file) => {
                let stamp = file.stamp().ok_or(io::ErrorKind::PermissionDenied)?;
                let content = self.scans.first(path, &file, stamp, quota)?;
                PathVersion::File { mode: file.mode().bits(), content }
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
    fn names(&self, path: &str) -> io::Result<Vec<String>> {
        let entries = open_folder(&self.handle, path)?.entries()?;
        let names = entries.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    /// Why a guest is told that `path` does not exist, though it does.
    pub(super) fn why_hidden(&self, path: &str) -> Option<FsError> {
        let found = self.handle.symlink_metadata(path).ok()?;
        if let Some(protection) = self.protection_around(path) {
            return Some(FsError::Denied(protection.reason));
        }
        let is_hidden = self.filter.hides(path, found.is_dir()).unwrap_or(true);
        is_hidden
            .then(|| FsError::Hidden { path: path.into(), why: self.filter.reason_for_hiding() })
    }

    /// The protection of `path`, or of a folder that holds it.
    fn protection_around(&self, path: &str) -> Option<Protection> {
        let holders = Path::new(path).ancestors().filter_map(Path::to_str);
        holders.filter(|path| !path.is_empty()).find_map(|path| self.filter.protection(path))
    }

    /// The permission bits of the classes of users that cannot enter the folder at `path`.
    pub(super) fn shut_out_of(&self, path: &str) -> io::Result<u32> {
        let mode = self.handle.symlink_metadata(path)?.mode();
        Ok([0o070, 0o007].into_iter().filter(|class| mode & class & 0o011 == 0).sum())
    }

    /// If `path` exists and a grant could show it, says whether it is a folder.
    pub(super) fn hidden_kind(&self, path: &str) -> Option<bool> {
        let is_hidden = matches!(self.why_hidden(path), Some(FsError::Hidden { .. }));
        is_hidden.then(|| self.root.join(path).is_dir())
    }

    /// Whether `path` is protected, or of the kind that is hidden. Rules that cannot be read say so.
    pub(super) fn ignores(&self, path: &str, is_folder: bool) -> bool {
        self.protection_around(path).is_some()
            || self.filter.ignores(path, is_folder).unwrap_or(true)
    }

    /// Refuses to remove or move a folder that holds a protected path. Hidden files are no
    /// obstacle: they stay where they are on the disk.
    pub(super) fn allow_removal(&self, folder: &str) -> FsResult<()> {
        let names = self.names(folder)?;
        let protection = names.iter().find_map(|name| {
            let path = join(folder, name);
            self.protection_around(&path).filter(|_| self.handle.symlink_metadata(&path).is_ok())
        });
        protection.map_or(Ok(()), |protection| Err(FsError::Denied(protection.reason_for_holder)))
    }

    /// Refuses a change to a protected path. A hidden folder can be made again, to hold new files.
    pub(super) fn allow_change(&self, path: &str, is_folder: bool) -> FsResult<()> {
        if let Some(protection) = self.filter.protection(path) {
            return Err(FsError::Denied(protection.reason));
        }
        if !is_folder && let Some(secret) = self.closed_by_name(path) {
            return Err(secret.at(path));
        }
        let is_same_folder =
            is_folder && self.handle.symlink_metadata(path).is_ok_and(|m| m.is_dir());
        self.why_hidden(path).filter(|_| !is_same_folder).map_or(Ok(()), Err)
    }
}
