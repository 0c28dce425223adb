//! The git-ignored folders that a project's own commands cannot do without.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use lockgate_sandbox::fs::{Listed, Listing, Overlay};

/// Each kind of folder by its name, where `*` is any start. With marks, it must hold one of them.
const KINDS: [(&str, &[&str], DependencyKind); 10] = {
    use DependencyKind::{Build, Installed, NodeModules};
    [
        ("node_modules", &[], NodeModules),
        (".venv", &[], Installed),
        ("*", &["pyvenv.cfg", "conda-meta"], Installed),
        ("*.egg-info", &[], Installed),
        ("vendor", &["modules.txt", "autoload.php", "bundle"], Installed),
        ("Pods", &["Manifest.lock"], Installed),
        ("target", &[], Build),
        ("*", &["CMakeCache.txt", "build.ninja"], Build),
        (".tox", &[], Build),
        (".nox", &[], Build),
    ]
};
/// Where a project has one of these files, its folder counts though git does not ignore it.
const OFTEN_NOT_IGNORED: [(&str, &str); 4] = [
    (".venv", "pyvenv.cfg"),
    ("venv", "pyvenv.cfg"),
    ("env", "pyvenv.cfg"),
    ("target", "CACHEDIR.TAG"),
];
const MAX_LIKELY_FILES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum DependencyKind {
    /// Packages that commands only need to read.
    Installed,
    NodeModules,
    /// Output that commands add to, and can make again.
    Build,
}

#[derive(Clone)]
pub struct Dependency {
    /// Its path in the view.
    pub path: String,
    /// Its path on the host, which may be a link.
    pub real: PathBuf,
    pub kind: DependencyKind,
}

/// Finds the dependency folders of `view`, whose lower directory is `root`. The ignored folders at the
/// real paths `also` count too.
pub fn dependencies_in(
    view: &Overlay,
    listing: &Listing,
    root: &Path,
    also: &[PathBuf],
) -> Vec<Dependency> {
    let is_there = |(folder, mark): &(&str, &str)| {
        listing.lower.entries().contains_key(&format!("{folder}/{mark}"))
    };
    let mut candidates: BTreeSet<&str> =
        OFTEN_NOT_IGNORED.into_iter().filter(is_there).map(|it| it.0).collect();
    for (path, is_folder) in &listing.lower.withheld {
        candidates.extend(is_folder.then_some(path.as_str()));
        // Some tools make a folder ignore itself, with a `*` inside it. A part of one may be revealed.
        let holder = path.rsplit_once('/');
        let holder =
            holder.filter(|(holder, name)| *name == ".gitignore" || view.ignores(holder, true));
        candidates.extend(holder.map(|(holder, _)| holder));
    }
    let named = also.iter().filter_map(|path| path.strip_prefix(root).ok()?.to_str());
    let named: Vec<&str> =
        named.filter(|path| !path.is_empty() && view.ignores(path, true)).collect();
    let mut found: Vec<Dependency> = Vec::new();
    for path in candidates.iter().chain(&named).copied().collect::<BTreeSet<_>>() {
        let real = root.join(path);
        let kind = kind_of(&real).or(named.contains(&path).then_some(DependencyKind::Installed));
        let is_new = !found.iter().any(|outer| real.starts_with(&outer.real));
        let mut holders = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
        let is_gone = |holder: &str| {
            !matches!(listing.changes().get(holder), None | Some(Some(Listed::Folder)))
        };
        if let Some(kind) = kind.filter(|_| is_new && !holders.any(is_gone)) {
            found.push(Dependency { path: path.into(), real, kind });
        }
    }
    found
}

fn kind_of(folder: &Path) -> Option<DependencyKind> {
    let name = folder.file_name()?.to_str()?;
    let (.., kind) = KINDS.into_iter().find(|(pattern, marks, _)| {
        pattern.strip_prefix('*').map_or(name == *pattern, |end| name.ends_with(end))
            && (marks.is_empty() || marks.iter().any(|mark| folder.join(mark).exists()))
    })?;
    Some(kind)
}

impl Dependency {
    /// The secret files where people put them in such a folder: at its top, and in a virtualenv's
    /// scripts. The rest is too large to read for each run.
    pub fn secrets(&self, view: &Overlay) -> Vec<String> {
        let names_in = |folder: &str| {
            let entries = fs::read_dir(self.real.join(folder)).into_iter().flatten().flatten();
            let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
            files.filter_map(|entry| entry.file_name().into_string().ok())
        };
        let scripts = names_in("bin").filter(|name| name.contains("activate"));
        let is_secret = |inside: &String| {
            let path = format!("{}/{inside}", self.path);
            let start = fs::File::open(self.real.join(inside))
                .map(|file| std::io::Read::take(file, 1 << 20));
            let secret = start.and_then(|start| view.secret_in(&path, start)).ok().flatten();
            secret.is_some_and(|secret| !view.reveals(&path, secret))
        };
        names_in("").chain(scripts.map(|name| format!("bin/{name}"))).filter(is_secret).collect()
    }
}

/// The hidden files that a failed command may have lacked: those whose names it has `printed`.
pub fn likely_needed<'a>(
    listing: &'a Listing,
    dependencies: &[Dependency],
    printed: &str,
) -> Vec<&'a str> {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    let words: HashSet<&str> = printed.split(|c| !is_in_name(c)).collect();
    let is_named = |path: &str, is_folder: bool| {
        let name = path.rsplit('/').next().unwrap_or(path);
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        // A module is imported without its extension. A plain word such as `build` is too common.
        let is_module = ["py", "js", "ts", "rs", "rb", "so"].contains(&extension);
        let stem = stem.split('.').next().unwrap_or(stem);
        match is_folder {
            true => printed.contains(&format!("{name}/")) || printed.contains(&format!(".{name}'")),
            false => printed.contains(name) || is_module && words.contains(stem),
        }
    };
    let is_lacking = |path: &str| {
        !path.ends_with("__pycache__")
            && !path.ends_with(".gitignore")
            && !path.contains("_cache/")
            && !dependencies.iter().any(|it| Path::new(path).starts_with(&it.path))
    };
    let withheld =
        listing.lower.withheld.iter().map(|(path, is_folder)| (path.as_str(), *is_folder));
    let likely =
        withheld.filter(|(path, is_folder)| is_lacking(path) && is_named(path, *is_folder));
    likely.map(|(path, _)| path).take(MAX_LIKELY_FILES).collect()
}
