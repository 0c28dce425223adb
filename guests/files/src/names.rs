//! The names that models give to the arguments that several tools have.

/// The path of a file.
pub const FILE: &[&str] =
    &["path", "file_path", "file", "file_name", "target_file", "absolute_path"];
/// The path to list, or to search under.
pub const PLACE: &[&str] =
    &["path", "paths", "file_path", "file", "dir", "dir_path", "directory", "folder", "root"];
/// The most lines to show.
pub const LIMIT: &[&str] = &["limit", "head_limit", "max_results", "max_lines", "num_lines"];
