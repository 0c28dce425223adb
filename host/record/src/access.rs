//! The parts of the events about what a stage touched.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// What a stage, and the subflows that it called, did with files that outlast it. Paths are guest paths.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Files {
    pub read: Vec<Hashed>,
    pub changed: Vec<Change>,
    /// What the shared directory itself had at each other path that the stage asked about: `nothing`,
    /// `folder`, where a link leads or a file's size. For a path that ends in `/`, a hash of that folder's names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub looked: BTreeMap<String, String>,
    /// What the view had at those of them that an earlier stage had changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub found: BTreeMap<String, String>,
    /// The paths that it asked about or listed, and that another stage had made or removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub noticed: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hashed {
    pub path: String,
    pub sha256: String,
}

/// What a guest path held before and after: a file's SHA-256, `folder`, `link`, or null.
/// The content of an `after` file is kept as `files/<sha256>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
    /// The file's permission bits, unless they are those of the file that was there, or of a new file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
}

impl Change {
    /// The SHA-256 of the file that it left, if it left one.
    pub fn content(&self) -> Option<&str> {
        self.after.as_deref().filter(|after| !matches!(*after, "folder" | "link"))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Denial {
    pub target: String,
    pub why: String,
    /// The flag that would allow it, as a shell takes it.
    pub allow: Option<String>,
}

/// A grant that was used, as its flag and that flag's value. A variable's own value is left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Grant {
    pub flag: String,
    pub value: String,
}
