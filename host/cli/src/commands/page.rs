//! Long listings, a page at a time.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clap::Args;
use serde::Serialize;

use crate::error::Error;
use crate::json::{Envelope, PageBounds, PageCounts, PageFacts, RunWarning};
use crate::out::{self, Out};
use crate::text;

const MAX_WARNINGS: usize = 20;

#[derive(Args)]
pub struct Paging {
    /// The most rows to print
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=200))]
    limit: u8,
    /// Print the next page. The page before ends with the value to give here
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
}

pub struct Page<'a, T> {
    pub rows: &'a [T],
    limit: u8,
    next: Option<String>,
    /// How many rows there are in all, or `None` if that would take reading past the page.
    pub matched: Option<usize>,
    /// Each warning is a run's id, and what is wrong with that run.
    pub warnings: Vec<(String, String)>,
}

impl Paging {
    /// One page of `all`. A cursor holds the `key` of a row, so new rows do not shift the pages.
    pub fn of<'a, T>(
        &self,
        all: &'a [T],
        key: impl Fn(&T) -> String,
    ) -> Result<Page<'a, T>, Error> {
        let cursor = |row: &T| BASE64_URL_SAFE_NO_PAD.encode(key(row));
        let start = match &self.after {
            Some(after) => {
                all.iter().position(|row| cursor(row) == *after).ok_or_else(Error::cursor)? + 1
            }
            None => 0,
        };
        let end = all.len().min(start + usize::from(self.limit));
        let next = (end < all.len()).then(|| cursor(&all[end - 1]));
        let rows = &all[start..end];
        Ok(Page { rows, limit: self.limit, next, matched: Some(all.len()), warnings: Vec::new() })
    }

    pub fn limit(&self) -> usize {
        self.limit.into()
    }

    /// The place that `--after` names, for a listing that is read no further than its page.
    pub fn place<P>(&self, parse: impl FnOnce(&str) -> Option<P>) -> Result<Option<P>, Error> {
        let Some(after) = &self.after else { return Ok(None) };
        let decoded = BASE64_URL_SAFE_NO_PAD.decode(after).ok();
        let text = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
        text.as_deref().and_then(parse).map(Some).ok_or_else(Error::cursor)
    }

    /// A page of a listing that is read no further than its page. It goes on after the place `next`.
    pub fn page<'a, T>(&self, rows: &'a [T], next: Option<String>) -> Page<'a, T> {
        let matched = (self.after.is_none() && next.is_none()).then_some(rows.len());
        let next = next.map(|place| BASE64_URL_SAFE_NO_PAD.encode(place));
        Page { rows, limit: self.limit, next, matched, warnings: Vec::new() }
    }
}

impl<T> Page<'_, T> {
    /// Prints `data` under `--json`, and otherwise what `text` makes.
    pub fn print(
        &self,
        out: &Out,
        data: impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<(), Error> {
        let Self { rows, limit, next, matched, warnings } = self;
        let shown = &warnings[..warnings.len().min(MAX_WARNINGS)];
        let omitted = warnings.len() - shown.len();
        if !out.json {
            if !rows.is_empty() {
                out::print(&text())?;
            }
            for (run, message) in shown {
                out::note(&text::one_line(&format!("{run}: {message}")));
            }
            if omitted > 0 {
                out::note(&format!("And {omitted} more like that."));
            }
            if let Some(next) = next {
                let count = match matched {
                    Some(matched) => format!("{} of {matched} rows", rows.len()),
                    None => text::counted(rows.len(), "row"),
                };
                out::note(&format!("{count}. For more, add --after {next}"));
            }
            return Ok(());
        }
        let paging = PageFacts {
            page: PageBounds {
                limit: *limit,
                next: next.as_deref(),
                through: (),
                complete: next.is_none(),
            },
            summary: PageCounts {
                returned: rows.len(),
                matched: *matched,
                warning_count: warnings.len(),
                warnings_omitted: omitted,
            },
            warnings: shown.iter().map(|(run, message)| RunWarning { run, message }).collect(),
        };
        let mut document = Envelope::new(&out.operation, data);
        document.paging = Some(paging);
        out::print_json(&document)
    }
}
