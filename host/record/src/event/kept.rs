//! How the record names a file that the run keeps.

use serde::{Deserialize, Serialize};

/// A file of the run. The path is relative to the run's directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub path: String,
    pub sha256: String,
    pub bytes: u64,
}

impl Kept {
    pub fn extension(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }
}
