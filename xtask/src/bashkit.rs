//! The copy of bashkit that the shell is built with: the published source, and our patches.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use walkdir::WalkDir;

const CRATE: &str = "bashkit-0.20.2";
const PATCHES: &str = "guests/shell/patches";

/// Makes the copy in `folder`, unless the one there has today's patches, and returns its path.
pub fn patched(folder: &Path) -> Result<PathBuf> {
    let (copy, applied) = (folder.join(CRATE), folder.join("applied.patch"));
    let mut patches = Vec::new();
    for entry in WalkDir::new(std::path::absolute(PATCHES)?).min_depth(1).sort_by_file_name() {
        patches.push(entry?.into_path());
    }
    let series = patches.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat();
    if fs::read(&applied).is_ok_and(|applied| applied == series) {
        return Ok(copy);
    }
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    let source = crate::registry::source_of(CRATE)?;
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
            // Inside a repository, git would look for the patches' paths from that one's root.
            .env("GIT_CEILING_DIRECTORIES", folder)
            .env_remove("GIT_DIR")
            .arg("apply")
            .args(patches),
    )?;
    fs::write(applied, series)?;
    Ok(copy)
}
