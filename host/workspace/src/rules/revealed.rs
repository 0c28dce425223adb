//! The hidden and secret paths that the operator has granted.

use std::path::Path;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

/// The paths that the operator has opened, from the top of each shared directory.
#[derive(Clone, Default)]
pub struct Revealed {
    paths: GlobSet,
    /// The folders that lead to those paths.
    ways: GlobSet,
}

impl Revealed {
    pub fn new(globs: &[String]) -> anyhow::Result<Self> {
        let mut paths = GlobSetBuilder::new();
        let mut ways = GlobSetBuilder::new();
        for written in globs {
            let pattern = written.trim_start_matches("./").trim_end_matches('/');
            anyhow::ensure!(
                pattern.split('/').all(|name| !matches!(name, "" | "." | "..")),
                "`{written}` must be a path or a glob from the top of the workspace or of a slot"
            );
            paths.add(glob(pattern)?);
            // `**/name` would otherwise lay bare every ignored folder.
            let ends = pattern.match_indices('/').filter(|_| !pattern.starts_with("**"));
            let folders = ends.map(|(end, _)| glob(&pattern[..end]));
            folders.flatten().for_each(|folder| _ = ways.add(folder));
        }
        Ok(Self { paths: paths.build()?, ways: ways.build()? })
    }

    /// Whether the secret file at `path` is opened.
    pub(super) fn opens(&self, path: &str) -> bool {
        self.paths.is_match(path)
    }

    /// Whether `path` is shown even if git ignores it. Opening a folder opens no secret file in it.
    pub(super) fn shows(&self, path: &str, is_folder: bool) -> bool {
        let mut holders = Path::new(path).ancestors().filter(|path| *path != Path::new(""));
        holders.any(|path| self.paths.is_match(path)) || (is_folder && self.ways.is_match(path))
    }
}

fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern).literal_separator(true).build()
}
