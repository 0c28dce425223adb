//! `run search`: literal text in records and conversations, newest run first.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use clap::Args;
use lockgate_record::{CARRIED_FILE, RECORD_FILE, SESSION_FILE, open_in, run_ids};
use lockgate_runtime::Home;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::commands::page::Paging;
use crate::error::Error;
use crate::out::{self, Out};
use crate::text;

const MAX_QUERY_BYTES: usize = 4096;
/// How much of a line is shown on each side of the match.
const CONTEXT_BYTES: usize = 80;

#[derive(Args)]
pub struct SearchArgs {
    /// The exact text, in the same case. Put -- before one that starts with a hyphen
    query: String,
    #[command(flatten)]
    paging: Paging,
}

struct MatchLocation {
    run: String,
    file: PathBuf,
    line: usize,
}

impl MatchLocation {
    fn cursor(&self) -> String {
        format!("{}/{}:{}", self.run, self.file.display(), self.line)
    }

    fn parse(text: &str) -> Option<Self> {
        let (run, rest) = text.split_once('/')?;
        let (file, line) = rest.rsplit_once(':')?;
        Some(Self { run: run.into(), file: file.into(), line: line.parse().ok()? })
    }
}

struct Hit {
    place: MatchLocation,
    row: Value,
}

struct Search {
    /// The query, and how JSON spells it in a string and in a tool call's arguments.
    spellings: [String; 3],
    hits: Vec<Hit>,
    /// One more than a page, to know whether there is another.
    wanted: usize,
}

pub fn search(
    SearchArgs { query, paging }: &SearchArgs,
    home: &Home,
    out: &Out,
) -> Result<(), Error> {
    let cause = match query.len() {
        0 => Some("value-empty"),
        length if length > MAX_QUERY_BYTES => Some("value-oversized"),
        _ => query.contains(['\r', '\n']).then_some("value-invalid"),
    };
    if let Some(cause) = cause {
        return Err(Error::request(cause, "A query is one line of 1 to 4,096 bytes."));
    }
    let after = paging.place(MatchLocation::parse)?;
    let spellings = [query.clone(), escaped(query), escaped(&escaped(query))];
    let mut search = Search { spellings, hits: Vec::new(), wanted: paging.limit() + 1 };
    let mut warnings = Vec::new();
    let ids = run_ids(&home.runs()).map_err(Error::io)?;
    'runs: for id in ids.iter().filter(|id| after.as_ref().is_none_or(|after| **id <= after.run)) {
        let folder = home.runs().join(id);
        let mut warn = |message| warnings.push((id.clone(), message));
        for file in files_of(&folder, &mut warn) {
            let seen = match after.as_ref().filter(|after| after.run == *id) {
                Some(after) if file < after.file => continue,
                Some(after) if file == after.file => after.line,
                _ => 0,
            };
            if let Err(error) = search.scan(&folder, id, &file, seen) {
                warn(format!("{} cannot be read: {error}", file.display()));
            }
            if search.hits.len() == search.wanted {
                break 'runs;
            }
        }
    }

    let has_more = search.hits.len() == search.wanted;
    search.hits.truncate(paging.limit());
    let hits = search.hits;
    let mut page =
        paging.page(&hits, hits.last().filter(|_| has_more).map(|hit| hit.place.cursor()));
    page.warnings = warnings;
    if hits.is_empty() && !out.json {
        out::note("No run has that text.");
    }
    let tool = json!({ "name": "lockgate", "version": env!("CARGO_PKG_VERSION") });
    let rows: Value = hits.iter().map(|hit| hit.row.clone()).collect();
    page.print(out, json!({ "query": query, "tool": tool, "hits": rows }), || {
        let lines = hits.iter().map(|Hit { place, row }| {
            text::one_line(&format!(
                "{}: {}",
                place.cursor(),
                row["text"].as_str().unwrap_or_default()
            ))
        });
        lines.collect::<Vec<_>>().join("\n")
    })
}

fn escaped(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// The run's logs, in path order. They are found by name, so that a damaged run is searched too.
fn files_of(run: &Path, warn: &mut impl FnMut(String)) -> Vec<PathBuf> {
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

impl Search {
    /// Looks through `file`, past the lines that were `seen`, until there are hits enough.
    fn scan(&mut self, folder: &Path, run: &str, file: &Path, seen: usize) -> io::Result<()> {
        let path = file.to_string_lossy();
        let lines = BufReader::new(open_in(folder, &path)?).split(b'\n');
        for (line, bytes) in (1..).zip(lines).skip(seen) {
            let bytes = bytes?;
            let text = String::from_utf8_lossy(&bytes);
            let mut spellings = self.spellings.iter();
            let Some((at, length)) = spellings.find_map(|s| Some((text.find(s)?, s.len()))) else {
                continue;
            };
            let start = text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES));
            let excerpt = &text[start..text.floor_char_boundary(at + length + CONTEXT_BYTES)];
            let facts: Value = serde_json::from_str(&text).unwrap_or_default();
            let row = json!({
                "run": run,
                "stage": facts["stage"].as_str(),
                "repeat": facts["repeat"].as_u64(),
                "retry": facts["retry"].as_u64(),
                "file": path,
                "line": line,
                "text": excerpt,
                "omittedBytes": text.len() - excerpt.len(),
            });
            self.hits.push(Hit {
                place: MatchLocation { run: run.into(), file: file.into(), line },
                row,
            });
            if self.hits.len() == self.wanted {
                break;
            }
        }
        Ok(())
    }
}
