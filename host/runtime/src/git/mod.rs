//! What flow files ask of git, done through a library, so that no hook or filter runs.

mod branch;
mod commit;
mod diff;
mod land;
#[cfg(test)]
mod tests;

pub(crate) use land::land;

use std::path::{Path, PathBuf};

use git2::{Commit, ErrorCode, Index, Oid};
use lockgate_sandbox::fs::repository_of;

const FILE: u32 = 0o100_644;
const EXECUTABLE: u32 = 0o100_755;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

/// The repository that the workspace is in. Its methods block.
pub(crate) struct Repository {
    /// The library's handle cannot be shared between threads, so each method opens its own.
    top: PathBuf,
    /// The workspace's path from the top.
    within: PathBuf,
    /// `HEAD` when it was opened. A commit on a later one would undo the user's work in between.
    head: Option<Oid>,
}

/// The run's branch, and the commit that the run last left it at.
#[derive(Clone)]
pub(crate) struct Branch {
    pub name: String,
    /// Empty while neither the repository nor the run has made a commit.
    pub tip: String,
}

impl Repository {
    /// A folder that its repository ignores whole is in none.
    pub fn open(workspace: &Path) -> Option<Self> {
        let workspace = workspace.canonicalize().ok()?;
        let top = repository_of(&workspace)?;
        let within = workspace.strip_prefix(top).ok()?;
        let git =
            git2::Repository::open(top).ok().filter(|git| !git.is_bare() && owns(top, git))?;
        let head = match git.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => None,
            head => Some(head.ok()?.peel_to_commit().ok()?.id()),
        };
        let folder = within.join("");
        let is_left_out = top != workspace
            && git.is_path_ignored(&folder).ok()?
            && git.index().ok()?.find_prefix(&folder).is_err();
        (!is_left_out).then(|| Self { top: top.into(), within: within.into(), head })
    }

    fn git(&self) -> Result<git2::Repository, git2::Error> {
        git2::Repository::open(&self.top)
    }

    /// `None` before the first commit.
    fn head<'a>(&self, git: &'a git2::Repository) -> Result<Option<Commit<'a>>, git2::Error> {
        self.head.map(|id| git.find_commit(id)).transpose()
    }
}

/// Whether git's data is in `top`, or points back to it as a worktree's and a submodule's do.
/// Otherwise a `.git` file in a stranger's folder could name any repository of the user's.
fn owns(top: &Path, git: &git2::Repository) -> bool {
    let real = |path: &Path| git.path().join(path).canonicalize().unwrap_or_default();
    let (own, common) = (real(git.path()), real(git.commondir()));
    let worktree = std::fs::read_to_string(own.join("gitdir"))
        .is_ok_and(|path| real(path.trim_end().as_ref()).parent() == Some(top));
    let submodule = (git.config().and_then(|config| config.get_path("core.worktree")))
        .is_ok_and(|path| real(&path) == top);
    common.starts_with(top) || own.starts_with(&common) && (worktree || submodule)
}

/// The files of `commit`, in an index that is only in memory.
fn files_of(commit: Option<&Commit>) -> Result<Index, git2::Error> {
    let mut files = Index::new()?;
    if let Some(commit) = commit {
        files.read_tree(&commit.tree()?)?;
    }
    Ok(files)
}

fn is_in_submodule(files: &Index, path: &Path) -> bool {
    let mut holders = path.ancestors().filter(|path| *path != Path::new(""));
    holders.any(|path| files.get_path(path, 0).is_some_and(|entry| entry.mode == SUBMODULE))
}

/// Whether `git add` would pass over `path`, were it new.
fn is_ignored(git: &git2::Repository, path: &Path) -> Result<bool, git2::Error> {
    let is_staged = || git.index().is_ok_and(|index| index.get_path(path, 0).is_some());
    Ok(git.is_path_ignored(path)? && !is_staged())
}
