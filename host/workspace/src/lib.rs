//! A user's directory: what git ignores in it, its repository, and a run's changes to it.

mod changes;
mod git;
mod paths;

pub use changes::{
    ApplyError, CUT_SHORT, Changes, Checkpoint, CopyOrigin, Keeping, Unlanded, keep_all,
    refuse_risky,
};
pub use git::{
    Committed, Ignores, LetterCase, Proposal, Repository, RunBranch, is_in_git_data, land,
};
pub use paths::real;
