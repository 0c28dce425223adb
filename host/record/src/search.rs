//! Finding literal text in the records and conversations of many runs.

use std::fmt;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::WalkDir;

use crate::files::open_in;
use crate::find::run_ids;
use crate::{CARRIED_FILE, RECORD_FILE, SESSION_FILE};

/// How much of a line is kept on each side of the match.
const CONTEXT_BYTES: usize = 80;

/// One line of one log. It is written `run/file:line`.
#[derive(Clone, Debug, PartialEq)]
pub struct LineLocation {
    pub run: String,
    pub file: PathBuf,
    /// The line's number, from 1.
    pub line: usize,
}

/// The attempt that a line belongs to, as far as the line says. A session's line has only `retry`.
#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct LineOwner {
    pub stage: Option<String>,
    pub repeat: Option<u64>,
    pub retry: Option<u64>,
}

pub struct SearchHit {
    pub location: LineLocation,
    pub owner: LineOwner,
    /// The match, with some of the line on each side.
    pub excerpt: String,
    /// How much of the line the excerpt leaves out.
    pub omitted_bytes: usize,
}

#[derive(Default)]
pub struct SearchResults {
    pub hits: Vec<SearchHit>,
    /// Whether there are more hits than the limit allowed.
    pub has_more: bool,
    /// Each file that could not be searched, as its run's id and what went wrong.
    pub warnings: Vec<(String, String)>,
}

/// Finds up to `limit` lines that hold `query`, in the newest run first, starting after `after`.
pub fn search(
    runs: &Path,
    query: &str,
    after: Option<&LineLocation>,
    limit: usize,
) -> io::Result<SearchResults> {
    // A log holds the query as JSON spells it: once in a string, and twice in a call's arguments.
    let spellings = [query.into(), escaped(query), escaped(&escaped(query))];
    let mut searcher = Searcher { runs, spellings, limit, results: SearchResults::default() };
    for id in run_ids(runs)?.iter().filter(|id| after.is_none_or(|after| **id <= after.run)) {
        searcher.scan_run(id, after.filter(|after| after.run == *id));
        if searcher.results.has_more {
            break;
        }
    }
    Ok(searcher.results)
}

struct Searcher<'a> {
    runs: &'a Path,
    spellings: [String; 3],
    limit: usize,
    results: SearchResults,
}

impl Searcher<'_> {
    fn scan_run(&mut self, run: &str, after: Option<&LineLocation>) {
        for file in logs_of(&self.runs.join(run), |message| self.warn(run, message)) {
            let skipped = match after {
                Some(after) if file < after.file => continue,
                Some(after) if file == after.file => after.line,
                _ => 0,
            };
            if let Err(error) = self.scan_file(run, &file, skipped) {
                self.warn(run, format!("{} cannot be read: {error}", file.display()));
            }
            if self.results.has_more {
                break;
            }
        }
    }

    fn scan_file(&mut self, run: &str, file: &Path, skipped: usize) -> io::Result<()> {
        let log = open_in(&self.runs.join(run), &file.to_string_lossy())?;
        for (line, bytes) in (1..).zip(BufReader::new(log).split(b'\n')).skip(skipped) {
            let bytes = bytes?;
            let text = String::from_utf8_lossy(&bytes);
            let Some(excerpt) = self.excerpt_of(&text) else { continue };
            if self.results.hits.len() == self.limit {
                self.results.has_more = true;
                break;
            }
            self.results.hits.push(SearchHit {
                location: LineLocation { run: run.into(), file: file.into(), line },
                owner: serde_json::from_str(&text).unwrap_or_default(),
                excerpt: excerpt.into(),
                omitted_bytes: text.len() - excerpt.len(),
            });
        }
        Ok(())
    }

    fn excerpt_of<'t>(&self, line: &'t str) -> Option<&'t str> {
        self.spellings.iter().find_map(|spelling| {
            let at = line.find(spelling)?;
            let start = line.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES));
            Some(&line[start..line.floor_char_boundary(at + spelling.len() + CONTEXT_BYTES)])
        })
    }

    fn warn(&mut self, run: &str, message: String) {
        self.results.warnings.push((run.into(), message));
    }
}

fn escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// The run's logs, in path order. They are found by name, so that a damaged run is searched too.
fn logs_of(run: &Path, mut warn: impl FnMut(String)) -> Vec<PathBuf> {
    let walk = WalkDir::new(run).min_depth(1).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| {
        entry.depth() > 1 || entry.file_name() == "stages" || entry.file_name() == RECORD_FILE
    });
    let logs = entries.filter_map(|entry| entry.map_err(|error| warn(error.to_string())).ok());
    let logs = logs.filter(|entry| {
        let names = [RECORD_FILE, CARRIED_FILE, SESSION_FILE];
        entry.file_type().is_file() && names.iter().any(|name| entry.file_name() == *name)
    });
    logs.filter_map(|entry| Some(entry.path().strip_prefix(run).ok()?.into())).collect()
}

impl LineLocation {
    pub fn parse(text: &str) -> Option<Self> {
        let (run, rest) = text.split_once('/')?;
        let (file, line) = rest.rsplit_once(':')?;
        Some(Self { run: run.into(), file: file.into(), line: line.parse().ok()? })
    }
}

impl fmt::Display for LineLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}:{}", self.run, self.file.display(), self.line)
    }
}
