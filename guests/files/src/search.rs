//! `find` and `grep`.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use regex::{Regex, RegexBuilder};
use serde::Deserialize;
use walkdir::WalkDir;

use crate::page::Page;
use crate::path::SlotPath;
use crate::view::lines;

const MAX_MATCH_BYTES: usize = 500;

#[derive(Deserialize)]
pub struct Find {
    pattern: String,
    #[serde(default)]
    path: SlotPath,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grep {
    pattern: String,
    #[serde(default)]
    path: SlotPath,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

pub fn find(Find { pattern, path }: Find) -> Result<String, String> {
    let mut page = Page::default();
    for file in files(&path, &pattern)? {
        if !page.push(&file.map_or_else(|notice| notice, |(_, shown)| format!("{shown}\n"))) {
            break;
        }
    }
    Ok(page.finish("[No file matches.]", "Narrow the pattern."))
}

pub fn grep(grep: Grep) -> Result<String, String> {
    let regex = RegexBuilder::new(&grep.pattern).case_insensitive(grep.ignore_case).build();
    let regex = regex.map_err(|error| error.to_string())?;
    let mut page = Page::default();
    for file in files(&grep.path, grep.glob.as_deref().unwrap_or("*"))? {
        let searched = file.and_then(|(path, shown)| {
            search(&path, &shown, &regex, &mut page)
                .map_err(|error| format!("[{shown} was not searched: {error}]\n"))
        });
        if !searched.unwrap_or_else(|notice| page.push(&notice)) {
            break;
        }
    }
    Ok(page.finish("[No line matches.]", "Narrow the pattern or the path."))
}

/// Adds the file's matching lines to `page`. Returns false when that is full.
fn search(path: &Path, shown: &str, regex: &Regex, page: &mut Page) -> io::Result<bool> {
    let mut is_binary = false;
    for (number, line) in (1..).zip(lines(File::open(path)?)) {
        let line = line?;
        let line = line.trim_end_matches(['\r', '\n']);
        is_binary |= line.contains('\0');
        if !regex.is_match(line) {
            continue;
        } else if is_binary {
            return Ok(page.push(&format!("[{shown} matches, but is not a text file.]\n")));
        }
        let start = &line[..line.floor_char_boundary(MAX_MATCH_BYTES)];
        let cut = if start.len() < line.len() { " [line cut]" } else { "" };
        if !page.push(&format!("{shown}:{number}: {start}{cut}\n")) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A file and the path to show for it, or a line that says what could not be listed.
type Found = Result<(PathBuf, String), String>;

/// The files under `root` that match `glob`.
fn files(root: &SlotPath, glob: &str) -> Result<impl Iterator<Item = Found>, String> {
    // A glob without a slash matches a name at any depth.
    let glob = if glob.contains('/') { glob.into() } else { format!("**/{glob}") };
    let glob = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
    let glob = glob.map_err(|error| error.to_string())?.compile_matcher();
    let base = root.resolve()?;
    base.metadata().map_err(|error| root.error(error))?;
    Ok(WalkDir::new(&base).into_iter().filter_map(move |entry| {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => return Some(Err(format!("[{error}]\n"))),
        };
        let relative = entry.path().strip_prefix(&base).ok()?;
        let wanted = entry.path().is_file() && (entry.depth() == 0 || glob.is_match(relative));
        wanted.then(|| Ok((entry.path().to_owned(), root.show(relative))))
    }))
}
