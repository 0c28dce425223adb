//! What flow files ask of git, done through a library, so that no hook or filter runs.

// INTERFACE: the declarations below are to be implemented.

use std::path::Path;

use lockgate_sandbox::fs::Tree;

/// The repository that the workspace is in. Its methods block.
pub(crate) struct Repository {}

/// The run's branch, and the commit that the run last left it at.
#[derive(Clone)]
pub(crate) struct Branch {
    pub name: String,
    pub tip: String,
}

impl Repository {
    pub fn open(_workspace: &Path) -> Option<Self> {
        todo!()
    }

    /// `view` against `HEAD`, hidden files left out, cut at 60,000 bytes with a line that says so.
    pub fn diff(&self, _view: &Tree) -> anyhow::Result<String> {
        todo!()
    }

    /// Commits the run's changes in `view`. Without a `branch`, it opens `lockgate/<slug of title>` at `HEAD`.
    /// Returns the branch, and whether there was anything new to commit.
    pub fn commit(
        &self,
        _view: &Tree,
        _branch: Option<&Branch>,
        _title: &str,
        _message: &str,
    ) -> anyhow::Result<(Branch, bool)> {
        todo!()
    }

    /// Fails unless `branch` exists and its tip is the recorded one.
    pub fn check_tip(&self, _branch: &Branch) -> anyhow::Result<()> {
        todo!()
    }
}

/// Brings what `copy` has changed since `start` into `view`, all of it or none. `start` and `copy` were
/// forked from `view` together. The inner error is the conflict, in words. It blocks.
pub(crate) fn land(
    _view: &std::sync::Arc<Tree>,
    _start: &Tree,
    _copy: &Tree,
) -> Result<Result<(), String>, lockgate_sandbox::fs::FsError> {
    todo!()
}
