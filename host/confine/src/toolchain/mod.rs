//! What of this machine the granted programs need: the system's folders, and their own installations.
//!
//! A folder outside the system's is shown only if it is recognised as part of an installation. So a
//! link in a stranger's project, or a script in `~/bin`, opens nothing else.

mod cargo;
mod installations;
mod shown;
mod system;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lockgate_source::Environment;

use crate::launch::{Place, Source, Tier};
use cargo::CargoHome;
use installations::Finder;

/// The project that commands will work on. Each path has its links resolved.
#[derive(Default)]
pub struct Project {
    /// The shared directory. Commands have a copy of it, and never the thing itself.
    pub workspace: Option<PathBuf>,
    /// What commands must not see, even if it lies in a folder that they do.
    pub hidden: Vec<PathBuf>,
    /// Further folders for commands to read.
    pub readable: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error("There is no program `{0}` on your PATH. Install it, or give its whole path.")]
    Missing(String),
}

/// The granted programs, and all that they need. A path may lie in the project's workspace, in
/// which case the caller puts that of its copy in its place.
pub struct Toolchain {
    programs: BTreeMap<String, PathBuf>,
    /// The folders of a command's `PATH`.
    pub search_path: Vec<PathBuf>,
    /// Variables that tell the programs where their own files are, and that there is no network.
    pub env: BTreeMap<&'static str, OsString>,
    places: Vec<Place>,
    cargo: Option<CargoHome>,
}

impl Toolchain {
    /// Finds each of `programs`, which is a name or an absolute path. It runs nothing.
    pub fn find(
        programs: &[String],
        project: &Project,
        environment: &Environment,
    ) -> Result<Self, ToolchainError> {
        let mut search_path = with_projects_own(project, environment);
        let mut finder = Finder::new(environment, project, &search_path);
        let mut found = BTreeMap::new();
        for program in programs {
            let path = locate(program, project, environment);
            let path = path.ok_or_else(|| ToolchainError::Missing(program.clone()))?;
            finder.add_program(&path);
            found.insert(Self::name_of(program).to_owned(), path);
        }
        // The project's own Python is on the `PATH` of whichever program runs its tests.
        virtualenv_of(project).iter().for_each(|it| finder.add_program(&it.join("bin/python")));
        let (shown, env, cargo) = finder.finish();
        search_path.splice(..0, programs.iter().filter_map(|it| folder_of_absolute(it)));
        search_path.extend(std::env::split_paths(system::PATH));
        let is_there = |folder: &PathBuf| {
            shown.has_any_in(folder) || project.workspace.iter().any(|it| folder.starts_with(it))
        };
        let mut kept: Vec<PathBuf> = Vec::new();
        for folder in search_path.iter().filter_map(|folder| folder.canonicalize().ok()) {
            if is_there(&folder) && !kept.contains(&folder) {
                kept.push(folder);
            }
        }
        Ok(Self { programs: found, search_path: kept, env, places: shown.into_places(), cargo })
    }

    /// Whether [`Self::find`] would find `program`.
    pub fn has(program: &str, project: &Project, environment: &Environment) -> bool {
        locate(program, project, environment).is_some()
    }

    /// The name that a granted program is called by.
    pub fn name_of(program: &str) -> &str {
        program.strip_prefix('/').and_then(|path| path.rsplit('/').next()).unwrap_or(program)
    }

    pub fn program(&self, name: &str) -> Option<&Path> {
        self.programs.get(name).map(PathBuf::as_path)
    }

    /// The places of the host's that commands have. `home` is where their own home folder is.
    pub fn places(&self, tier: Tier, home: &Path) -> Vec<Place> {
        let mut places = self.places.clone();
        if tier == Tier::Namespaces {
            let own = system::own_files(home).into_iter();
            let files = own.chain(self.cargo.iter().flat_map(CargoHome::settings_file));
            let is_free =
                |(at, _): &(PathBuf, _)| !self.places.iter().any(|it| at.starts_with(&it.at));
            places
                .extend(files.filter(is_free).map(|(at, text)| Place::new(at, Source::Text(text))));
        } else {
            // Some test runners cannot start without looking up `localhost`.
            let files = ["/etc/hosts", "/etc/nsswitch.conf"].map(Path::new).into_iter();
            places.extend(files.filter_map(|it| it.canonicalize().ok()).map(Place::readable));
        }
        places
    }

    /// Puts what the programs need into the new, empty home folder `home`, and returns the variables
    /// that lead there.
    pub fn furnish(&self, tier: Tier, home: &Path) -> io::Result<Vec<(&'static str, PathBuf)>> {
        let cargo = self.cargo.iter().map(|cargo| Ok(("CARGO_HOME", cargo.path_in(tier, home)?)));
        cargo.collect()
    }
}

fn locate(program: &str, project: &Project, environment: &Environment) -> Option<PathBuf> {
    // Git is trusted with the whole history once, so the project must not supply it.
    let folders = if program == "git" {
        operators_path(environment)
    } else {
        with_projects_own(project, environment)
    };
    look_up(program, &folders)
}

fn operators_path(environment: &Environment) -> Vec<PathBuf> {
    let path = environment.get("PATH").unwrap_or(system::PATH.as_ref());
    std::env::split_paths(path).filter(|folder| folder.is_absolute()).collect()
}

/// The operator's `PATH` with the project's own programs first, as `npm test` and an activated
/// virtualenv have them. An environment that the operator has activated comes before the project's.
fn with_projects_own(project: &Project, environment: &Environment) -> Vec<PathBuf> {
    let has_own_python = environment.path("VIRTUAL_ENV").is_some()
        || environment.text("CONDA_DEFAULT_ENV").is_some_and(|name| name != "base");
    let python = virtualenv_of(project).map(|folder| folder.join("bin"));
    let (first, last) = if has_own_python { (None, python) } else { (python, None) };
    let node =
        project.workspace.as_ref().map(|it| it.join("node_modules/.bin")).filter(|it| is_real(it));
    first.into_iter().chain(node).chain(operators_path(environment)).chain(last).collect()
}

fn virtualenv_of(project: &Project) -> Option<PathBuf> {
    let workspace = project.workspace.as_ref()?;
    let mut folders = [".venv", "venv", "env", ".env"].into_iter().map(|name| workspace.join(name));
    folders.find(|folder| is_real(&folder.join("bin")) && folder.join("pyvenv.cfg").is_file())
}

fn is_real(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}

fn folder_of_absolute(program: &str) -> Option<PathBuf> {
    Some(Path::new(program).parent().filter(|folder| folder.is_absolute())?.into())
}

/// Finds `program` as a shell would. The links to its folder are resolved, and its own is not, since
/// a virtualenv's Python goes by where it was called.
fn look_up(program: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
    };
    let path = folders.iter().map(|folder| folder.join(program)).find(is_program)?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}
