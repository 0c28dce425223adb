//! `write`.

use std::fs;

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::path::SlotPath;

use crate::names;

pub fn write(mut arguments: Arguments) -> Result<String, String> {
    let path: SlotPath = arguments.required(names::FILE)?;
    let content: String = arguments.required(&[
        "content",
        "contents",
        "text",
        "file_text",
        "file_content",
        "data",
    ])?;
    arguments.finish()?;
    write_file(&path, &content)
}

pub fn write_file(path: &SlotPath, content: &str) -> Result<String, String> {
    let file = path.resolve()?;
    if let Some(folder) = file.parent().filter(|folder| !folder.exists()) {
        fs::create_dir_all(folder).map_err(|error| path.error(error))?;
    }
    fs::write(file, content).map_err(|error| path.error(error))?;
    Ok(format!("Wrote {} bytes to {path}.", content.len()))
}
