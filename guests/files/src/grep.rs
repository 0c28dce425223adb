//! `grep`.

use std::collections::VecDeque;
use std::fs::{File, FileType};
use std::io::{self, BufRead, Read};
use std::ops::ControlFlow;

use lockgate_sdk::arguments::Arguments;
use regex::{Regex, RegexBuilder};

use crate::globs::globs_in;
use crate::page::Page;
use crate::walk::{Entry, Walk};
use crate::{encoding, names};

const MAX_SHOWN_BYTES: usize = 500;
const PIECE_BYTES: u64 = 64 << 10;
const MAX_CONTEXT_LINES: usize = 1000;
/// ripgrep's names for some types of file, and their extensions. Any other name is an extension.
const FILE_TYPES: [(&str, &str); 10] = [
    ("c", "c,h"),
    ("cpp", "cpp,cc,cxx,hpp,hh,h"),
    ("csharp", "cs"),
    ("js javascript", "js,jsx,mjs,cjs"),
    ("md markdown", "md,markdown,mdx"),
    ("py python", "py,pyi"),
    ("ruby", "rb"),
    ("rust", "rs"),
    ("ts typescript", "ts,tsx,mts,cts"),
    ("yaml", "yaml,yml"),
];

struct Search {
    regex: Regex,
    /// This matches a piece of a file if `regex` matches one of its lines, and perhaps otherwise.
    in_pieces: Option<Regex>,
    output: Output,
    lines_before: usize,
    lines_after: usize,
}

/// How far the search of one file has come.
#[derive(Default)]
struct FileProgress {
    lines_read: usize,
    /// The lines that a match would show before itself, with their numbers.
    earlier: VecDeque<(usize, String)>,
    is_binary: bool,
    count: usize,
    last_match: Option<usize>,
    last_shown: Option<usize>,
}

/// What is shown of a file that matches.
#[derive(PartialEq)]
enum Output {
    Lines,
    Name,
    Count,
}

pub fn grep(mut arguments: Arguments) -> Result<String, String> {
    let pattern: String = arguments.required(&["pattern", "query", "regex", "search"])?;
    let root = arguments.optional(names::PLACE)?;
    let globs = globs_of(&mut arguments)?;
    let mut page = Page::new(arguments.optional(names::LIMIT)?);
    let search = Search::new(&pattern, arguments)?;

    let mut has_searched = false;
    let mut piece = Vec::new();
    for entry in Walk::new(root, &globs, false)?.entries(FileType::is_file)? {
        has_searched = true;
        let searched = entry.and_then(|entry| {
            let failed = |error| format!("[{} was not searched: {error}]\n", entry.shown);
            search.add_matches(&entry, &mut piece, &mut page).map_err(failed)
        });
        if !searched.unwrap_or_else(|notice| page.push(&notice)) {
            break;
        }
    }
    let if_empty = match search.regex.as_str() {
        _ if !has_searched => "[There is no file to search with that path and glob.]",
        regex if regex.contains(r"\|") => {
            r"[No line matches. `\|` is a bar; write `|` for either.]"
        }
        regex if regex.contains('\n') || regex.contains(r"\n") => {
            "[No line matches. A match cannot span lines.]"
        }
        regex if regex.contains(['(', '[']) && !regex.contains(['\\', '|']) => {
            "[No line matches. To look for the brackets themselves, set `literal`.]"
        }
        _ => "[No line matches.]",
    };
    Ok(page.finish(if_empty, "Narrow the pattern or the path."))
}

/// The globs of the files to search, and with a `!` those of the files to leave out.
fn globs_of(arguments: &mut Arguments) -> Result<Vec<String>, String> {
    let wanted = arguments.optional(&["glob", "include", "file_pattern", "include_pattern"])?;
    let mut globs = wanted.map(|it: String| globs_in(&it)).unwrap_or_default();
    if let Some(kind) = arguments.optional::<String>(&["type"])?.filter(|kind| !kind.is_empty()) {
        if globs.iter().any(|glob| !glob.starts_with('!')) {
            return Err("Give `glob` or `type`, and not both.".into());
        }
        let known = FILE_TYPES.iter().find(|(names, _)| names.split(' ').any(|name| name == kind));
        globs.push(format!("*.{{{}}}", known.map_or(&*kind, |(_, extensions)| extensions)));
    }
    let unwanted = arguments.optional(&["exclude", "exclude_pattern"])?;
    let unwanted = unwanted.map(|it: String| globs_in(&it)).unwrap_or_default();
    globs.extend(unwanted.iter().map(|glob| format!("!{}", glob.trim_start_matches('!'))));
    Ok(globs)
}

