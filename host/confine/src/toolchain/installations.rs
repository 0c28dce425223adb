//! Recognising the installation that a program belongs to: rustup, pyenv, a virtualenv, conda, and
//! the folders that Python, Node, Go and Java are unpacked into.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use lockgate_source::Environment;

use super::cargo::CargoHome;
use super::shown::Shown;
use super::{Project, look_up, system};

/// A folder that has one of these is an installation of its own.
const MARKS: &str = "pyvenv.cfg conda-meta Cellar include/node lib/node_modules lib/rustlib \
    lib/jvm.cfg pkg/tool";
/// What is shown of an installation. Its settings, and any other environment in it, are not.
const PARTS: &str = "bin sbin lib lib32 lib64 libexec include share ssl pyvenv.cfg Cellar opt \
    compiler_compat conf jmods release";
const PARTS_OF_GO: &str = "api go.env misc pkg src VERSION";
/// What is shown of pyenv, and of the version managers that are built like it.
const PARTS_OF_A_MANAGER: &str =
    "bin installs libexec plugins pyenv.d rbenv.d shims version versions";

/// The operator's choices among a toolchain's versions, which are passed on.
const CHOICES: [&str; 5] =
    ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "GOROOT", "JAVA_HOME"];

const OFFLINE: [(&str, &str); 8] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("npm_config_offline", "true"),
    ("npm_config_update_notifier", "false"),
    ("UV_OFFLINE", "1"),
    ("UV_NO_SYNC", "1"),
];

/// The operator's programs that a script among the project's packages may name in its shebang.
const INTERPRETERS_OF_PACKAGES: [&str; 3] = ["node", "python", "python3"];

/// Who has chosen a path.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Operator,
    /// A link or a shebang in the project leads there. It opens nothing but an installation of Python.
    Project,
}

pub(super) struct Finder<'a> {
    environment: &'a Environment,
    project: &'a Project,
    search_path: Vec<PathBuf>,
    home: PathBuf,
    shown: Shown,
    env: BTreeMap<&'static str, OsString>,
    cargo: Option<CargoHome>,
    seen: BTreeSet<PathBuf>,
}

impl<'a> Finder<'a> {
    pub fn new(
        environment: &'a Environment,
        project: &'a Project,
        search_path: &[PathBuf],
    ) -> Self {
        let home = environment.home_directory().and_then(|home| home.canonicalize().ok());
        let mut shown = Shown::default();
        shown.workspace = project.workspace.clone();
        shown.hidden = project.hidden.clone();
        project.readable.iter().for_each(|folder| shown.add(folder));
        // Only the operator can show these, by naming them.
        shown
            .hidden
            .extend(home.clone().into_iter().chain(system::NOT_THE_SYSTEMS.map(Into::into)));
        system::show(&mut shown);
        let choices =
            CHOICES.into_iter().filter_map(|name| Some((name, environment.get(name)?.into())));
        let env =
            OFFLINE.into_iter().map(|(name, value)| (name, value.into())).chain(choices).collect();
        Self {
            environment,
            project,
            search_path: search_path.into(),
            home: home.unwrap_or("/".into()),
            shown,
            env,
            cargo: None,
            seen: BTreeSet::new(),
        }
    }

    pub fn finish(self) -> (Shown, BTreeMap<&'static str, OsString>, Option<CargoHome>) {
        (self.shown, self.env, self.cargo)
    }

    /// Shows a granted program, and what it needs.
    pub fn add_program(&mut self, path: &Path) {
        // What the project has put there may lead anywhere, so only an installation is shown for it.
        if !self.is_projects(path) {
            self.shown.add(path);
        }
        self.follow(path, Origin::Operator);
    }

    /// Shows each installation on the way from `path` to its file, and those of its interpreter.
    fn follow(&mut self, path: &Path, origin: Origin) {
        let origin = if self.is_projects(path) { Origin::Project } else { origin };
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        let Some((folder, name)) = folder.zip(path.file_name()) else { return };
        if !path.is_file() || !self.seen.insert(folder.join(name)) {
            return;
        }
        let top = folder.parent().unwrap_or(&folder);
        if origin == Origin::Operator {
            self.add_users_files_for(&name.to_string_lossy());
        }
        if origin == Origin::Operator || has_python(top) {
            self.add_installation_of(&folder);
        }
        python_under(top).iter().for_each(|python| self.follow(python, origin));
        if self.shown.has(&folder) {
            self.shown.add_links_to(path);
        }
        match path.read_link() {
            Ok(target) => self.follow(&folder.join(target), origin),
            Err(_) => {
                interpreter_of(path).iter().for_each(|name| self.follow_shebang(name, origin))
            }
        }
    }

    fn follow_shebang(&mut self, program: &str, origin: Origin) {
        if program.starts_with('/') {
            self.follow(program.as_ref(), origin);
        } else if origin == Origin::Operator || INTERPRETERS_OF_PACKAGES.contains(&program) {
            self.follow_name(program);
        }
    }

    fn follow_name(&mut self, program: &str) {
        look_up(program, &self.search_path).iter().for_each(|it| self.follow(it, Origin::Operator));
    }

    fn is_projects(&self, path: &Path) -> bool {
        self.project.workspace.iter().any(|workspace| path.starts_with(workspace))
    }

