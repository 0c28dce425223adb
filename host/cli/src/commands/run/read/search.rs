//! `run search`: literal text in records and conversations, newest run first.

use clap::Args;
use lockgate_record::{LineLocation, SearchResults};
use lockgate_runtime::Home;

use crate::commands::page::Paging;
use crate::error::Error;
use crate::json::read::RunSearch;
use crate::out::{self, Out};
use crate::text;

const MAX_QUERY_BYTES: usize = 4096;

#[derive(Args)]
pub struct SearchArgs {
    /// The exact text, in the same case. Put -- before one that starts with a hyphen
    query: String,
    #[command(flatten)]
    paging: Paging,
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
    let after = paging.place(LineLocation::parse)?;
    let found = lockgate_record::search(&home.runs(), query, after.as_ref(), paging.limit());
    let SearchResults { hits, has_more, warnings } = found.map_err(Error::io)?;
    let next = hits.last().filter(|_| has_more).map(|hit| hit.location.to_string());
    let mut page = paging.page(&hits, next);
    page.warnings = warnings;
    if hits.is_empty() && !out.json {
        out::note("No run has that text.");
    }
    page.print(out, RunSearch::new(query, &hits), || {
        let lines =
            hits.iter().map(|hit| text::one_line(&format!("{}: {}", hit.location, hit.excerpt)));
        lines.collect::<Vec<_>>().join("\n")
    })
}
