//! All that the host asks of a user's repository, and the one thing that it writes there: a branch.

mod branch;
mod checkout;
mod clone;
mod commit;
mod config;
mod config_files;
mod diff;
mod history;
mod hunks;
mod ignores;
mod includes;
mod index;
mod land;
pub(crate) mod patch;

pub use checkout::Checkout;
pub use clone::{CloneError, clone_into, is_bare_repository, without_git_suffix};
pub use commit::{Committed, Proposal};
pub use history::{GitHistory, PackJob};
pub use ignores::{Ignores, LetterCase};
pub use land::{LandError, land};

use std::path::{Path, PathBuf};

use anyhow::Context;
use git2::{Commit, ErrorCode, Oid};
use lockgate_source::Environment;

use config::{GitConfig, Person};

const FILE: u32 = 0o100_644;
const EXECUTABLE: u32 = 0o100_755;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

/// The repository that the workspace is in. Its methods block.
pub struct Repository {
    checkout: Checkout,
    environment: Environment,
    /// The workspace's path from the top.
    within: PathBuf,
    /// `HEAD` when it was opened. A commit on a later one would undo the user's work in between.
    head: Option<Oid>,
    /// The commit that a diff starts from.
    base: Option<Oid>,
}

/// The run's branch, and the commit that the run last left it at.
#[derive(Clone)]
pub struct RunBranch {
    pub name: String,
    /// The tip is empty while neither the repository nor the run has made a commit.
    pub tip: String,
}

/// What one diff or one commit reads of the repository.
struct RepositoryState {
    git: git2::Repository,
    /// The files of the commit that the work starts from.
    committed: git2::Index,
    staged: index::Index,
    ignores: Ignores,
}

impl Repository {
    /// As [`Self::find`], and reads all that a diff will, so that a repository which cannot be read
    /// costs no model's work.
    pub fn open(workspace: &Path, environment: &Environment) -> anyhow::Result<Option<Self>> {
        let repository = Self::find(workspace, environment)?;
        repository.iter().try_for_each(|found| found.read(found.head).map(drop))?;
        Ok(repository)
    }

    /// Returns `None` if `workspace` is in no repository, as is a folder that its repository
    /// ignores whole.
    pub fn find(workspace: &Path, environment: &Environment) -> anyhow::Result<Option<Self>> {
        let workspace = workspace.canonicalize()?;
        let Some(checkout) = Checkout::around(&workspace)? else { return Ok(None) };
        let git = checkout.open(environment)?;
        if !checkout.owns(&git) {
            return Ok(None);
        }
        let head = match git.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => None,
            head => Some(head?.peel_to_commit()?.id()),
        };
        let within = workspace.strip_prefix(&checkout.top)?.into();
        let repository =
            Self { checkout, environment: environment.clone(), within, head, base: head };
        let is_left_out = Ignores::new(&workspace, LetterCase::AsWritten, environment)?.is_left_out;
        Ok((!is_left_out).then_some(repository))
    }

    /// Makes diffs start where `HEAD` branched off from `name`, and returns that commit's id.
    pub fn set_base(&mut self, name: &str) -> anyhow::Result<String> {
        let git = self.checkout.open(&self.environment)?;
        let find = |name: &str| git.revparse_single(name)?.peel_to_commit();
        // A clone for CI often has a branch only under its remote's name.
        let named = find(name).or_else(|_| find(&format!("origin/{name}")));
        let named = named.ok().context("the repository has no such branch, tag or commit")?;
        let base = self.head.and_then(|head| git.merge_base(named.id(), head).ok());
        let base = base.context(
            "it has no commit in common with HEAD. If the clone is shallow, run `git fetch --unshallow`",
        )?;
        self.base = Some(base);
        Ok(base.to_string())
    }

    /// Fails if a later commit is sure to fail.
    pub fn check_commit(&self) -> anyhow::Result<()> {
        let top = self.checkout.top.to_string_lossy();
        anyhow::ensure!(
            self.checkout.may_be_written(&self.environment)?,
            "it belongs to another user. To commit to it all the same:\n\
             git config --global --add safe.directory {}",
            shlex::try_quote(&top)?
        );
        let git = self.checkout.open(&self.environment)?;
        let config = GitConfig::of(&git, &self.environment)?;
        config.signature(Person::Author).and(config.signature(Person::Committer))?;
        RunBranch::check_room(&git)
    }

    fn read(&self, start: Option<Oid>) -> anyhow::Result<RepositoryState> {
        let git = self.checkout.open(&self.environment)?;
        let mut committed = git2::Index::new_ext(git.object_format())?;
        if let Some(commit) = find_commit(&git, start)? {
            committed.read_tree(&commit.tree()?)?;
        }
        // The library looks for attributes in an index, and cannot read a split or a sparse one.
        git.set_index(&mut committed)?;
        let ignores = Ignores::new(
            &self.checkout.top.join(&self.within),
            LetterCase::AsWritten,
            &self.environment,
        )?;
        Ok(RepositoryState { staged: index::Index::read(&git)?, git, committed, ignores })
    }

    /// Whether the workspace's path `shown` belongs to a submodule or to another repository inside.
    fn is_in_submodule(&self, state: &RepositoryState, shown: &str) -> anyhow::Result<bool> {
        let path = self.within.join(shown);
        let mut holders = path.ancestors().filter(|path| *path != Path::new(""));
        let is_submodule =
            |path| state.committed.get_path(path, 0).is_some_and(|it| it.mode == SUBMODULE);
        let innermost = state.ignores.repository_of(shown)?;
        Ok(holders.any(is_submodule) || innermost.is_some_and(|top| top != self.checkout.top))
    }
}

/// The top of the working tree that the canonical `folder` is in, and the folder of git's data for it.
pub fn repository_folders(folder: &Path) -> Vec<PathBuf> {
    Checkout::around(folder).ok().flatten().map(Checkout::into_folders).unwrap_or_default()
}

/// Returns `None` before the first commit.
fn find_commit(git: &git2::Repository, id: Option<Oid>) -> Result<Option<Commit<'_>>, git2::Error> {
    id.map(|id| git.find_commit(id)).transpose()
}

/// Whether `name` is that of git's own data. HFS+ takes no notice of zero-width characters in a
/// name.
pub fn is_git_name(name: &str) -> bool {
    let is_unseen = |c| matches!(c, '\u{200C}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{206A}'..='\u{206F}' | '\u{FEFF}');
    name.replace(is_unseen, "").eq_ignore_ascii_case(".git")
}

pub fn is_in_git_data(path: &Path) -> bool {
    path.iter().any(|name| is_git_name(&name.to_string_lossy()))
}
