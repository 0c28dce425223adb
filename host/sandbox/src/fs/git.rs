//! Running git on the host, which is only ever done where no guest has written.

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
    let answer = git_in(repository).args(words).output().ok()?;
    answer.status.success().then_some(answer.stdout)
}

/// Git, for `folder` alone, with the file monitor that a repository can name turned off.
pub fn git_in(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false"]).current_dir(folder).stdin(Stdio::null());
    // Inside a git hook, these would aim it at the caller's own repository.
    for name in
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"]
    {
        git.env_remove(name);
    }
    git
}
