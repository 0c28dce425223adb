//! A set of the host's paths that commands may read, with the links that lead to them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::launch::{Place, Source};

#[derive(Default)]
pub(super) struct Shown {
    /// Each of these has its links resolved.
    paths: BTreeSet<PathBuf>,
    /// Each link, with its target as it is written.
    links: BTreeMap<PathBuf, PathBuf>,
    /// These folders are there, and empty.
    pub empty: Vec<PathBuf>,
    /// These are cut out of any folder that holds them.
    pub hidden: Vec<PathBuf>,
    /// Nothing at or under this path is shown.
    pub workspace: Option<PathBuf>,
}

impl Shown {
    /// Shows `path`, if it exists, and each link on the way to it.
    pub fn add(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        self.add_links_to(path);
        self.add_real(real);
    }

    /// Shows the entries of `folder` that are `wanted`. One that is a link is not followed.
    pub fn add_entries(&mut self, folder: &Path, wanted: impl Fn(&str) -> bool) {
        let Ok(real) = folder.canonicalize() else { return };
        self.add_links_to(folder);
        let entries = fs::read_dir(real).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| wanted(&entry.file_name().to_string_lossy())) {
            match entry.path().read_link() {
                Ok(target) => _ = self.links.insert(entry.path(), target),
                Err(_) => self.add_real(entry.path()),
            }
        }
    }

    /// Shows the links on the way to `path`, which must exist, and not what it leads to.
    pub fn add_links_to(&mut self, path: &Path) {
        for start in path.ancestors() {
            let folder = start.parent().and_then(|folder| folder.canonicalize().ok());
            if let (Some(folder), Some(name), Ok(target)) =
                (folder, start.file_name(), start.read_link())
                && self.links.insert(folder.join(name), target.clone()).is_none()
            {
                self.add_links_to(&folder.join(target));
            }
        }
    }

    fn add_real(&mut self, path: PathBuf) {
        let mut inside =
            self.hidden.iter().chain(&self.workspace).filter(|it| it.starts_with(&path));
        if self.is_in_workspace(&path) || self.hidden.contains(&path) {
        } else if inside.any(|hidden| hidden.exists()) {
            self.add_entries(&path, |_| true);
        } else {
            self.paths.insert(path);
        }
    }

    fn is_in_workspace(&self, path: &Path) -> bool {
        self.workspace.iter().any(|workspace| path.starts_with(workspace))
    }

    /// Whether the real `path` can be read.
    pub fn has(&self, path: &Path) -> bool {
        path.ancestors().any(|holder| self.paths.contains(holder))
    }

    /// Whether anything in the real `folder` is there for commands.
    pub fn has_any_in(&self, folder: &Path) -> bool {
        let mut all = self.paths.iter().chain(self.links.keys());
        self.has(folder) || all.any(|path| path.parent() == Some(folder))
    }

    pub fn into_places(self) -> Vec<Place> {
        let is_needed = |path: &Path| {
            !path.parent().is_some_and(|folder| self.has(folder)) && !self.is_in_workspace(path)
        };
        let paths = self.paths.iter().filter(|path| is_needed(path)).map(Place::readable);
        let empty = self.empty.iter().filter(|at| is_needed(at));
        let paths = paths.chain(empty.map(|at| Place::new(at, Source::Empty)));
        let links = self.links.iter().filter(|(at, _)| is_needed(at));
        paths
            .chain(links.map(|(at, target)| Place::new(at, Source::Link(target.clone()))))
            .collect()
    }
}
