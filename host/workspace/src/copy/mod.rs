//! A real copy of a guest's slots, for native commands. Nothing else puts a guest's names on the
//! host's disk.
//!
//! A command can leave anything in the copy, links included. So the host works there only while no
//! command runs, and only through a handle that no path can leave.

mod dependencies;
mod folders;
mod mirror;
mod scan;
mod spare;
mod watch;

pub use dependencies::{Dependency, DependencyKind, dependencies_in, likely_needed};
pub use folders::remove_folder;
pub use scan::Written;

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::fs::Dir;
use lockgate_sandbox::fs::{Listing, Overlay};

use crate::git::GitHistory;
use folders::{real_folder, remove_all};
use mirror::Mirror;
use watch::FolderWatch;

/// A smaller slot is quicker to look through, and a larger one would use up the user's watches.
const WATCHED_ENTRIES: RangeInclusive<usize> = 500..=100_000;
/// After a command that took longer, a look at every file costs little. It also finds what no watch
/// sees, which is a write through a hard link in a build folder.
const QUICK_COMMAND: Duration = Duration::from_millis(500);

/// One slot, as a command is to have it.
pub struct SlotCopy<'a> {
    /// Its folder's path inside the copy.
    pub folder: &'a str,
    pub overlay: &'a Overlay,
    pub listing: &'a Listing,
    /// The folders in it that are not copied, since the command is given them in another way.
    pub dependencies: &'a [Dependency],
}

/// A folder with a copy of each slot, which is kept from one command to the next.
pub struct WorkingCopy {
    path: PathBuf,
    root: Dir,
    mirrors: HashMap<String, Mirror>,
}

impl WorkingCopy {
    /// Starts a copy in the folder at `path`, which is made.
    pub fn create(path: PathBuf) -> io::Result<Self> {
        std::fs::create_dir_all(&path)?;
        let root = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        Ok(Self { path, root, mirrors: HashMap::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a slot's folder hold what its listing does, by writing only what differs.
    pub fn update(&mut self, slot: &SlotCopy) -> io::Result<()> {
        let folder = real_folder(&self.root, slot.folder)?;
        self.mirrors.entry(slot.folder.into()).or_default().update(&folder, slot)
    }

    /// Has the kernel tell which folders of a slot the next commands write in, if that is worth it.
    pub fn watch(&mut self, slot: &SlotCopy) {
        let Some(mirror) = self.mirrors.get_mut(slot.folder) else { return };
        if mirror.watch.is_none() && WATCHED_ENTRIES.contains(&mirror.entries.len()) {
            mirror.watch = FolderWatch::start(&self.path.join(slot.folder), mirror.folders());
        }
    }

    /// Finds what a command has changed in a slot since [`Self::update`], less its build output.
    /// Removals come first, and each folder comes before what is new in it.
    pub fn take_writes(&mut self, slot: &SlotCopy) -> io::Result<Vec<(String, Written)>> {
        let folder = real_folder(&self.root, slot.folder)?;
        let mirror = self.mirrors.entry(slot.folder.into()).or_default();
        let changed = mirror.watch.as_ref().and_then(FolderWatch::take_changed);
        mirror.watch.take_if(|_| changed.is_none());
        let elapsed = mirror.updated.as_ref().and_then(|updated| updated.at.elapsed().ok());
        let only = changed.filter(|_| elapsed.is_some_and(|time| time < QUICK_COMMAND));
        scan::scan(mirror, &folder, slot, only.as_ref())
    }

    /// Opens a file that [`Self::take_writes`] has named.
    pub fn open(&self, slot: &SlotCopy, path: &str) -> io::Result<impl Read + use<>> {
        self.root.open(Path::new(slot.folder).join(path))
    }

    /// Removes all that commands have made or touched, in the slots and beside them.
    pub fn clean(&mut self) -> io::Result<()> {
        for (folder, mirror) in &mut self.mirrors {
            let folder = real_folder(&self.root, folder)?;
            scan::verify(mirror, &folder)?;
            mirror.clean(&folder)?;
        }
        self.clean_beside("")
    }

    fn clean_beside(&self, folder: &str) -> io::Result<()> {
        let handle = real_folder(&self.root, folder)?;
        for entry in handle.entries()? {
            let name = entry?.file_name();
            let path = Path::new(folder).join(&name);
            match self.mirrors.keys().find(|slot| Path::new(slot).starts_with(&path)) {
                Some(_) if path.to_str().is_some_and(|path| self.mirrors.contains_key(path)) => {}
                Some(_) => self.clean_beside(&path.to_string_lossy())?,
                None => remove_all(&handle, name.as_ref())?,
            }
        }
        Ok(())
    }

    /// Makes `path` a real folder, and those that lead to it. Returns its path on the host.
    pub fn make_folder(&self, path: &str) -> io::Result<PathBuf> {
        real_folder(&self.root, path).map(|_| self.path.join(path))
    }

    /// Makes `path` a link to `target`, in place of whatever is there.
    pub fn link(&self, path: &str, target: &Path) -> io::Result<()> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let folder = real_folder(&self.root, folder)?;
        if folder.read_link_contents(name).is_ok_and(|now| now == target) {
            return Ok(());
        }
        remove_all(&folder, name.as_ref())?;
        folder.symlink_contents(target, name)
    }

    /// Makes `path` a folder of links to the packages in the real `node_modules`, unless it is one.
    /// A package of the project's own is a relative link there, and so it leads into the copy.
    pub fn link_packages(&self, path: &str, real: &Path) -> io::Result<()> {
        if self.root.symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        let folder = real_folder(&self.root, path)?;
        for entry in std::fs::read_dir(real)? {
            let entry = entry?;
            let name = entry.file_name();
            match (name.to_str(), entry.path().read_link()) {
                (_, Ok(target)) => folder.symlink_contents(target, name)?,
                (Some(name), _) if name == ".bin" || name.starts_with('@') => {
                    self.link_packages(&format!("{path}/{name}"), &entry.path())?
                }
                // Tools must be able to write their caches.
                (Some(name), _) if name == ".cache" || name.starts_with(".vite") => {}
                _ => folder.symlink_contents(entry.path(), name)?,
            }
        }
        Ok(())
    }

    /// Makes the folder `top` a git repository with `history`, in place of any that is there.
    /// `objects` is where commands have the history's objects, and `slot` is the workspace.
    pub fn add_git(
        &self,
        top: &str,
        history: &GitHistory,
        objects: &Path,
        slot: &SlotCopy,
    ) -> anyhow::Result<()> {
        let folder = real_folder(&self.root, top)?;
        remove_all(&folder, ".git".as_ref())?;
        let ignored = slot.dependencies.iter().map(|dependency| dependency.path.as_str());
        history.install(&self.path.join(top), objects, slot.listing, ignored)
    }
}
