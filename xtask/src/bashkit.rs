//! The copy of bashkit that the shell is built with: the published source, and our patch.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use walkdir::WalkDir;

const CRATE: &str = "bashkit-0.20.2";
const PATCH: &str = "guests/shell/bashkit.patch";

/// Makes the copy in `folder`, unless the one there has today's patch, and returns its path.
pub fn patched(registries: &[String], folder: &Path) -> Result<PathBuf> {
    let (copy, applied) = (folder.join(CRATE), folder.join("applied.patch"));
    let patch = fs::read(PATCH)?;
    if fs::read(&applied).is_ok_and(|applied| applied == patch) {
        return Ok(copy);
    }
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    let mut sources = registries.iter().map(|registry| Path::new(registry).join(CRATE));
    let source =
        sources.find(|source| source.exists()).context(format!("{CRATE} is not fetched"))?;
    for entry in WalkDir::new(&source) {
        let from = entry?.into_path();
        let to = copy.join(from.strip_prefix(&source)?);
        match from.is_dir() {
            true => fs::create_dir_all(to)?,
            false => _ = fs::copy(from, to)?,
        }
    }
    crate::run(
        Command::new("git")
            .current_dir(&copy)
            // Inside a repository, git would look for the patch's paths from that one's root.
            .env("GIT_CEILING_DIRECTORIES", folder)
            .env_remove("GIT_DIR")
            .args(["apply", "--unidiff-zero"])
            .arg(std::path::absolute(PATCH)?),
    )?;
    fs::write(applied, patch)?;
    Ok(copy)
}
