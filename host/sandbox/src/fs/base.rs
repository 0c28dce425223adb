//! A user's directory, read through a handle and never written.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use super::changes::Node;
use super::file::{File, SECRET};
use super::screen::Screen;
use super::{FsError, FsResult, join, split};

pub struct Base {
    handle: Arc<Dir>,
    root: PathBuf,
    screen: Screen,
}

impl Base {
    /// Opens `root`. Those of the canonical paths in `absent` that lie under it do not exist for guests.
    pub fn open(root: &Path, absent: &[PathBuf]) -> io::Result<Arc<Self>> {
        let root = root.canonicalize()?;
        let handle = Arc::new(Dir::open_ambient_dir(&root, cap_std::ambient_authority())?);
        let absent = absent
            .iter()
            .filter_map(|path| Some(path.strip_prefix(&root).ok()?.to_str()?.to_owned()));
        Ok(Arc::new(Self { handle, screen: Screen::new(absent), root }))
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
            kind if kind.is_dir() => Some(Node::Folder { over_base: true }),
            kind if !kind.is_file() && !kind.is_symlink() => None,
            _ if self.screen.is_secret(path) => Some(Node::File(File::secret())),
            kind if kind.is_symlink() => Some(Node::Link(self.link_target(path)?)),
            _ => Some(Node::File(File::under(&self.handle, path.into(), &found))),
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

    /// Refuses to remove or move a folder that only looks empty.
    pub(super) fn allow_removal(&self, folder: &str) -> FsResult<()> {
        match self
            .names(folder)?
            .iter()
            .any(|name| self.screen.absence(&join(folder, name)).is_some())
        {
            true => {
                Err(FsError::Denied("it holds git's data, the assembly, the home or the cache"))
            }
            false => Ok(()),
        }
    }

    /// Refuses a change to a protected name.
    pub(super) fn allow_change(&self, path: &str, is_folder: bool) -> FsResult<()> {
        match self.screen.absence(path) {
            Some(why) => Err(FsError::Denied(why)),
            None if !is_folder && self.screen.is_secret(path) => Err(FsError::Denied(SECRET)),
            None => Ok(()),
        }
    }
}
