//! What a run left in its view of the workspace.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewChange {
    /// The path from the top of the workspace.
    pub path: String,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// The content of a file, or a link's target, is kept as `files/<sha256>`. A `mode` is Unix
/// permission bits; a new file's are 0o666, before the umask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Version {
    File { sha256: String, mode: u32 },
    Link { sha256: String },
    Folder,
}

/// A branch of a flow's `copies` block, whose changes are not in the run's view.
#[derive(Clone)]
pub struct UnlandedCopy {
    /// The branch's or the item's path, such as `work[2]`.
    pub path: String,
    /// Only the first copy that cannot land has a reason. Those after it are not tried.
    pub refused: Option<String>,
    /// What the copy had changed, or `None` if the record does not say.
    pub changes: Option<Vec<ViewChange>>,
}

/// Where a run keeps a version of a workspace file.
pub fn content_path(sha256: &str) -> String {
    format!("files/{sha256}")
}

impl ViewChange {
    /// Whether the change is more than a folder that comes or goes.
    pub fn is_of_file(&self) -> bool {
        self.before.iter().chain(&self.after).any(|side| !matches!(side, Version::Folder))
    }
}
