//! `run list`. It lists the folders' names, and reads records only until its page is full.

use clap::Args;
use lockgate_record::{Run, run_ids};
use lockgate_runtime::Home;
use serde_json::{Value, json};

use super::filter::Filter;
use crate::commands::listing::ListFlags;
use crate::error::Error;
use crate::out::{self, Out};
use crate::{describe, text};

const FIELDS: [&str; 11] = [
    "id",
    "assembly",
    "flow",
    "startedAt",
    "endedAt",
    "duration",
    "state",
    "exit",
    "cause",
    "tokens",
    "tokensStatus",
];

/// A cursor holds this and the last id of its page. That run may have been pruned since.
const PLACE: &str = "<";

#[derive(Args)]
pub struct ListArgs {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    listing: ListFlags,
}

pub fn list(ListArgs { filter, listing }: &ListArgs, home: &Home, out: &Out) -> Result<(), Error> {
    filter.check()?;
    let (fields, paging, runs) = (listing.fields(&FIELDS)?, &listing.paging, home.runs());
    let after = paging.place(|place| place.strip_prefix(PLACE).map(String::from))?;
    let mut ids = run_ids(&runs).map_err(Error::io)?;
    ids.retain(|id| filter.by_id(id) != Some(false));
    if listing.count {
        return listing.print_count(ids.iter().filter(|id| filter.matches(&runs, id)).count(), out);
    }

    let rest = ids.iter().filter(|id| after.as_ref().is_none_or(|after| *id < after));
    let shown: Vec<_> = rest.filter(|id| filter.matches(&runs, id)).take(paging.limit()).collect();
    let next = shown.get(paging.limit() - 1).filter(|id| Some(**id) != ids.last());
    let mut page = paging.page(&shown, next.map(|id| format!("{PLACE}{id}")));
    if ids.iter().all(|id| filter.by_id(id).is_some()) {
        page.matched = Some(ids.len());
    }
    if shown.is_empty() && !out.json {
        let more = if after.is_some() { "more " } else { "" };
        let such = if filter.is_empty() { "" } else { "such " };
        out::note(&format!("There are no {more}{such}runs in {}.", home.root.display()));
    }

    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for run in shown.iter().map(|id| Run::read(&runs.join(id))) {
        rows.push(row(&run));
        lines.push(cells(&run));
        page.warnings.extend(run.problem.map(|problem| (run.id, problem)));
    }
    let heading = ["RUN", "TARGET", "ENDING", "TIME", "TOKENS"].map(String::from);
    fields.print(&page, rows.into_iter(), out, || text::table([heading].into_iter().chain(lines)))
}

fn row(Run { id, state, summary, .. }: &Run) -> Value {
    let (start, ending) = (summary.start.as_ref(), summary.ending.as_ref());
    let is_complete = ending.is_some() && !summary.tokens.partial;
    json!({
        "id": id,
        "assembly": start.map(|start| &start.assembly),
        "flow": start.map(|start| &start.flow),
        "startedAt": summary.started_at,
        "endedAt": summary.ended_at,
        "duration": describe::milliseconds(summary.started_at, summary.ended_at),
        "state": state,
        "exit": ending.map(|ending| ending.exit),
        "cause": ending.map(|ending| ending.cause),
        "tokens": start.map(|_| summary.tokens.total),
        "tokensStatus": if is_complete { "complete" } else { "partial" },
    })
}

/// A run on one line: its id, what ran, how it ended, its time and its tokens.
pub fn cells(run @ Run { id, summary, .. }: &Run) -> [String; 5] {
    let target = summary.start.as_ref().map_or("-".into(), describe::target);
    let time = describe::duration(summary.started_at, summary.ended_at);
    [id.clone(), target, describe::cause_or_state(run), time, describe::tokens(summary.tokens)]
}
