//! Which paths of a user's directory a guest may not have, by their names.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

use super::secret_content::is_source_name;
use super::secret_names::is_secret_name;

/// The rules go by name, in any letter case, whether or not the path exists.
pub(super) struct PathFilter {
    /// Its own name counts too, so that sharing `.aws` itself opens nothing.
    root: PathBuf,
    /// In lower case, relative to the directory.
    absent: Vec<String>,
    pub revealed: Revealed,
}

impl PathFilter {
    pub fn new(root: &Path, absent: impl Iterator<Item = String>, revealed: Revealed) -> Self {
        Self {
            root: root.into(),
            absent: absent.map(|path| path.to_lowercase()).collect(),
            revealed,
        }
    }

    /// Why `path` does not exist for a guest and cannot be made, if that is so. No grant lifts it.
    pub fn absence(&self, path: &str) -> Option<&'static str> {
        if super::split(path).1.eq_ignore_ascii_case(".git") {
            return Some("it is git's own data");
        }
        let is_ours = self.absent.contains(&path.to_lowercase());
        is_ours.then_some("it belongs to the assembly, the home or the cache")
    }

    /// Whether a file at `path` is listed but can be neither read nor written.
    pub fn is_secret(&self, path: &str) -> bool {
        self.has_secret_name(path) && !self.revealed.opens(path)
    }

    pub fn has_secret_name(&self, path: &str) -> bool {
        // A program such as `id_rsa_test.go` is source, but `.env.js` holds settings.
        let is_source = is_source_name(path) && !super::split(path).1.starts_with('.');
        is_secret_name(&self.root.join(path)) && !is_source
    }
}

/// The paths that the operator has opened, from the top of each shared directory.
#[derive(Clone, Default)]
pub struct Revealed {
    paths: GlobSet,
    /// The folders on the way to them.
    ways: GlobSet,
}

impl Revealed {
    pub fn new(globs: &[String]) -> anyhow::Result<Self> {
        let (mut paths, mut ways) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for written in globs {
            let pattern = written.trim_start_matches("./").trim_end_matches('/');
            anyhow::ensure!(
                pattern.split('/').all(|name| !matches!(name, "" | "." | "..")),
                "`{written}` must be a path or a glob from the top of the shared directory"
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
