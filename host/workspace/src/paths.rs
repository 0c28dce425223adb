//! Resolving and matching paths on the host.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// `path` with its links resolved, though its end may not exist yet.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = path
        .ancestors()
        .find_map(|start| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?)));
    resolved.unwrap_or(path).components().collect()
}

/// Matches paths that end as one of `patterns` does, in any letter case.
///
/// # Panics
/// It panics on a pattern that is not a glob, so they must be constants.
pub(crate) fn at_any_depth(patterns: &[&'static str]) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = format!("**/{pattern}");
        let mut glob = GlobBuilder::new(&pattern);
        glob.case_insensitive(true).literal_separator(true).empty_alternates(true);
        set.add(glob.build().expect("the patterns are valid"));
    }
    set.build().expect("the patterns are valid")
}
