//! Paths on the host.

use std::path::{Path, PathBuf};

/// `path` with its links resolved, though its end may not exist yet.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = path
        .ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    resolved.unwrap_or(path).components().collect()
}
