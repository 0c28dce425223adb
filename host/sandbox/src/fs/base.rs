//! A user's directory, read through a handle and never written.

use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use parking_lot::Mutex;

use super::changes::Node;
use super::file::{File, SECRET};
use super::ignores::Ignores;
use super::screen::{Revealed, Screen};
use super::version::{Hashed, Version};
use super::{FsError, FsResult, join, split};

const IGNORED: &str = "git ignores it";

pub struct Base {
    handle: Arc<Dir>,
    root: PathBuf,
    screen: Screen,
    ignores: Option<Ignores>,
    /// Each file's SHA-256 when the run first read it.
    first_seen: Mutex<HashMap<String, String>>,
}

/// What becomes of the files that git ignores.
#[derive(Clone, Copy, PartialEq)]
pub enum Ignored {
    Hidden,
    Shown,
}

impl Base {
    /// Opens `root`. Those of the canonical paths in `absent` that lie under it do not exist for guests.
    pub fn open(
        root: &Path,
        absent: &[PathBuf],
        revealed: &Revealed,
        ignored: Ignored,
    ) -> io::Result<Arc<Self>> {
        let root = root.canonicalize()?;
        let handle = Arc::new(Dir::open_ambient_dir(&root, cap_std::ambient_authority())?);
        let absent = absent
            .iter()
            .filter_map(|path| Some(path.strip_prefix(&root).ok()?.to_str()?.to_owned()));
        let screen = Screen::new(&root, absent, revealed.clone());
        let ignores = (ignored == Ignored::Hidden).then(|| Ignores::new(&root)).transpose()?;
        Ok(Arc::new(Self { handle, screen, ignores, root, first_seen: Mutex::default() }))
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
            kind if kind.is_dir() => Some(Node::Folder { over_base: true }),
            kind if !kind.is_file() && !kind.is_symlink() => None,
            _ if self.screen.is_secret(path) => Some(Node::File(File::secret())),
            kind if kind.is_symlink() => Some(Node::Link(self.link_target(path)?)),
            _ => Some(Node::File(File::under(&self.handle, path.into(), &found))),
        })
    }

    fn is_ignored(&self, path: &str, is_folder: bool) -> io::Result<bool> {
        let Some(ignores) = &self.ignores else { return Ok(false) };
        Ok(ignores.covers(path, is_folder)? && !self.screen.revealed.shows(path, is_folder))
    }

    /// Goes by the name alone. Rules that cannot be read withhold it.
    pub(super) fn withholds(&self, path: &str) -> bool {
        let mut holders = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        holders.any(|path| self.screen.absence(path).is_some())
            || self.screen.is_secret(path)
            || self.is_ignored(path, false).unwrap_or(true)
    }

    pub(super) fn note_seen(&self, path: &str, sha256: String) {
        self.first_seen.lock().entry(path.into()).or_insert(sha256);
    }

    /// `node`, which is at `path` and is about to be changed, as the run first saw it.
    pub(super) fn original(&self, path: &str, node: Node) -> io::Result<Version> {
        Ok(match node {
            Node::Folder { .. } => Version::Folder,
            Node::Link(_) => {
                let target = self.handle.read_link_contents(path)?;
                Version::Link(Hashed::now(File::from_bytes(target.as_os_str().as_bytes().into()))?)
            }
            Node::File(file) => {
                let seen = self.first_seen.lock().get(path).cloned();
                let sha256 = seen.map_or_else(|| file.sha256(), Ok)?;
                Version::File { mode: file.mode(), content: Hashed { file, sha256 } }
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
                .then(|| FsError::Withheld { path: path.into(), why: IGNORED }),
        }
    }

    pub(super) fn ignored_folder(&self, path: &str) -> Option<PathBuf> {
        // Some tools make a folder ignore itself, with a `*` inside it.
        let is_withheld =
            |path: &str| matches!(self.why_hidden(path), Some(FsError::Withheld { .. }));
        let is_ignored = is_withheld(path) || is_withheld(&join(path, ".gitignore"));
        Some(self.root.join(path)).filter(|real| is_ignored && real.is_dir())
    }

    /// Refuses to remove or move a folder that only looks empty.
    pub(super) fn allow_removal(&self, folder: &str) -> FsResult<()> {
        match self.names(folder)?.iter().find_map(|name| self.why_hidden(&join(folder, name))) {
            None => Ok(()),
            Some(FsError::Withheld { path, .. }) => {
                Err(FsError::Withheld { path, why: "it holds something that git ignores" })
            }
            Some(_) => {
                Err(FsError::Denied("it holds git's data, the assembly, the home or the cache"))
            }
        }
    }

    /// Refuses a change to a protected path. An ignored folder can be made again, to hold new files.
    pub(super) fn allow_change(&self, path: &str, is_folder: bool) -> FsResult<()> {
        if let Some(why) = self.screen.absence(path) {
            return Err(FsError::Denied(why));
        } else if !is_folder && self.screen.is_secret(path) {
            return Err(FsError::Withheld { path: path.into(), why: SECRET });
        }
        let is_same_folder =
            is_folder && self.handle.symlink_metadata(path).is_ok_and(|m| m.is_dir());
        self.why_hidden(path).filter(|_| !is_same_folder).map_or(Ok(()), Err)
    }
}
