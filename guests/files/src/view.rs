//! `read` and `ls`.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

use lockgate_sdk::tools::MAX_BYTES;
use serde::Deserialize;

use crate::page::Page;
use crate::path::SlotPath;

#[derive(Deserialize)]
pub struct Read {
    path: SlotPath,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct Ls {
    #[serde(default)]
    path: SlotPath,
}

pub fn read(Read { path, offset, limit }: Read) -> Result<String, String> {
    let first = offset.unwrap_or(1).max(1);
    let file = File::open(path.resolve()?).map_err(|error| path.error(error))?;
    let mut page = Page::default();
    for line in lines(file).skip(first - 1).take(limit.unwrap_or(usize::MAX)) {
        let line = line.map_err(|error| path.error(error))?;
        if line.contains('\0') {
            return Err(path.error("this is not a text file"));
        }
        if line.len() > MAX_BYTES && page.lines() == 0 {
            let start = &line[..line.floor_char_boundary(MAX_BYTES)];
            let bytes = line.len();
            return Ok(format!(
                "{start}\n[Line {first} has {bytes} bytes. Use bash for the rest.]"
            ));
        }
        if !page.push(&line) {
            break;
        }
    }
    let advice = format!("Read on with offset {}.", first.saturating_add(page.lines()));
    Ok(page.finish(&format!("[The file has no line {first}.]"), &advice))
}

/// A file's lines, each with its line end.
pub fn lines(file: File) -> impl Iterator<Item = io::Result<String>> {
    let mut reader = Some(BufReader::with_capacity(64 * 1024, file));
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        match reader.as_mut()?.read_until(b'\n', &mut line) {
            Ok(0) => None,
            Ok(_) => Some(Ok(String::from_utf8_lossy(&line).into_owned())),
            Err(error) => {
                reader = None;
                Some(Err(error))
            }
        }
    })
}

pub fn ls(Ls { path }: Ls) -> Result<String, String> {
    let mut page = Page::default();
    for entry in fs::read_dir(path.resolve()?).map_err(|error| path.error(error))? {
        let entry = entry.map_err(|error| path.error(error))?;
        let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
        if !page.push(&format!("{}{slash}\n", entry.file_name().display())) {
            break;
        }
    }
    Ok(page.finish("[The folder is empty.]", "Use find with a pattern."))
}
