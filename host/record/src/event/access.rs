//! The parts of the events about what a stage touched.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// What a stage, and the subflows that it called, did with files that outlast it. Paths are guest paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileAccess {
    pub read: Vec<Hashed>,
    pub changed: Vec<Change>,
    /// What the shared directory itself had at each other path that the stage asked about: `nothing`,
    /// `folder`, where a link leads or a file's size. For a path that ends in `/`, a hash of that folder's names.
    /// For a slot's path with `//` after it, a hash of all its files, which a native program was given.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub looked: BTreeMap<String, String>,
    /// What the view had at those paths of `looked` that an earlier stage had changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub found: BTreeMap<String, String>,
    /// The paths that the stage asked about or listed, and that another stage had made or removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noticed: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hashed {
    pub path: String,
    pub sha256: String,
}

/// What a guest path held before a stage and after it. `None` means that nothing was there.
/// The content of an `after` file is kept as `files/<sha256>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub before: Option<PathState>,
    pub after: Option<PathState>,
    /// The file's permission bits, unless they are those of the file that was there, or of a new file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
}

impl Change {
    /// The SHA-256 of the file that it left, if it left one.
    pub fn content(&self) -> Option<&str> {
        match &self.after {
            Some(PathState::File(sha256)) => Some(sha256),
            _ => None,
        }
    }
}

/// What is at a path. The record spells it `folder`, `link`, or as a file's SHA-256.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PathState {
    Folder,
    Link,
    #[serde(untagged)]
    File(String),
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Denial {
    pub target: String,
    pub why: String,
    /// The flag that would allow the access, as a shell takes it.
    pub allow: Option<String>,
}

/// A grant that was used, as its flag and that flag's value. A variable's own value is left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub flag: GrantKind,
    pub value: String,
}

/// A kind of grant. The record spells each as the flag that gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GrantKind {
    #[serde(rename = "--allow-commit")]
    AllowCommit,
    #[serde(rename = "--allow-exec")]
    AllowExec,
    #[serde(rename = "--allow-net")]
    AllowNet,
    #[serde(rename = "--allow-tool")]
    AllowTool,
    #[serde(rename = "--env")]
    Env,
    #[serde(rename = "--force")]
    Force,
    #[serde(rename = "--reveal")]
    Reveal,
    #[serde(rename = "--unsafe-exec")]
    UnsafeExec,
    /// A grant of a later release.
    #[serde(untagged)]
    Unknown(String),
}

impl std::fmt::Display for GrantKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
