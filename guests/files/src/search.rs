//! `find` and `grep`.

use std::fs::File;
use std::path::PathBuf;

use globset::GlobBuilder;
use regex::RegexBuilder;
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
    for (_, shown) in files(&path, &pattern)? {
        if !page.push(&format!("{shown}\n")) {
            break;
        }
    }
    Ok(page.finish("[No file matches.]", "Narrow the pattern."))
}

pub fn grep(grep: Grep) -> Result<String, String> {
    let regex = RegexBuilder::new(&grep.pattern).case_insensitive(grep.ignore_case).build();
    let regex = regex.map_err(|error| error.to_string())?;
    let mut page = Page::default();
    'files: for (path, shown) in files(&grep.path, grep.glob.as_deref().unwrap_or("*"))? {
        let file = match File::open(path) {
            Ok(file) => file,
            Err(error) => {
                page.push(&format!("[{shown} was not searched: {error}]\n"));
                continue;
            }
        };
        let text = lines(file).map_while(Result::ok).take_while(|line| !line.contains('\0'));
        for (number, line) in (1..).zip(text) {
            let line = line.trim_end_matches(['\r', '\n']);
            let start = &line[..line.floor_char_boundary(MAX_MATCH_BYTES)];
            let cut = if start.len() < line.len() { " [line cut]" } else { "" };
            if regex.is_match(line) && !page.push(&format!("{shown}:{number}: {start}{cut}\n")) {
                break 'files;
            }
        }
    }
    Ok(page.finish("[No line matches.]", "Narrow the pattern or the path."))
}

/// The files under `root` that match `glob`, each with the path to show for it.
fn files(root: &SlotPath, glob: &str) -> Result<impl Iterator<Item = (PathBuf, String)>, String> {
    // A glob without a slash matches a name at any depth.
    let glob = if glob.contains('/') { glob.into() } else { format!("**/{glob}") };
    let glob = GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
    let glob = glob.map_err(|error| error.to_string())?.compile_matcher();
    let base = root.resolve()?;
    base.metadata().map_err(|error| root.error(error))?;
    let entries = WalkDir::new(&base).into_iter().flatten();
    Ok(entries.filter(|entry| entry.path().is_file()).filter_map(move |entry| {
        let relative = entry.path().strip_prefix(&base).ok()?;
        let wanted = entry.depth() == 0 || glob.is_match(relative);
        wanted.then(|| (entry.path().to_owned(), root.show(relative)))
    }))
}
