//! Where a command has each of its caller's slots, and the project's dependency folders.
//!
//! In the namespace tier a slot is at its guest path, and the workspace's real path is a link to its
//! copy. The Landlock tier can move nothing, so there each is in the scratch folder.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use lockgate_confine::{Confinement, Place, Source, Tier};
use lockgate_record::{WORKSPACE, sha256_of};
use lockgate_sandbox::fs::Access;
use lockgate_workspace::{Dependency, DependencyKind, SlotCopy, WorkingCopy};

use super::copies::copy_folder_of;
use super::paths::PathMap;

/// The guest path of what a command has for itself: its home, its temporary folder and the like.
pub(super) const OWN: &str = "/sandbox";

/// Where a command has a repository that can be neither at the workspace's path nor at its own.
const REPOSITORY: &str = "/sandbox/repository";

/// The real paths of the workspace, and of the folder that git's `.git` is in.
pub(super) struct RealPaths<'a> {
    pub workspace: &'a Path,
    pub top: &'a Path,
}

pub(super) struct Layout<'a> {
    copy: &'a WorkingCopy,
    confinement: Confinement,
    pub places: Vec<Place>,
    pub paths: PathMap,
    /// Where the command has the workspace.
    pub workspace: PathBuf,
}

impl<'a> Layout<'a> {
    /// Starts with the `places` of the host's that the command has.
    pub fn new(copy: &'a WorkingCopy, confinement: Confinement, places: Vec<Place>) -> Self {
        let fixed = places.iter().map(|place| place.at.to_string_lossy().into()).collect();
        let paths = PathMap { fixed, moved: Vec::new() };
        Self { copy, confinement, places, paths, workspace: WORKSPACE.into() }
    }

    /// Where a command of `tier` has the folder of `copy` that is for the guest path `at`.
    pub fn path_of(copy: &WorkingCopy, tier: Tier, at: &str) -> PathBuf {
        match tier {
            Tier::Namespaces => at.into(),
            Tier::Landlock => copy.path().join(copy_folder_of(at)),
        }
    }

    /// Gives the command the copy's folder for the guest path `at`, and returns where it has it.
    pub fn add_folder(&mut self, at: &str, access: Access) -> io::Result<PathBuf> {
        let native = Self::path_of(self.copy, self.confinement.tier, at);
        self.add(&native, self.copy.make_folder(&copy_folder_of(at))?, access);
        self.paths.add_moved(at, &native);
        Ok(native)
    }

    fn add(&mut self, at: &Path, host: PathBuf, access: Access) {
        let source = if access == Access::Write { Source::Write(host) } else { Source::Read(host) };
        self.places.push(Place::new(at, source));
    }

    /// Gives the command the workspace, inside the top of its repository.
    pub fn add_workspace(
        &mut self,
        real: &RealPaths,
        slot: &SlotCopy,
        access: Access,
    ) -> io::Result<()> {
        let within = real.workspace.strip_prefix(real.top).unwrap_or("".as_ref());
        let is_in_the_way = |path: &Path| path.starts_with(WORKSPACE) && path != WORKSPACE;
        let is_taken =
            is_in_the_way(real.workspace) || self.places.iter().any(|it| is_in_the_way(&it.at));
        let must_move = is_taken || real.workspace != real.top;
        let top = match self.confinement.tier {
            // Tools read settings in every folder above a project, and none of those may be `$TMP`.
            Tier::Namespaces if must_move && real.top.starts_with("/tmp") => REPOSITORY.into(),
            Tier::Namespaces if must_move => real.top.into(),
            tier => Self::path_of(self.copy, tier, WORKSPACE),
        };
        self.workspace = top.components().chain(within.components()).collect();
        self.add(&top, self.copy.make_folder(&copy_folder_of(WORKSPACE))?, access);
        self.paths.add_moved(WORKSPACE, &self.workspace);
        // Build output and a virtualenv's scripts have the real path written in them.
        if self.workspace != real.workspace {
            self.places.push(Place::new(real.workspace, Source::Link(self.workspace.clone())));
        }
        if self.confinement.tier == Tier::Namespaces && !is_taken && top != Path::new(WORKSPACE) {
            self.places.push(Place::new(WORKSPACE, Source::Link(self.workspace.clone())));
        }
        slot.dependencies.iter().try_for_each(|dependency| self.add_dependency(dependency, slot))
    }

