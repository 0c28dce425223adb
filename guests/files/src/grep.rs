//! `grep`.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::Path;

use lockgate_sdk::arguments::Arguments;
use regex::{Regex, RegexBuilder};

use crate::globs::globs_in;
use crate::page::Page;
use crate::walk::{Entry, Walk};
use crate::{encoding, names};

const MAX_SHOWN_BYTES: usize = 500;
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
    output: Output,
    lines_before: usize,
    lines_after: usize,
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
    for entry in Walk::new(root, &globs, false)?.entries(Path::is_file)? {
        has_searched = true;
        let searched = entry.and_then(|entry| {
            let failed = |error| format!("[{} was not searched: {error}]\n", entry.shown);
            search.add_matches(&entry, &mut page).map_err(failed)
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
        let regex = RegexBuilder::new(&pattern).case_insensitive(ignores_case).build();
        let regex = regex.map_err(|error| {
            format!("`pattern` is not a regular expression. Set `literal` to look for it as it is.\n{error}")
        })?;
        let [lines_before, lines_after] =
            [before, after].map(|lines| lines.or(around).unwrap_or(0).min(MAX_CONTEXT_LINES));
        Ok(Self { regex, output, lines_before, lines_after })
    }

    /// A long line is shown from a little before its match.
    fn around_match(&self, line: &str) -> String {
        let found = self.regex.find(line).filter(|found| found.end() > MAX_SHOWN_BYTES);
        match found.map_or(0, |it| line.floor_char_boundary(it.start().saturating_sub(100))) {
            0 => line.into(),
            start => format!("[line cut] {}", &line[start..]),
        }
    }

    /// Adds what matches in the file to `page`. Returns false when that is full.
    fn add_matches(&self, Entry { path, shown }: &Entry, page: &mut Page) -> io::Result<bool> {
        let mut earlier: VecDeque<(usize, String)> = VecDeque::new();
        let (mut is_binary, mut count, mut last_match, mut last_shown) = (false, 0, None, None);
        for (number, line) in (1..).zip(encoding::lines(encoding::buffered(File::open(path)?))?) {
            let mut line = line?;
            line.truncate(line.trim_end_matches(['\r', '\n']).len());
            is_binary |= line.contains('\0');
            let is_match = self.regex.is_match(&line);
            match self.output {
                Output::Count => count += usize::from(is_match),
                Output::Name if is_match => return Ok(page.push(&format!("{shown}\n"))),
                Output::Lines if is_match && is_binary => {
                    return Ok(page.push(&format!("[{shown} matches, but is not a text file.]\n")));
                }
                Output::Lines if is_match => {
                    let first = earlier.front().map_or(number, |(first, _)| *first);
                    let has_context = self.lines_before + self.lines_after > 0;
                    if has_context && page.lines() > 0 && last_shown != Some(first - 1) {
                        page.push("--\n");
                    }
                    for (number, line) in earlier.drain(..) {
                        page.push(&numbered(shown, '-', number, &line));
                    }
                    if !page.push(&numbered(shown, ':', number, &self.around_match(&line))) {
                        return Ok(false);
                    }
                    (last_match, last_shown) = (Some(number), Some(number));
                }
                _ if last_match.is_some_and(|last| number - last <= self.lines_after) => {
                    page.push(&numbered(shown, '-', number, &line));
                    last_shown = Some(number);
                }
                _ => {
                    earlier.push_back((number, line));
                    if earlier.len() > self.lines_before {
                        earlier.pop_front();
                    }
                }
            }
        }
        Ok(count == 0 || page.push(&format!("{shown}:{count}\n")))
    }
}

/// As in GNU grep, `:` marks a line that matches, and `-` one around it.
fn numbered(file: &str, mark: char, number: usize, line: &str) -> String {
    let start = &line[..line.floor_char_boundary(MAX_SHOWN_BYTES)];
    let cut = if start.len() < line.len() { " [line cut]" } else { "" };
    format!("{file}{mark}{number}{mark} {start}{cut}\n")
}
