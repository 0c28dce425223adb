//! Long listings, a page at a time.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clap::Args;
use serde_json::{Value, json};

use crate::error::Error;
use crate::out::{self, Out};

#[derive(Args)]
pub struct Paging {
    /// The most rows to print
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u8).range(1..=200))]
    limit: u8,
    /// Go on from the cursor that the page before gave
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,
}

pub struct Page<'a, T> {
    pub rows: &'a [T],
    limit: u8,
    next: Option<String>,
    matched: usize,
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
        Ok(Page { rows: &all[start..end], limit: self.limit, next, matched: all.len() })
    }
}

impl<T> Page<'_, T> {
    /// Prints `data` under `--json`, and otherwise what `text` makes.
    pub fn print(
        &self,
        out: &Out,
        data: Value,
        text: impl FnOnce() -> String,
    ) -> Result<(), Error> {
        let Self { rows, limit, next, matched } = self;
        if !out.json {
            out::print(&text())?;
            if let Some(next) = next {
                out::note(&format!(
                    "{} of {matched} rows. For more, add --after {next}",
                    rows.len()
                ));
            }
            return Ok(());
        }
        let mut document = out.document(data);
        document["page"] =
            json!({ "limit": limit, "next": next, "through": null, "complete": next.is_none() });
        document["summary"] = json!({ "returned": rows.len(), "matched": matched, "warningCount": 0, "warningsOmitted": 0 });
        document["warnings"] = json!([]);
        out::print_json(&document)
    }
}
