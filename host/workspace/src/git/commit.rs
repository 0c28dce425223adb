//! The run's changes as a commit. Only objects and the run's own branch are written.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use anyhow::{bail, ensure};
use git2::{AttrCheckFlags, Oid};
use lockgate_sandbox::fs::{Difference, Overlay, PathVersion};

use super::config::{GitConfig, Person};
use super::index::entry;
use super::{
    EXECUTABLE, FILE, LINK, Repository, RepositoryState, RunBranch, find_commit, is_in_git_data,
};

const SECRET: &str = "a commit never takes a secret file";
const OVERLOOKED: &str = "git is told to overlook it, so a commit does not take it";

/// A commit to make.
pub struct Proposal<'a> {
    pub view: &'a Overlay,
    /// The run's branch. Without one, `lockgate/<slug of title>` is opened at `HEAD`.
    pub branch: Option<&'a RunBranch>,
    pub title: &'a str,
    pub message: &'a str,
    /// This function is shown the changes that would be taken. Its error refuses them all.
    pub vet: &'a dyn Fn(&[Difference]) -> anyhow::Result<()>,
}

pub struct Committed {
    pub branch: RunBranch,
    /// Whether there was anything new to commit.
    pub is_new: bool,
    /// The changed paths that the commit does not hold though git does not ignore them, each with
    /// the reason.
    pub left_out: Vec<(String, &'static str)>,
}

impl Repository {
    /// Commits the run's changes.
    pub fn commit(&self, proposal: &Proposal) -> anyhow::Result<Committed> {
        let git = self.checkout.open(&self.environment)?;
        let (mut branch, base, parent) = match proposal.branch {
            None => {
                let head = find_commit(&git, self.head)?;
                (RunBranch::named_after(&git, proposal.title)?, head.clone(), head)
            }
            Some(branch) => {
                let tip = branch.checked_tip(&git)?;
                ensure!(
                    !branch.is_checked_out(&git)?,
                    "{} is checked out, so a commit would move it under your files",
                    branch.name
                );
                (branch.clone(), branch.base(&git)?, tip)
            }
        };
        // The commit is built on the base each time, so that a change which the run has undone goes
        // away.
        let mut state = self.read(base.map(|base| base.id()))?;
        let mut left_out = Vec::new();
        let taken = self.changes_to_take(&state, proposal.view, &mut left_out)?;
        (proposal.vet)(&taken)?;
        let tree = git.find_tree(self.write_tree(&mut state, taken)?)?;
        if let Some(head) = parent.as_ref().filter(|_| branch.tip.is_empty()) {
            branch.open_at(&git, head.id(), &self.environment)?;
        }
        let is_new =
            parent.as_ref().map_or(!tree.is_empty(), |parent| parent.tree_id() != tree.id());
        if is_new {
            let message = git2::message_prettify(proposal.message.replace('\0', ""), None)?;
            let config = GitConfig::of(&git, &self.environment)?;
            let author = config.signature(Person::Author)?;
            let committer = config.signature(Person::Committer)?;
            let parents = Vec::from_iter(&parent);
            let commit = git.commit(None, &author, &committer, &message, &tree, &parents)?;
            branch.advance(&git, commit, &self.environment)?;
        }
        Ok(Committed { branch, is_new, left_out })
    }

