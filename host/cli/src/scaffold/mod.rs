//! Things to start from, written out of the binary.

mod interpreter;
mod project;

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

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

const FLOW: &str = include_str!("../../flow-scaffold/flow.md");
const BESIDE_FLOW: EmbeddedFiles =
    embed!("flow-scaffold": "agents/writer.md", "sample/replies.json");

/// Writes a working assembly into `folder`, which must be new or hold only dot-entries.
pub fn assembly(folder: &Path) -> io::Result<()> {
    write(folder, ASSEMBLY)
}

/// Writes a working flow into `folder`, as [`assembly`] does. It is named after the folder, and its
/// file is returned.
pub fn flow(folder: &Path) -> io::Result<PathBuf> {
    let whole = std::path::absolute(folder)?;
    let name = whole.file_name().unwrap_or("main".as_ref()).to_string_lossy();
    let name = name.trim_start_matches('.');
    let file = format!("flows/{name}.md");
    let text = FLOW.replace("NAME", &serde_json::json!(name).to_string());
    let beside = BESIDE_FLOW.iter().copied();
    write(folder, &Vec::from_iter(beside.chain([(file.as_str(), text.as_str())])))?;
    Ok(folder.join(file))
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
