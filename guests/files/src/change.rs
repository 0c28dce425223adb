//! `write` and `edit`.

use std::fs;
use std::ops::Range;

use serde::Deserialize;

use crate::path::SlotPath;

#[derive(Deserialize)]
pub struct Write {
    path: SlotPath,
    content: String,
}

#[derive(Deserialize)]
pub struct Edit {
    path: SlotPath,
    edits: Vec<Replacement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    old_text: String,
    new_text: String,
}

pub fn write(Write { path, content }: Write) -> Result<String, String> {
    let file = path.resolve()?;
    if let Some(folder) = file.parent().filter(|folder| !folder.exists()) {
        fs::create_dir_all(folder).map_err(|error| path.error(error))?;
    }
    fs::write(file, &content).map_err(|error| path.error(error))?;
    Ok(format!("Wrote {} bytes to {path}.", content.len()))
}

pub fn edit(Edit { path, edits }: Edit) -> Result<String, String> {
    let file = path.resolve()?;
    let before = fs::read_to_string(&file).map_err(|error| path.error(error))?;
    let after = replace_all(&before, &edits).map_err(|problem| path.error(problem))?;
    fs::write(file, after).map_err(|error| path.error(error))?;
    Ok(format!("Edited {path}."))
}

/// Applies every replacement to the text as it was, or none.
fn replace_all(text: &str, edits: &[Replacement]) -> Result<String, String> {
    if edits.is_empty() {
        return Err("edits is empty".into());
    }
    // Models write LF, whatever the file has.
    let is_crlf = text.contains("\r\n") && !text.replace("\r\n", "").contains('\n');
    let with_line_ends = |text: &str| match is_crlf {
        true => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => text.to_owned(),
    };
    let mut spans = Vec::new();
    for (number, edit) in (1..).zip(edits) {
        let span = only_occurrence(text, &with_line_ends(&edit.old_text))
            .map_err(|problem| format!("the oldText of edit {number} {problem}"))?;
        spans.push((span, with_line_ends(&edit.new_text)));
    }
    spans.sort_by_key(|(span, _)| span.start);
    let mut edited = String::new();
    let mut copied = 0;
    for (span, new_text) in spans {
        edited += text.get(copied..span.start).ok_or("two edits overlap")?;
        edited += &new_text;
        copied = span.end;
    }
    Ok(edited + &text[copied..])
}

fn only_occurrence(text: &str, wanted: &str) -> Result<Range<usize>, &'static str> {
    match text.find(wanted) {
        _ if wanted.is_empty() => Err("is empty"),
        None => Err("is not in the file"),
        Some(at) if text.rfind(wanted) != Some(at) => Err("occurs more than once; give more of it"),
        Some(at) => Ok(at..at + wanted.len()),
    }
}
