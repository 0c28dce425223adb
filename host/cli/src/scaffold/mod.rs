//! Things to start from, written out of the binary.

mod interpreter;
mod project;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub use interpreter::build_python;
pub use project::{GuestProject, Language, ProjectKind};

/// Each file's path, and its text.
type EmbeddedFiles = &'static [(&'static str, &'static str)];

/// The files at these paths under a folder of this crate.
macro_rules! embed {
    ($folder:literal: $($path:literal),+) => {
        &[$((
            $path,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $path)),
        )),+]
    };
}
use embed;

const ASSEMBLY: EmbeddedFiles = embed!("scaffold":
    "ASSEMBLY.md",
    "flows/main/FLOW.md",
    "flows/main/01-answer/STAGE.md",
    "flows/main/01-answer/gate.sh",
    "sample/replies.json"
);

/// Writes a working assembly into `folder`, which must be new or hold only dot-entries.
pub fn assembly(folder: &Path) -> io::Result<()> {
    write(folder, ASSEMBLY)
}

fn write(folder: &Path, files: &[(impl AsRef<Path>, impl AsRef<str>)]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)? {
        if !entry?.file_name().as_encoded_bytes().starts_with(b".") {
            return Err(io::ErrorKind::DirectoryNotEmpty.into());
        }
    }
    for (path, text) in files {
        let path = folder.join(path);
        let text = text.as_ref();
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(if text.starts_with("#!") { 0o755 } else { 0o644 })
            .open(path)?
            .write_all(text.as_bytes())?;
    }
    Ok(())
}
