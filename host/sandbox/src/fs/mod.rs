//! The filesystem that guests see.
//!
//! Every slot is an [`Overlay`]: a table of changes in memory, over an optional host directory that
//! is only ever read. What a guest writes goes into memory, or scratch files that the host names,
//! so no name, link or mode that a guest chose reaches the host's disk.

mod changed;
mod compare;
mod digest;
mod editing;
mod file;
mod filter;
mod inspect;
mod journal;
mod known_folders;
mod listing;
mod look;
mod lower;
mod mode;
mod mounts;
mod no_links;
mod node;
mod overlay;
mod quota;
mod scans;
mod stamp;
mod upper;
mod version;
mod written;

pub use digest::Digest;
pub use file::File;
pub use filter::{PathFilter, Protection, Secret};
pub use journal::{DeniedAccess, Journal, PathContent, Permission, Write};
pub(crate) use known_folders::RunningCall;
pub use listing::{Listed, ListedFile, Listing, LowerListing, Origin};
pub use look::{ALL_BELOW, Look, PathSummary};
pub use lower::LowerDir;
pub(crate) use mode::FOLDER_MODE;
pub use mode::NEW_FILE_MODE;
pub(crate) use mounts::absolute;
pub use mounts::{Access, Mount, Mounts};
pub use node::FsNode;
pub use overlay::{NO_LINKS, Overlay};
pub use quota::{Charge, DiskQuota};
pub use stamp::Stamp;
pub(crate) use upper::LINK_LEAVES;
pub use version::{Difference, HashedFile, PathVersion};

use std::io;

use crate::limits::Limit;

const READ_ONLY: &str = "it is read-only";

#[derive(Debug, thiserror::Error)]
pub enum FsError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A rule of the sandbox said no. The text names the rule, for the record.
    #[error("{0}")]
    Denied(&'static str),
    /// The mount or the open file takes no writes.
    #[error("{READ_ONLY}")]
    ReadOnly,
    /// The directory's filter hides this path, and a grant can show it.
    #[error("{why}")]
    Hidden { path: String, why: &'static str },
    #[error("{}", secret.reason)]
    Secret { path: String, secret: Secret },
    #[error(transparent)]
    Limit(#[from] Limit),
}

impl From<io::ErrorKind> for FsError {
    fn from(kind: io::ErrorKind) -> Self {
        Self::Io(kind.into())
    }
}

pub(crate) type FsResult<T> = Result<T, FsError>;

/// Joins two paths inside an overlay, where the root is the empty path.
fn join(folder: &str, name: &str) -> String {
    match (folder, name) {
        ("", path) | (path, "") => path.into(),
        _ => [folder, "/", name].concat(),
    }
}

/// Splits a path inside an overlay into its folder and its name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
