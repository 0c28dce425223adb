//! `edit`. Text is matched whatever the file's line ends and encoding, and no byte changes unless
//! the character that it belongs to does.

use std::ops::Range;
use std::{fs, iter};

use lockgate_sdk::arguments::Arguments;
use lockgate_sdk::path::SlotPath;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::encoding::Encoding;
use crate::nearest::nearest;
use crate::{names, write};

const OLD: &[&str] = &["oldText", "old_string", "old_str", "old", "old_content", "search", "find"];
const NEW: &[&str] =
    &["newText", "new_string", "new_str", "new", "new_content", "replace", "replacement"];
const ALL: &[&str] = &["replaceAll", "all"];
const MAX_LISTED_LINES: usize = 10;

struct Replacement {
    old: String,
    new: String,
    /// How often the old text must occur, or `None` for as often as it does.
    count: Option<usize>,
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
    // Other agents' tools make a file this way.
    if let [only] = edits.as_slice()
        && only.old.is_empty()
        && !file.exists()
    {
        return write::write_file(&path, &only.new);
    }
    let before = fs::read(&file).map_err(|error| path.error(error))?;
    let after = edited(&before, &edits).map_err(|problem| path.error(problem))?;
    if after == before {
        return Ok(format!("{path} is as it was. An edit keeps a file's line ends."));
    }
    fs::write(file, after).map_err(|error| path.error(error))?;
    Ok(format!("Edited {path}."))
}

/// The list `edits`, and the one replacement that may stand beside it or in its place.
fn replacements(mut arguments: Arguments) -> Result<Vec<Replacement>, String> {
    let listed: Option<Vec<Arguments>> =
        arguments.optional(&["edits", "replacements", "changes"])?;
    let count = count_in(&mut arguments, Some(1))?;
    let mut edits = Vec::new();
    if let Some(old) = arguments.optional(OLD)? {
        edits.push(Replacement { old, new: arguments.required(NEW)?, count });
    }
    arguments.finish()?;
    for mut one in listed.into_iter().flatten() {
        let (old, new) = (one.required(OLD)?, one.required(NEW)?);
        edits.push(Replacement { old, new, count: count_in(&mut one, count)? });
        one.finish()?;
    }
    if edits.is_empty() {
        return Err("`edits` must list at least one object, with `oldText` and `newText`.".into());
    }
    Ok(edits)
}

fn count_in(arguments: &mut Arguments, usual: Option<usize>) -> Result<Option<usize>, String> {
    let is_for_all = arguments.optional(ALL)? == Some(true);
    Ok(arguments.optional(&["expected_replacements"])?.or(usual.filter(|_| !is_for_all)))
}

impl Replacement {
    /// Where `old`, which is its old text, is in `text`, or what is wrong with that.
    fn spans_in(&self, text: &str, old: &str) -> Result<Vec<Range<usize>>, String> {
        if old.is_empty() {
            return Err("is empty".into());
        }
        let starts: Vec<usize> = text.match_indices(old).map(|(at, _)| at).collect();
        let line = |at: &usize| (text[..*at].matches('\n').count() + 1).to_string();
        let lines =
            || starts.iter().take(MAX_LISTED_LINES).map(line).collect::<Vec<_>>().join(", ");
        match (starts.first(), self.count) {
            (None, _) => Err(format!("is not in the file.{}", nearest(text, old))),
            (Some(&first), Some(1)) if text.rfind(old) != Some(first) => Err(format!(
                "occurs more than once, at lines {}; give more of it, or set `replaceAll`",
                lines()
            )),
            (_, Some(count)) if count != starts.len() => {
                Err(format!("occurs {} times, and not {count}", starts.len()))
            }
            _ => Ok(starts.iter().map(|&at| at..at + old.len()).collect()),
        }
    }
}

/// Whether CRLF and LF are different characters. They were so, in a file that has both or only LF,
/// for a run of the first edition, and the host says when it replays one.
fn has_exact_line_ends(file: &[u8]) -> bool {
    let lines = || file.split_inclusive(|byte| *byte == b'\n').filter(|it| it.ends_with(b"\n"));
    std::env::var_os("LOCKGATE_FIRST_EDITION").is_some() && lines().any(|it| !it.ends_with(b"\r\n"))
}

/// Applies every replacement to the file as it was, or none.
fn edited(file: &[u8], edits: &[Replacement]) -> Result<Vec<u8>, String> {
    let encoding = Encoding::of(file);
    let is_exact = has_exact_line_ends(file);
    let stored = || stored(file, encoding, is_exact);
    let text: String = stored().map(|stored| stored.char).collect();
    let mut spans = Vec::new();
    for (number, edit) in (1..).zip(edits) {
        let found = edit.spans_in(
            &text,
            &if is_exact { edit.old.clone() } else { edit.old.replace("\r\n", "\n") },
        );
        let found = found.map_err(|problem| format!("the oldText of edit {number} {problem}"))?;
        spans.extend(found.into_iter().map(|span| (span, &edit.new)));
    }
    spans.sort_by_key(|(span, _)| span.start);

    let mut rest = stored();
    let first_end = stored().find(|stored| stored.char == '\n');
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

fn stored(file: &[u8], encoding: Encoding, is_exact: bool) -> impl Iterator<Item = Stored<'_>> {
    let mut chars = encoding.chars(file).peekable();
    let mut rest = file;
    iter::from_fn(move || {
        let (char, length) = chars.next()?;
        let feed = chars.next_if(|(next, _)| !is_exact && char == '\r' && *next == '\n');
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
        let new: Vec<char> = new.replace("\r\n", "\n").chars().collect();
        let old_lines: Vec<&[Stored]> = old.split_inclusive(|it| it.char == '\n').collect();
        let [old_text, new_lines]: [Vec<&[char]>; 2] =
            [&old_chars, &new].map(|chars| chars.split_inclusive(|c| *c == '\n').collect());
        for change in capture_diff_slices(Algorithm::Myers, &old_text, &new_lines) {
            let (_, old_range, new_range) = change.as_tag_tuple();
            let paired = old_lines[old_range].iter().copied().chain(iter::repeat(&[][..]));
            for (old, new) in paired.zip(&new_lines[new_range]) {
                self.replace_line(old, new)?;
            }
        }
        Ok(())
    }

    fn replace_line(&mut self, old: &[Stored<'a>], new: &[char]) -> Result<(), String> {
        let old_chars: Vec<char> = old.iter().map(|stored| stored.char).collect();
        for change in capture_diff_slices(Algorithm::Myers, &old_chars, new) {
            match change.as_tag_tuple() {
                (DiffTag::Equal, same, _) => old[same].iter().for_each(|it| self.keep(*it)),
                (_, _, added) => self.add(&new[added])?,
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
