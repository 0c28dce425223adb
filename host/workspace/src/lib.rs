//! A user's directory: what guests may not have of it, its repository, and a run's changes to it.
//!
//! No other crate knows git, or which files are secret.

mod changes;
mod git;
mod paths;
mod rules;
#[cfg(test)]
mod tests;

pub use changes::{
    ApplyError, CUT_SHORT, Changes, Checkpoint, CopyOrigin, Keeping, Unlanded, keep_all,
    refuse_risky,
};
pub use git::patch::{PatchLine, PatchSink};
pub use git::{
    CloneError, Committed, LandError, Proposal, Repository, RunBranch, clone_into,
    is_bare_repository, land, without_git_suffix,
};
pub use paths::real;
pub use rules::{ProviderKeys, Revealed, Sharing, SharingRules, open_directory, open_file};
