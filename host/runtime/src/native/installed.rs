//! Telling whether what is installed for commands has changed, without reading all of it.

use std::fs;
use std::path::Path;

use sha2::{Digest, Sha256};

/// A hash that changes when the program at `path` is replaced, or when a package is added to the
/// dependency folder there, replaced in it or taken out.
pub(super) fn fingerprint(path: &Path) -> String {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let of_python = entries(&path.join("lib")).map(|it| it.path().join("site-packages"));
    let folders = of_python.chain([path.into()]);
    let packages = folders.flat_map(|folder| entries(&folder).map(|entry| entry.path()));
    // The user's own test runs write to these.
    let is_cache = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name == "__pycache__" || name == ".cache" || name.starts_with(".vite")
    };
    let all = packages.filter(|it| !is_cache(it)).chain(path.is_file().then(|| path.into()));
    let mut lines: Vec<String> = all
        .map(|path| {
            let file = path.metadata().ok().filter(fs::Metadata::is_file);
            format!("{:?} {:?}\n", path.file_name(), file.map(|it| (it.len(), it.modified().ok())))
        })
        .collect();
    lines.sort();
    hex::encode(&Sha256::digest(lines.concat())[..8])
}