    /// Keeps the files of the slot at `at` from standing in for the host's places that lie under it,
    /// as a repository in the host's `/tmp` does.
    pub fn screen_off(&mut self, at: &str) -> io::Result<()> {
        if self.confinement.tier == Tier::Landlock {
            return Ok(());
        }
        let inside = self.places.iter().filter_map(|place| place.at.strip_prefix(at).ok());
        let firsts: BTreeSet<OsString> =
            inside.flat_map(|it| it.iter().next()).map(Into::into).collect();
        for name in firsts {
            let place = Path::new(at).join(&name);
            let own = self.copy.path().join(copy_folder_of(at)).join(&name).symlink_metadata();
            match (self.places.iter().find(|it| it.at == place), own) {
                (_, Err(_)) => {}
                (None, Ok(found)) if found.is_dir() => {
                    self.places.push(Place::new(place, Source::Empty))
                }
                _ => {
                    let why = "is in the way of a folder of this machine's; remove it";
                    return Err(io::Error::other(format!("{} {why}", place.display())));
                }
            }
        }
        Ok(())
    }

    /// Gives the command a dependency folder, in such a way that the user's own never changes.
    fn add_dependency(&mut self, dependency: &Dependency, slot: &SlotCopy) -> io::Result<()> {
        let Dependency { path, real, kind } = dependency;
        let in_copy = format!("{}/{path}", slot.folder);
        let at = self.workspace.join(path);
        // Another user's files cannot be copied up into an overlay.
        let is_own = real.metadata()?.uid() == rustix::process::geteuid().as_raw();
        let source = match (self.confinement.tier, kind) {
            (Tier::Namespaces, _) if self.confinement.has_overlays && is_own => {
                let layers = format!("overlay-{}", &sha256_of(path.as_bytes())?[..16]);
                let upper = self.copy.make_folder(&format!("{layers}/upper"))?;
                let work = self.copy.make_folder(&format!("{layers}/work"))?;
                Source::Overlay { lower: real.clone(), upper, work }
            }
            // The command builds afresh, in a folder of the copy's.
            (_, DependencyKind::Build) => return Ok(()),
            (Tier::Namespaces, _) => Source::Read(real.clone()),
            (Tier::Landlock, _) => return self.link_dependency(dependency, &in_copy, slot),
        };
        self.copy.make_folder(&in_copy)?;
        // No device can be opened where this is mounted.
        let mask = |secret: String| Place::new(at.join(secret), Source::Read("/dev/null".into()));
        self.places.extend(dependency.secrets(slot.overlay).into_iter().map(mask));
        self.places.push(Place::new(at, source));
        Ok(())
    }

    fn link_dependency(
        &mut self,
        dependency: &Dependency,
        in_copy: &str,
        slot: &SlotCopy,
    ) -> io::Result<()> {
        let real = &dependency.real;
        match dependency.kind {
            DependencyKind::NodeModules => self.copy.link_packages(in_copy, real)?,
            _ => self.copy.link(in_copy, real)?,
        }
        self.paths.fixed.push(real.to_string_lossy().into());
        let secrets: Vec<PathBuf> =
            dependency.secrets(slot.overlay).iter().map(|it| real.join(it)).collect();
        self.add_readable(real.clone(), &secrets)
    }

    /// Landlock cannot take a file out of a folder, so it is given each of the others instead.
    fn add_readable(&mut self, path: PathBuf, secrets: &[PathBuf]) -> io::Result<()> {
        if !secrets.iter().any(|secret| secret.starts_with(&path)) {
            self.places.extend((!path.is_symlink()).then(|| Place::readable(path)));
        } else if !secrets.contains(&path) {
            fs::read_dir(path)?.try_for_each(|entry| self.add_readable(entry?.path(), secrets))?;
        }
        Ok(())
    }
}
