//! `seal.json`: the SHA-256 of every file of an ended run, its record and its children's included.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::SCRATCH_FOLDER;
use crate::files::sha256_of;
use crate::host::HostPaths;

pub const SEAL_FILE: &str = "seal.json";

/// With these files, git takes a run byte for byte and whole, less its paths of this machine.
pub const GIT_FILES: [(&str, &str); 2] =
    [(".gitattributes", "* -text -filter -ident\n"), (".gitignore", "!*\n/host.json\n/scratch\n")];

/// Each file's SHA-256, by its path in the run.
pub type Seal = BTreeMap<String, String>;

/// The seal of `run` as it is now. What is not a regular file has an empty hash.
pub fn seal_of(run: &Path) -> io::Result<Seal> {
    seal_knowing(run, HashMap::new())
}

/// As [`seal_of`], but a file that is in `known` is not read.
pub(crate) fn seal_knowing(run: &Path, mut known: HashMap<PathBuf, String>) -> io::Result<Seal> {
    let is_covered = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_apart = [SEAL_FILE, HostPaths::FILE, SCRATCH_FOLDER].contains(&&*name);
        // Many ways of copying a folder drop dot-files, or add some.
        !(name.starts_with('.') || entry.depth() == 1 && is_apart)
    };
    let mut seal = Seal::new();
    for entry in WalkDir::new(run).min_depth(1).into_iter().filter_entry(is_covered) {
        let entry = entry?;
        let path = entry.path().strip_prefix(run).unwrap_or(entry.path()).to_string_lossy();
        if entry.file_type().is_file() {
            let read = || sha256_of(File::open(entry.path())?);
            let sha256 = known.remove(entry.path()).map_or_else(read, Ok)?;
            seal.insert(path.into(), sha256);
        } else if !entry.file_type().is_dir() {
            seal.insert(path.into(), String::new());
        }
    }
    Ok(seal)
}

/// Copies the sealed files of `run` into the new folder `to`. They hold no path of this machine.
pub fn export(run: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    fs::create_dir(to)?;
    let copy = || {
        // The seal goes last, so that a copy that is cut short fails its check.
        for path in seal_of(run)?.into_keys().chain([SEAL_FILE.into()]) {
            fs::create_dir_all(to.join(&path).parent().unwrap_or(to))?;
            fs::copy(run.join(&path), to.join(&path))?;
        }
        GIT_FILES.iter().try_for_each(|(name, text)| fs::write(to.join(name), text))
    };
    copy().inspect_err(|_| _ = fs::remove_dir_all(to))
}

/// The one way that a seal is written.
pub fn seal_text(seal: &Seal) -> String {
    format!("{:#}\n", serde_json::json!(seal))
}