impl Search {
    fn new(pattern: &str, mut arguments: Arguments) -> Result<Self, String> {
        let ignores_case = names::ignores_case(&mut arguments)?;
        let is_literal = arguments.optional(&["literal", "fixed_strings", "-F"])? == Some(true);
        let around: Option<usize> = arguments.optional(&["context", "context_lines", "-C"])?;
        let before = arguments.optional(&["before", "before_context", "-B"])?;
        let after = arguments.optional(&["after", "after_context", "-A"])?;
        let output = match arguments.optional::<String>(&["output_mode"])?.as_deref() {
            None | Some("content") => Output::Lines,
            Some("files_with_matches") => Output::Name,
            Some("count") => Output::Count,
            Some(_) => {
                return Err("`output_mode` must be content, files_with_matches or count.".into());
            }
        };
        arguments.always(&["-n", "line_numbers"], true)?;
        arguments.always(&["recursive", "-r"], true)?;
        arguments.always(&["multiline"], false)?;
        arguments.always(&["offset"], 0)?;
        arguments.finish()?;
        let pattern = if is_literal { regex::escape(pattern) } else { pattern.into() };
        let mut builder = RegexBuilder::new(&pattern);
        let regex = builder.case_insensitive(ignores_case).build().map_err(|error| {
            format!("`pattern` is not a regular expression. Set `literal` to look for it as it is.\n{error}")
        })?;
        let [lines_before, lines_after] =
            [before, after].map(|lines| lines.or(around).unwrap_or(0).min(MAX_CONTEXT_LINES));
        let in_pieces = builder.multi_line(true).crlf(true).dot_matches_new_line(true).build().ok();
        let in_pieces = in_pieces.filter(|_| !may_anchor_to_whole_text(&pattern));
        Ok(Self { regex, in_pieces, output, lines_before, lines_after })
    }

    /// A long line is shown from a little before its match.
    fn around_match(&self, line: &str) -> String {
        let found = self.regex.find(line).filter(|found| found.end() > MAX_SHOWN_BYTES);
        match found.map_or(0, |it| line.floor_char_boundary(it.start().saturating_sub(100))) {
            0 => line.into(),
            start => format!("[line cut] {}", &line[start..]),
        }
    }

    /// Adds what matches in the file to `page`. Returns false when that is full. `piece` is a buffer.
    fn add_matches(&self, entry: &Entry, piece: &mut Vec<u8>, page: &mut Page) -> io::Result<bool> {
        let mut reader = encoding::unmarked(encoding::buffered(File::open(&entry.path)?))?;
        let mut file = FileProgress::default();
        let mut is_last = false;
        while !is_last {
            piece.clear();
            is_last = (reader.by_ref().take(PIECE_BYTES).read_to_end(piece)? as u64) < PIECE_BYTES;
            if !is_last {
                reader.read_until(b'\n', piece)?;
            }
            let text = encoding::text_of(piece);
            let may_be_context = !is_last && self.lines_before > 0
                || file.last_match.is_some_and(|last| file.lines_read - last < self.lines_after);
            if may_be_context || self.in_pieces.as_ref().is_none_or(|it| it.is_match(&text)) {
                let add = |line| self.add_line(&entry.shown, line, &mut file, page);
                if let ControlFlow::Break(has_room) = text.split_inclusive('\n').try_for_each(add) {
                    return Ok(has_room);
                }
            } else if !is_last {
                file.lines_read += text.matches('\n').count();
                file.is_binary |= text.contains('\0');
            }
        }
        Ok(file.count == 0 || page.push(&format!("{}:{}\n", entry.shown, file.count)))
    }

    /// Takes the next line of the file `shown`. It breaks when that file is done, and says then
    /// whether `page` has room left.
    fn add_line(
        &self,
        shown: &str,
        line: &str,
        file: &mut FileProgress,
        page: &mut Page,
    ) -> ControlFlow<bool> {
        let line = line.trim_end_matches(['\r', '\n']);
        file.lines_read += 1;
        let number = file.lines_read;
        file.is_binary |= line.contains('\0');
        let is_match = self.regex.is_match(line);
        match self.output {
            Output::Count => file.count += usize::from(is_match),
            Output::Name if is_match => {
                return ControlFlow::Break(page.push(&format!("{shown}\n")));
            }
            Output::Lines if is_match && file.is_binary => {
                let notice = format!("[{shown} matches, but is not a text file.]\n");
                return ControlFlow::Break(page.push(&notice));
            }
            Output::Lines if is_match => {
                let first = file.earlier.front().map_or(number, |(first, _)| *first);
                let has_context = self.lines_before + self.lines_after > 0;
                if has_context && page.lines() > 0 && file.last_shown != Some(first - 1) {
                    page.push("--\n");
                }
                for (number, line) in file.earlier.drain(..) {
                    page.push(&numbered(shown, '-', number, &line));
                }
                if !page.push(&numbered(shown, ':', number, &self.around_match(line))) {
                    return ControlFlow::Break(false);
                }
                (file.last_match, file.last_shown) = (Some(number), Some(number));
            }
            _ if file.last_match.is_some_and(|last| number - last <= self.lines_after) => {
                page.push(&numbered(shown, '-', number, line));
                file.last_shown = Some(number);
            }
            _ if self.lines_before > 0 => {
                file.earlier.push_back((number, line.into()));
                if file.earlier.len() > self.lines_before {
                    file.earlier.pop_front();
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Whether `pattern` has `\A` or `\z`, or turns a flag off, which may make `^` and `$` mean those.
fn may_anchor_to_whole_text(pattern: &str) -> bool {
    let turns_off = |group: &str| group.trim_start_matches(char::is_alphabetic).starts_with('-');
    pattern.contains(r"\A") || pattern.contains(r"\z") || pattern.split("(?").skip(1).any(turns_off)
}

/// As in GNU grep, `:` marks a line that matches, and `-` one around it.
fn numbered(file: &str, mark: char, number: usize, line: &str) -> String {
    let start = &line[..line.floor_char_boundary(MAX_SHOWN_BYTES)];
    let cut = if start.len() < line.len() { " [line cut]" } else { "" };
    format!("{file}{mark}{number}{mark} {start}{cut}\n")
}
