//! Fetching a stranger's repository with the `git` program, without running anything of it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lockgate_source::Environment;

/// These attributes override the repository's own, which could name a filter for git to run.
const NO_CONVERSIONS: &str = "* -filter -text -eol -ident -working-tree-encoding\n";

/// Why a repository was not cloned.
#[derive(Debug, thiserror::Error)]
pub enum CloneError {
    #[error("git is not installed")]
    GitMissing,
    /// Git failed or could not be started. The text is what it printed, or the system's error.
    #[error("{0}")]
    GitFailed(String),
    #[error("there is no such commit")]
    NoSuchCommit,
    #[error("{} cannot be written: {error}", path.display())]
    Unwritable { path: PathBuf, error: io::Error },
}

/// Puts the files of one commit at `location` into the empty `folder`, and returns its id. That is the
/// latest, or the one that `pin` names.
pub fn clone_into(
    folder: &Path,
    location: &str,
    pin: Option<&str>,
    environment: &Environment,
) -> Result<String, CloneError> {
    // A server cannot be asked for a commit by the start of its id.
    let depth = if pin.is_some() { "--no-single-branch" } else { "--depth=1" };
    let options =
        ["--quiet", "--no-local", depth, "--no-checkout", "--no-recurse-submodules", "--template="];
    run_git(
        folder,
        &[["clone"].as_slice(), &options, &["--", location, "."]].concat(),
        environment,
    )?;
    let info = folder.join(".git/info");
    std::fs::create_dir_all(&info)
        .and_then(|()| std::fs::write(info.join("attributes"), NO_CONVERSIONS))
        .map_err(|error| CloneError::Unwritable { path: info, error })?;
    let mut names = ["", "origin/"]
        .into_iter()
        .map(|start| format!("{start}{}^{{commit}}", pin.unwrap_or("HEAD")));
    let commit = names.find_map(|name| {
        run_git(folder, &["rev-parse", "--verify", "--end-of-options", &name], environment).ok()
    });
    let Some(commit) = commit else {
        // A repository with no commit has no files.
        return pin.map_or(Ok(String::new()), |_| Err(CloneError::NoSuchCommit));
    };
    run_git(
        folder,
        &["reset", "--quiet", "--hard", "--no-recurse-submodules", &commit],
        environment,
    )?;
    Ok(commit)
}

/// Whether `folder` holds git's data and no working tree.
pub fn is_bare_repository(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// Drops the `/.git` or `.git` that a repository's location may have after its name.
pub fn without_git_suffix(location: &str) -> &str {
    let location = location.strip_suffix("/.git").unwrap_or(location);
    location.strip_suffix(".git").unwrap_or(location)
}

/// Returns what git has printed.
fn run_git(folder: &Path, argv: &[&str], environment: &Environment) -> Result<String, CloneError> {
    let mut git = Command::new("git");
    git.env_clear().envs(environment.iter());
    git.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]).args(argv);
    git.current_dir(folder).stdin(Stdio::null());
    // Inside a git hook, these would aim it at the caller's own repository.
    for name in ["DIR", "WORK_TREE", "INDEX_FILE", "COMMON_DIR", "OBJECT_DIRECTORY"] {
        git.env_remove(format!("GIT_{name}"));
    }
    // `ext::` and other remote helpers would run a program that the source names.
    git.env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh");
    match git.output() {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).trim().into())
        }
        Ok(output) => Err(CloneError::GitFailed(String::from_utf8_lossy(&output.stderr).into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(CloneError::GitMissing),
        Err(error) => Err(CloneError::GitFailed(error.to_string())),
    }
}
