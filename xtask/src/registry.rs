//! Where cargo has unpacked the guests' dependencies.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

/// One folder for each registry.
pub fn folders() -> Result<Vec<String>> {
    let cargo_home = PathBuf::from(env::var_os("CARGO_HOME").context("run this through cargo")?);
    let folders = WalkDir::new(cargo_home.join("registry/src")).min_depth(1).max_depth(1);
    folders
        .sort_by_file_name()
        .into_iter()
        .map(|folder| Ok(folder?.path().display().to_string()))
        .collect()
}

/// `package` is a crate's name and version, as in `bashkit-0.20.2`.
pub fn source_of(package: &str) -> Result<PathBuf> {
    let mut sources = folders()?.into_iter().map(|registry| Path::new(&registry).join(package));
    sources.find(|source| source.exists()).context(format!("{package} is not fetched"))
}
