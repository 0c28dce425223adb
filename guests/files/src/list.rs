//! `ls` and `find`.

use std::fs::{self, FileType};

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::path::SlotPath;

use crate::globs::globs_in;
use crate::names;
use crate::page::Page;
use crate::walk::Walk;

pub fn ls(mut arguments: Arguments) -> Result<String, String> {
    let path: SlotPath = arguments.optional(names::PLACE)?.unwrap_or_default();
    let mut page = Page::new(arguments.optional(names::LIMIT)?);
    arguments.finish()?;
    for entry in fs::read_dir(path.resolve()?).map_err(|error| path.error(error))? {
        let entry = entry.map_err(|error| path.error(error))?;
        let slash = if entry.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
        if !page.push(&format!("{}{slash}\n", entry.file_name().display())) {
            break;
        }
    }
    Ok(page.finish("[The folder is empty.]", "Use find with a pattern."))
}

pub fn find(mut arguments: Arguments) -> Result<String, String> {
    let pattern: String =
        arguments.required(&["pattern", "glob", "glob_pattern", "name", "query"])?;
    let root = arguments.optional(names::PLACE)?;
    let ignores_case = names::ignores_case(&mut arguments)?;
    let limit = arguments.optional(names::LIMIT)?;
    arguments.finish()?;
    let walk = Walk::new(root, &globs_in(&pattern), ignores_case)?;
    let mut page = listing(&walk, FileType::is_file, "", limit)?;
    // A model that looks for a folder must not be told that there is none.
    if page.lines() == 0 {
        page = listing(&walk, FileType::is_dir, "/", limit)?;
    }
    Ok(page.finish("[No file matches.]", "Narrow the pattern."))
}

fn listing(
    walk: &Walk,
    is_of_kind: fn(&FileType) -> bool,
    ending: &str,
    limit: Option<usize>,
) -> Result<Page, String> {
    let mut page = Page::new(limit);
    for entry in walk.entries(is_of_kind)? {
        if !page.push(&entry.map_or_else(|notice| notice, |it| format!("{}{ending}\n", it.shown))) {
            break;
        }
    }
    Ok(page)
}
