//! What a run left in its view of the workspace.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ViewChange {
    /// From the top of the workspace.
    pub path: String,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

/// The content of a file, or a link's target, is kept as `files/<sha256>`. A `mode` is Unix
/// permission bits; a new file's are 0o666, before the umask.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Version {
    File { sha256: String, mode: u32 },
    Link { sha256: String },
    Folder,
}

/// Where a run keeps a version of a workspace file.
pub fn content_path(sha256: &str) -> String {
    format!("files/{sha256}")
}

impl ViewChange {
    /// Whether there is more to it than a folder that comes or goes.
    pub fn is_of_file(&self) -> bool {
        self.before.iter().chain(&self.after).any(|side| !matches!(side, Version::Folder))
    }
}
