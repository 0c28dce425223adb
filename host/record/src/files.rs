//! Opening a run's files. A run can come from anywhere, so no path or link may lead out of it.

use std::fs;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context, ensure};
use cap_std::fs::Dir;
use sha2::{Digest, Sha256};

use crate::event::Kept;

/// Opens a regular file of a run.
pub fn open_in(run: &Path, path: &str) -> io::Result<fs::File> {
    let folder = Dir::open_ambient_dir(run, cap_std::ambient_authority())?;
    if !folder.metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(folder.open(path)?.into_std())
}

/// Opens a file that the record names, once its bytes are seen to be the recorded ones.
pub fn open_kept(run: &Path, kept: &Kept) -> anyhow::Result<fs::File> {
    open_checked(run, &kept.path, &kept.sha256)
}

/// Opens the file at `path` under `run`, once its bytes are seen to have this hash.
pub fn open_checked(run: &Path, path: &str, sha256: &str) -> anyhow::Result<fs::File> {
    let missing = || format!("{path} cannot be read");
    let mut file = open_in(run, path).with_context(missing)?;
    let is_same = sha256_of(&mut file).with_context(missing)? == sha256;
    ensure!(is_same, "{path} has changed since it was recorded");
    file.rewind()?;
    Ok(file)
}

pub fn sha256_of(mut content: impl Read) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut content, &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}