    fn changes_to_take(
        &self,
        state: &RepositoryState,
        view: &Overlay,
        left_out: &mut Vec<(String, &'static str)>,
    ) -> anyhow::Result<Vec<Difference>> {
        let mut taken = Vec::new();
        let mut secrets = HashSet::new();
        for change in view.differences()?.into_iter().filter(Difference::is_of_file) {
            let shown = &change.path;
            let path = self.within.join(&change.path);
            ensure!(!may_be_git_data(shown), "{shown} could be taken for git's own data");
            let is_committed = state.committed.get_path(&path, 0).is_some();
            let content = match &change.after {
                Some(PathVersion::File { content, .. }) => Some(&content.file),
                _ => None,
            };
            if !is_committed && state.ignores.ignores(shown, false)? {
                continue;
            }
            ensure!(!self.is_in_submodule(state, shown)?, "{shown} is in a submodule");
            let secret = content.map(|file| view.secret_in(shown, file.reader())).transpose()?;
            if secret.flatten().is_some() {
                secrets.extend(sha256_of(&change.after).cloned());
                left_out.push((change.path, SECRET));
            } else if is_committed && state.staged.get(&path).is_some_and(|it| it.is_overlooked) {
                left_out.push((change.path, OVERLOOKED));
            } else if is_committed || content.is_some() {
                taken.push(change);
            }
        }
        // A file that was moved must not be left out at its new path and deleted at its old one.
        let was_moved = |change: &mut Difference| {
            change.after.is_none()
                && sha256_of(&change.before).is_some_and(|it| secrets.contains(it))
        };
        left_out.extend(taken.extract_if(.., was_moved).map(|change| (change.path, SECRET)));
        Ok(taken)
    }

    fn write_tree(
        &self,
        state: &mut RepositoryState,
        changes: Vec<Difference>,
    ) -> anyhow::Result<Oid> {
        let RepositoryState { git, committed: files, .. } = state;
        let mut added = Vec::new();
        for difference in changes {
            let is_changed = difference.changes_executable_bit();
            let Difference { path: shown, after, .. } = difference;
            let path = self.within.join(&shown);
            let old_mode = files.get_path(&path, 0).map(|entry| entry.mode);
            let Some(PathVersion::File { content, mode }) = after else {
                files.remove_path(&path)?;
                continue;
            };
            if let Some(filter) = filter_of(git, &path)? {
                bail!(
                    "{shown} would be stored without `{filter}`, which git would apply to it. \
                     Take the changes with `run apply`, and commit them yourself"
                );
            }
            // Unless the run changed it, git's mode is the true one: some disks keep none.
            let in_view = if mode & 0o100 == 0 { FILE } else { EXECUTABLE };
            let mode = old_mode.filter(|mode| *mode != LINK && !is_changed).unwrap_or(in_view);
            // Given the path, the library converts line endings as git would. It starts no program.
            let mut blob = git.blob_writer(Some(&path))?;
            io::copy(&mut content.file.reader(), &mut blob)?;
            added.push(entry(&path, blob.commit()?, mode));
        }
        for entry in added {
            files.add(&entry)?;
        }
        Ok(files.write_tree_to(git)?)
    }
}

/// An encoding, or a filter such as git-crypt's, without which a secret would be committed in the
/// clear.
fn filter_of(git: &git2::Repository, path: &Path) -> Result<Option<String>, git2::Error> {
    let attribute = |key| git.get_attr(path, key, AttrCheckFlags::default());
    let config = git.config()?;
    let is_set_up = |name: &&str| {
        ["clean", "process"]
            .iter()
            .any(|key| config.get_entry(&format!("filter.{name}.{key}")).is_ok())
    };
    let filter = attribute("filter")?.filter(is_set_up).map(|name| format!("filter={name}"));
    let encoding = attribute("working-tree-encoding")?.filter(|name| {
        name.starts_with(char::is_alphanumeric) && !name.eq_ignore_ascii_case("utf-8")
    });
    Ok(filter.or(encoding.map(|name| format!("working-tree-encoding={name}"))))
}

fn sha256_of(version: &Option<PathVersion>) -> Option<&String> {
    if let Some(PathVersion::File { content, .. }) = version { Some(&content.sha256) } else { None }
}

/// A commit travels, so the names that Windows reads as `.git` count too.
fn may_be_git_data(path: &str) -> bool {
    let is_alias = |name: &str| {
        let name = name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']);
        name.eq_ignore_ascii_case(".git") || name.eq_ignore_ascii_case("git~1")
    };
    is_in_git_data(Path::new(path)) || path.split(['/', '\\']).any(is_alias)
}
