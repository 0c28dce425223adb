//! A user's directory: what guests may not have of it, its repository, a run's changes to it, and
//! the real copy of it that native commands work in.
//!
//! No other crate knows git, or which files are secret.

mod changes;
mod copy;
mod git;
mod paths;
mod rules;
#[cfg(test)]
mod tests;

pub use changes::{
    ApplyError, CUT_SHORT, Changes, Checkpoint, CopyOrigin, Keeping, Unlanded, keep_all,
    refuse_risky,
};
pub use copy::{
    Dependency, DependencyKind, SlotCopy, WorkingCopy, Written, dependencies_in, likely_needed,
    remove_folder,
};
pub use git::patch::{PatchLine, PatchSink};
pub use git::{
    CloneError, Committed, GitHistory, LandError, PackJob, Proposal, Repository, RunBranch,
    clone_into, is_bare_repository, is_in_git_data, land, repository_folders, without_git_suffix,
};
pub use paths::real;
pub use rules::{ProviderKeys, Revealed, Sharing, SharingRules, open_directory, open_file};
