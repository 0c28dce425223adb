//! The run's branch: naming it, opening it, and making sure that nobody else has moved it.

use anyhow::{Context, bail, ensure};
use git2::{Commit, Oid};
use lockgate_source::Environment;

use super::config::{GitConfig, Person};
use super::{Repository, RunBranch};

const MAX_SLUG_BYTES: usize = 40;
/// A branch's oldest reflog entry is one of these, which is how a later commit finds its base.
const OPENED: &str = "lockgate: opened from HEAD";
const OPENED_AS_ROOT: &str = "lockgate: opened with the first commit";

impl Repository {
    /// Fails unless `branch` exists and its tip is the recorded one.
    pub fn check_tip(&self, branch: &RunBranch) -> anyhow::Result<()> {
        branch.checked_tip(&self.checkout.open(&self.environment)?).map(drop)
    }
}

impl RunBranch {
    pub(super) fn check_room(git: &git2::Repository) -> anyhow::Result<()> {
        ensure!(
            git.find_reference("refs/heads/lockgate").is_err(),
            "git cannot have a branch under lockgate/ beside your branch `lockgate`. Rename that one"
        );
        Ok(())
    }

    /// Finds a free name, and makes nothing yet.
    pub(super) fn named_after(git: &git2::Repository, title: &str) -> anyhow::Result<Self> {
        Self::check_room(git)?;
        let stem = format!("lockgate/{}", slug(title));
        let mut branch = Self { name: stem.clone(), tip: String::new() };
        let mut count = 1;
        while branch.is_taken(git)? {
            count += 1;
            branch.name = format!("{stem}-{count}");
        }
        Ok(branch)
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    fn is_taken(&self, git: &git2::Repository) -> anyhow::Result<bool> {
        let reference = self.reference();
        Ok(git.find_reference(&reference).is_ok()
            || git.references_glob(&format!("{reference}/*"))?.next().is_some()
            || self.is_checked_out(git)?)
    }

    /// Whether the branch is checked out in any of the repository's working trees.
    pub(super) fn is_checked_out(&self, git: &git2::Repository) -> anyhow::Result<bool> {
        let linked = std::fs::read_dir(git.commondir().join("worktrees")).into_iter().flatten();
        let mut linked =
            linked.filter_map(|data| git2::Repository::open_bare(data.ok()?.path()).ok());
        let main = git2::Repository::open_bare(git.commondir())?;
        let reference = self.reference();
        let is_on_it = |git: &git2::Repository| {
            let head = git.find_reference("HEAD");
            head.is_ok_and(|head| head.symbolic_target_bytes() == Some(reference.as_bytes()))
        };
        Ok(is_on_it(&main) || linked.any(|git| is_on_it(&git)))
    }

    pub(super) fn checked_tip<'a>(
        &self,
        git: &'a git2::Repository,
    ) -> anyhow::Result<Option<Commit<'a>>> {
        let name = &self.name;
        let Ok(found) = git.find_reference(&self.reference()) else {
            ensure!(self.tip.is_empty(), "the run's branch {name} no longer exists");
            return Ok(None);
        };
        let tip = found.target().filter(|tip| tip.to_string() == self.tip);
        let tip = tip.with_context(|| format!("{name} has moved since the run last used it"))?;
        Ok(Some(git.find_commit(tip)?))
    }

    /// The commit that the branch was opened from. `HEAD` may have gone anywhere since.
    pub(super) fn base<'a>(&self, git: &'a git2::Repository) -> anyhow::Result<Option<Commit<'a>>> {
        if self.tip.is_empty() {
            return Ok(None);
        }
        let log = git.reflog(&self.reference())?;
        match log.iter().next_back() {
            Some(first) if first.message_bytes() == Some(OPENED.as_bytes()) => {
                Ok(Some(git.find_commit(first.id_new())?))
            }
            Some(first) if first.message_bytes() == Some(OPENED_AS_ROOT.as_bytes()) => Ok(None),
            _ => bail!("the reflog of {} no longer says where the run opened it", self.name),
        }
    }

    pub(super) fn open_at(
        &mut self,
        git: &git2::Repository,
        head: Oid,
        environment: &Environment,
    ) -> anyhow::Result<()> {
        self.create(git, head, OPENED, environment)
    }

    /// Moves the branch to `commit`, unless somebody has moved it first.
    pub(super) fn advance(
        &mut self,
        git: &git2::Repository,
        commit: Oid,
        environment: &Environment,
    ) -> anyhow::Result<()> {
        if self.tip.is_empty() {
            return self.create(git, commit, OPENED_AS_ROOT, environment);
        }
        let tip = git.revparse_single(&self.tip)?.id();
        git.reference_matching(&self.reference(), commit, true, tip, "lockgate: commit")?;
        self.tip = commit.to_string();
        Ok(())
    }

    fn create(
        &mut self,
        git: &git2::Repository,
        at: Oid,
        why: &str,
        environment: &Environment,
    ) -> anyhow::Result<()> {
        git.reference(&self.reference(), at, false, why)
            .with_context(|| format!("cannot make the branch {}", self.name))?;
        let mut log = git.reflog(&self.reference())?;
        // The user may have turned reflogs off.
        if log.is_empty() {
            log.append(
                at,
                &GitConfig::of(git, environment)?.signature(Person::Committer)?,
                Some(why),
            )?;
            log.write()?;
        }
        self.tip = at.to_string();
        Ok(())
    }
}

fn slug(title: &str) -> String {
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.take(MAX_SLUG_BYTES).collect::<Vec<_>>().join("-").to_lowercase();
    slug.truncate(slug.floor_char_boundary(MAX_SLUG_BYTES));
    match slug.trim_end_matches('-') {
        "" => "run".into(),
        slug => slug.into(),
    }
}