    /// Shows the installation whose programs are in `folder`, if it is one.
    fn add_installation_of(&mut self, folder: &Path) {
        let among =
            |parts: &'static str| move |name: &str| parts.split_whitespace().any(|it| it == name);
        let Some(top) = folder.parent() else { return };
        if folder.ends_with("shims")
            && ["versions", "installs"].iter().any(|it| top.join(it).is_dir())
        {
            self.shown.add_entries(top, among(PARTS_OF_A_MANAGER));
            self.add_projects_python_version();
        } else if let Some(package) =
            folder.ancestors().filter(|it| it.ends_with("lib/node_modules")).last()
        {
            self.shown.add(package);
        } else if !folder.ends_with("bin")
            || self.shown.has(folder) && !top.join("pyvenv.cfg").exists()
        {
        } else if top == self.home || top == self.home.join(".local") {
            // All kinds of programs keep their data beside these.
            self.shown.add_entries(&top.join("lib"), |name| name.starts_with("python"));
        } else if top.join("pkg/tool").is_dir() {
            self.shown.add_entries(top, |name| among(PARTS)(name) || among(PARTS_OF_GO)(name));
        } else if MARKS.split_whitespace().any(|mark| top.join(mark).exists()) || has_python(top) {
            // conda keeps its compilers' headers and libraries under the name of their target.
            self.shown.add_entries(top, |name| among(PARTS)(name) || name.contains("-conda"));
        }
    }

    /// Shows what the program `name` keeps among the user's own files, such as downloaded packages.
    fn add_users_files_for(&mut self, name: &str) {
        let is_rusts = name == "cargo" || name.starts_with("cargo-") || name.starts_with("rust");
        if is_rusts && self.cargo.is_none() {
            let cargo = self.folder("CARGO_HOME", ".cargo");
            self.cargo = Some(CargoHome::show(cargo, &mut self.shown));
            let rustup = self.folder("RUSTUP_HOME", ".rustup");
            self.shown.add_entries(&rustup, |name| name == "toolchains" || name == "settings.toml");
            // rustup fails if it can neither find nor make these.
            let needed = ["downloads", "tmp", "update-hashes"];
            self.shown.empty.extend(
                rustup.canonicalize().iter().flat_map(|it| needed.map(|name| it.join(name))),
            );
            self.env.insert("RUSTUP_HOME", rustup.into());
            self.follow_name("rustc");
        } else if name == "go" {
            let first =
                self.environment.get("GOPATH").and_then(|all| std::env::split_paths(all).next());
            let usual = first.filter(|it| it.is_absolute()).unwrap_or(self.home.join("go"));
            self.share("GOMODCACHE", usual.join("pkg/mod"));
        } else if name.starts_with("python") {
            let base = self.folder("PYTHONUSERBASE", ".local");
            self.shown.add_entries(&base.join("lib"), |name| name.starts_with("python"));
            self.env.insert("PYTHONUSERBASE", base.into());
        } else if name == "uv" {
            self.share(
                "UV_PYTHON_INSTALL_DIR",
                self.folder("XDG_DATA_HOME", ".local/share").join("uv/python"),
            );
            self.follow_name("python3");
        } else if name == "node" {
            self.share(
                "COREPACK_HOME",
                self.folder("XDG_CACHE_HOME", ".cache").join("node/corepack"),
            );
        }
    }

    /// The folder that `variable` names, or else `usual` in the operator's home.
    fn folder(&self, variable: &str, usual: impl AsRef<Path>) -> PathBuf {
        let named = self.environment.path(variable).filter(|path| path.is_absolute());
        named.unwrap_or_else(|| self.home.join(usual))
    }

    /// Shows a folder, if it exists, and tells the programs where it is.
    fn share(&mut self, variable: &'static str, usual: PathBuf) {
        let folder = self.folder(variable, usual);
        if folder.is_dir() {
            self.shown.add(&folder);
            self.env.insert(variable, folder.into());
        }
    }

    /// pyenv would not find the file that picks the version, if git ignores it or it lies further up.
    fn add_projects_python_version(&mut self) {
        let folders = self.project.workspace.iter().flat_map(|workspace| workspace.ancestors());
        let mut files = folders.map(|folder| folder.join(".python-version"));
        let text = files.find(|file| file.symlink_metadata().is_ok_and(|found| found.is_file()));
        if let Some(text) = text.as_deref().and_then(start_of) {
            let versions: Vec<&str> =
                text.lines().map(str::trim).filter(|it| !it.starts_with('#')).collect();
            self.env.entry("PYENV_VERSION").or_insert(versions.join(":").into());
        }
    }
}

fn has_python(top: &Path) -> bool {
    let mut libraries = fs::read_dir(top.join("lib")).into_iter().flatten().flatten();
    libraries.any(|library| library.path().join("os.py").is_file())
}

/// The Python that the virtualenv at `top` was made from. Its own may be a copy and no link.
fn python_under(top: &Path) -> Option<PathBuf> {
    let settings = start_of(&top.join("pyvenv.cfg"))?;
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, folder) = pairs.find(|(key, _)| key.trim() == "home")?;
    Some(Path::new(folder.trim()).join("python3")).filter(|path| path.is_absolute())
}

/// The program that a script's shebang names.
fn interpreter_of(script: &Path) -> Option<String> {
    let start = start_of(script)?;
    let mut words = start.strip_prefix("#!")?.lines().next()?.split_whitespace();
    match words.next()? {
        env if env.ends_with("/env") => words.find(|word| !word.starts_with('-')).map(Into::into),
        // pip writes such a script if the path of its Python has a space in it.
        "/bin/sh" if start.contains("\n'''exec'") => {
            Some(script.with_file_name("python").to_str()?.into())
        }
        program => Some(program.into()),
    }
}

fn start_of(file: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(file.is_file().then_some(file)?).ok()?.take(4096).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}
