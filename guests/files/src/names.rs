//! The names that models give to the arguments that several tools have.

use lockgate_sdk::arguments::Arguments;

/// The path of a file.
pub const FILE: &[&str] = &[
    "path",
    "file_path",
    "file",
    "file_name",
    "target_file",
    "absolute_path",
    "relative_workspace_path",
];
/// The path to list, or to search under.
pub const PLACE: &[&str] = &[
    "path",
    "paths",
    "file_path",
    "file",
    "dir",
    "dir_path",
    "directory",
    "folder",
    "root",
    "target_directory",
    "relative_workspace_path",
];
/// The most lines to show.
pub const LIMIT: &[&str] = &["limit", "head_limit", "max_results", "max_lines", "num_lines"];

pub fn ignores_case(arguments: &mut Arguments) -> Result<bool, String> {
    let ignores = arguments.optional(&["ignoreCase", "case_insensitive", "-i"])?;
    let heeds: Option<bool> = arguments.optional(&["case_sensitive"])?;
    Ok(ignores.or(heeds.map(|heeds| !heeds)).unwrap_or(false))
}
