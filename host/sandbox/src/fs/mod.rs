//! The filesystem that guests see.
//!
//! Every slot is a [`Overlay`]: a table of changes in memory, over an optional host directory that is
//! only ever read. What a guest writes goes into memory, or scratch files that the host names, so
//! no name, link or mode that a guest chose reaches the host's disk.

mod blob;
mod changes;
mod checkout;
mod compare;
mod descriptor;
mod devices;
mod editing;
mod file;
mod inspect;
mod journal;
mod lower;
mod mode;
mod modes;
mod mounts;
mod overlay;
mod path_filter;
mod quota;
mod readings;
mod secret_content;
mod secret_names;
mod streams;
mod version;
mod wasi;

pub use changes::Node;
pub use devices::Inputs;
pub(crate) use devices::{DEVICES, STDIN, is_input_path};
pub use file::File;
pub use journal::{Denial, Journal, Look, PathContent, Permission, Write};
pub use lower::{IgnoreRules, LowerDir, Sharing};
pub use mode::NEW_FILE_MODE;
pub(crate) use mounts::absolute;
pub use mounts::{Access, Mount, Mounts};
pub use overlay::Overlay;
pub use path_filter::Revealed;
pub use quota::{Charge, DiskQuota};
pub use secret_content::{ProviderKeys, Secret};
pub use secret_names::at_any_depth;
pub use version::{Difference, Hashed, Version};
pub(crate) use wasi::add_to_linker;

use std::io;

use crate::Limit;

const IGNORED: &str = "git ignores it";

#[derive(Debug, thiserror::Error)]
pub enum FsError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A rule of the sandbox said no. The text names the rule, for the record.
    #[error("{0}")]
    Denied(&'static str),
    /// A path of a shared directory that git ignores.
    #[error("{IGNORED}")]
    Ignored { path: String },
    #[error("{}", secret.reason())]
    Secret { path: String, secret: Secret },
    #[error(transparent)]
    Limit(#[from] Limit),
}

impl From<io::ErrorKind> for FsError {
    fn from(kind: io::ErrorKind) -> Self {
        Self::Io(kind.into())
    }
}

type FsResult<T> = Result<T, FsError>;

/// Joins two paths inside a tree, where the root is the empty path.
fn join(folder: &str, name: &str) -> String {
    match (folder, name) {
        ("", path) | (path, "") => path.into(),
        _ => format!("{folder}/{name}"),
    }
}

/// Splits a path inside a tree into its folder and its name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
