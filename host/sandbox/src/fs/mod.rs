//! The filesystem that guests see.
//!
//! Every slot is a [`Tree`]: a table of changes in memory, over an optional host directory that is
//! only ever read. What a guest writes goes into memory, or scratch files that the host names, so
//! no name, link or mode that a guest chose reaches the host's disk.

mod base;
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
mod mode;
mod modes;
mod mounts;
mod readings;
mod screen;
mod secret_content;
mod secret_names;
mod space;
mod streams;
mod tree;
mod version;
mod wasi;

pub use base::{Base, IgnoreRules, Sharing};
pub use changes::Node;
pub use devices::Inputs;
pub use file::File;
pub use journal::{Denial, Held, Journal, Look, Write};
pub use mode::NEW_FILE_MODE;
pub use mounts::{Access, Mount, Mounts};
pub use screen::Revealed;
pub use secret_content::{ProviderKeys, Secret};
pub use secret_names::at_any_depth;
pub use space::{Charge, Space};
pub use tree::Tree;
pub use version::{Difference, Hashed, Version};

pub(crate) use devices::{DEVICES, STDIN, is_input_path};
pub(crate) use mounts::absolute;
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
