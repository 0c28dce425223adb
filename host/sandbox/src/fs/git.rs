//! Asking git about a user's own repository. No guest has written there.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The top of the git repository that `folder` is in.
pub fn repository_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| folder.join(".git").exists())
}

/// The path that a git command prints, if git is installed and has an answer.
pub fn git_path(repository: &Path, words: &[&str]) -> Option<PathBuf> {
    let mut printed = ask(repository, words)?;
    printed.pop_if(|last| *last == b'\n');
    Some(repository.join(OsString::from_vec(printed)))
}

pub(super) fn ask(repository: &Path, words: &[&str]) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    // With the monitor off, the commands that we use run nothing that a repository names.
    git.args(["-c", "core.fsmonitor=false"]).args(words).current_dir(repository);
    // Inside a git hook, these name the caller's repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
        git.env_remove(name);
    }
    let answer = git.stdin(Stdio::null()).output().ok()?;
    answer.status.success().then_some(answer.stdout)
}
