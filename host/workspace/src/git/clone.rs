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
    #[error("{} cannot be written: {error}", path.display())]
    Unwritable { path: PathBuf, error: io::Error },
}

/// Puts the files of the latest commit at `location` into the empty `folder`.
pub fn clone_into(
    folder: &Path,
    location: &str,
    environment: &Environment,
) -> Result<(), CloneError> {
    let options =
        ["--quiet", "--depth=1", "--no-checkout", "--no-recurse-submodules", "--template="];
    run_git(
        folder,
        &[["clone"].as_slice(), &options, &["--", location, "."]].concat(),
        environment,
    )?;
    let info = folder.join(".git/info");
    std::fs::create_dir_all(&info)
        .and_then(|()| std::fs::write(info.join("attributes"), NO_CONVERSIONS))
        .map_err(|error| CloneError::Unwritable { path: info, error })?;
    run_git(folder, &["reset", "--quiet", "--hard", "--no-recurse-submodules"], environment)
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

fn run_git(folder: &Path, argv: &[&str], environment: &Environment) -> Result<(), CloneError> {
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
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(CloneError::GitFailed(String::from_utf8_lossy(&output.stderr).into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(CloneError::GitMissing),
        Err(error) => Err(CloneError::GitFailed(error.to_string())),
    }
}
