//! `edit`. Text is matched whatever the file's line ends and encoding, and no byte changes unless
//! the character that it belongs to does.

use std::fs;
use std::ops::Range;

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::path::SlotPath;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::encoding::Encoding;
use crate::names;
use crate::nearest::nearest;

const OLD: &[&str] = &["oldText", "old_string", "old_str", "old", "old_content", "search", "find"];
const NEW: &[&str] =
    &["newText", "new_string", "new_str", "new", "new_content", "replace", "replacement"];
const ALL: &[&str] = &["replaceAll", "all"];
const MAX_LISTED_LINES: usize = 10;

struct Replacement {
    /// The text to look for, with LF line ends.
    old: String,
    new: String,
    is_for_all: bool,
}

/// A character as it is stored. A CRLF is one `\n`.
#[derive(Clone, Copy)]
struct Stored<'a> {
    char: char,
    bytes: &'a [u8],
}

pub fn edit(mut arguments: Arguments) -> Result<String, String> {
    let path: SlotPath = arguments.required(names::FILE)?;
    let edits = replacements(arguments)?;
    let file = path.resolve()?;
    let before = fs::read(&file).map_err(|error| path.error(error))?;
    let after = edited(&before, &edits).map_err(|problem| path.error(problem))?;
    fs::write(file, after).map_err(|error| path.error(error))?;
    Ok(format!("Edited {path}."))
}

/// The list `edits`, and the one replacement that may stand beside it or in its place.
fn replacements(mut arguments: Arguments) -> Result<Vec<Replacement>, String> {
    let listed: Option<Vec<Arguments>> =
        arguments.optional(&["edits", "replacements", "changes"])?;
    let is_for_all = arguments.optional(ALL)?.unwrap_or(false);
    let mut edits = Vec::new();
    if let Some(old) = arguments.optional(OLD)? {
        edits.push(Replacement::new(old, arguments.required(NEW)?, is_for_all));
    }
    arguments.finish()?;
    for mut one in listed.into_iter().flatten() {
        let (old, new) = (one.required(OLD)?, one.required(NEW)?);
        edits.push(Replacement::new(old, new, one.optional(ALL)?.unwrap_or(is_for_all)));
        one.finish()?;
    }
    if edits.is_empty() {
        return Err("`edits` must list at least one object, with `oldText` and `newText`.".into());
    }
    Ok(edits)
}

impl Replacement {
    fn new(old: String, new: String, is_for_all: bool) -> Self {
        Self { old: old.replace("\r\n", "\n"), new, is_for_all }
    }

    /// Where it applies in `text`, or what is wrong with its old text.
    fn spans_in(&self, text: &str) -> Result<Vec<Range<usize>>, String> {
        if self.old.is_empty() {
            return Err("is empty".into());
        }
        let starts: Vec<usize> = text.match_indices(&self.old).map(|(at, _)| at).collect();
        let Some(&first) = starts.first() else {
            return Err(format!("is not in the file.{}", nearest(text, &self.old)));
        };
        if !self.is_for_all && text.rfind(&self.old) != Some(first) {
            let line = |at: &usize| (text[..*at].matches('\n').count() + 1).to_string();
            let lines: Vec<String> = starts.iter().take(MAX_LISTED_LINES).map(line).collect();
            return Err(format!(
                "occurs more than once, at lines {}; give more of it, or set `replaceAll`",
                lines.join(", ")
            ));
        }
        Ok(starts.into_iter().map(|at| at..at + self.old.len()).collect())
    }
}

/// Applies every replacement to the file as it was, or none.
fn edited(file: &[u8], edits: &[Replacement]) -> Result<Vec<u8>, String> {
    let encoding = Encoding::of(file);
    let text: String = stored(file, encoding).map(|stored| stored.char).collect();
    let mut spans = Vec::new();
    for (number, edit) in (1..).zip(edits) {
        let found = edit.spans_in(&text);
        let found = found.map_err(|problem| format!("the oldText of edit {number} {problem}"))?;
        spans.extend(found.into_iter().map(|span| (span, &edit.new)));
    }
    spans.sort_by_key(|(span, _)| span.start);

    let mut rest = stored(file, encoding);
    let first_end = stored(file, encoding).find(|stored| stored.char == '\n');
    let mut writer = Writer { encoding, line_end: first_end.map(|it| it.bytes), bytes: Vec::new() };
    let (mut text_used, mut file_used) = (0, 0);
    for (span, new) in spans {
        let between = text.get(text_used..span.start).ok_or("two edits overlap")?;
        for kept in rest.by_ref().take(between.chars().count()) {
            writer.keep(kept);
            file_used += kept.bytes.len();
        }
        let old: Vec<Stored> = rest.by_ref().take(text[span.clone()].chars().count()).collect();
        file_used += old.iter().map(|stored| stored.bytes.len()).sum::<usize>();
        writer.replace(&old, new)?;
        text_used = span.end;
    }
    writer.bytes.extend(&file[file_used..]);
    Ok(writer.bytes)
}

fn stored(file: &[u8], encoding: Encoding) -> impl Iterator<Item = Stored<'_>> {
    let mut chars = encoding.chars(file).peekable();
    let mut rest = file;
    std::iter::from_fn(move || {
        let (char, length) = chars.next()?;
        let feed = chars.next_if(|(next, _)| char == '\r' && *next == '\n');
        let (char, length) = feed.map_or((char, length), |(feed, more)| (feed, length + more));
        Some(Stored { char, bytes: rest.split_off(..length)? })
    })
}

/// The edited file, as far as it has been written.
struct Writer<'a> {
    encoding: Encoding,
    /// The line end that a new line gets, which is that of the lines around it.
    line_end: Option<&'a [u8]>,
    bytes: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn keep(&mut self, stored: Stored<'a>) {
        self.bytes.extend(stored.bytes);
        if stored.char == '\n' {
            self.line_end = Some(stored.bytes);
        }
    }

    fn replace(&mut self, old: &[Stored<'a>], new: &str) -> Result<(), String> {
        self.line_end = old.iter().find(|it| it.char == '\n').map(|it| it.bytes).or(self.line_end);
        let old_chars: Vec<char> = old.iter().map(|stored| stored.char).collect();
        if self.encoded(&old_chars).is_ok_and(|it| it.iter().eq(old.iter().flat_map(|it| it.bytes)))
        {
            return self.add(&new.chars().collect::<Vec<_>>());
        }
        // The old text mixes line ends or encodings, so what the new text repeats is copied.
        let new_chars: Vec<char> = new.replace("\r\n", "\n").chars().collect();
        for change in capture_diff_slices(Algorithm::Myers, &old_chars, &new_chars) {
            match change.as_tag_tuple() {
                (DiffTag::Equal, same, _) => old[same].iter().for_each(|it| self.keep(*it)),
                (_, _, added) => self.add(&new_chars[added])?,
            }
        }
        Ok(())
    }

    fn add(&mut self, chars: &[char]) -> Result<(), String> {
        let encoded = self.encoded(chars)?;
        self.bytes.extend(encoded);
        Ok(())
    }

    /// Models write LF whatever the file has, so only a CRLF is taken as it is written.
    fn encoded(&self, chars: &[char]) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        for (at, &c) in chars.iter().enumerate() {
            match self.line_end.filter(|_| c == '\n' && !chars[..at].ends_with(&['\r'])) {
                Some(line_end) => bytes.extend(line_end),
                None => self.encoding.encode(c, &mut bytes)?,
            }
        }
        Ok(bytes)
    }
}
