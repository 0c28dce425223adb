//! A small assembly to start from.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const FILES: [(&str, &str); 5] = [
    ("ASSEMBLY.md", include_str!("../scaffold/ASSEMBLY.md")),
    ("flows/main/FLOW.md", include_str!("../scaffold/flows/main/FLOW.md")),
    ("flows/main/01-answer/STAGE.md", include_str!("../scaffold/flows/main/01-answer/STAGE.md")),
    ("flows/main/01-answer/gate.sh", include_str!("../scaffold/flows/main/01-answer/gate.sh")),
    ("sample/replies.json", include_str!("../scaffold/sample/replies.json")),
];

/// Writes a working assembly into `folder`, which must be new or hold only dot-entries.
pub fn assembly(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)? {
        if !entry?.file_name().as_encoded_bytes().starts_with(b".") {
            return Err(io::ErrorKind::DirectoryNotEmpty.into());
        }
    }
    for (path, text) in FILES {
        let (path, mode) = (folder.join(path), if text.starts_with("#!") { 0o755 } else { 0o644 });
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?
            .write_all(text.as_bytes())?;
    }
    Ok(())
}
