//! `run list`. It lists the folders' names, and reads records only until its page is full.

use clap::Args;
use lockgate_record::{Run, RunStart, run_ids};
use lockgate_runtime::Home;

use super::filter::Filter;
use crate::commands::listing::ListFlags;
use crate::error::Error;
use crate::json::read::RunRow;
use crate::out::{self, Out};
use crate::{describe, text};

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
    let fields = listing.fields(&RunRow::FIELDS)?;
    let paging = &listing.paging;
    let runs = home.runs();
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

    let mut rows = Vec::new();
    let mut lines = Vec::new();
    for run in shown.iter().map(|id| Run::read(&runs.join(id))) {
        rows.push(RunRow::of(&run));
        lines.push(cells(&run));
        page.warnings.extend(run.problem.map(|problem| (run.id, problem)));
    }
    let heading = ["RUN", "TARGET", "ENDING", "TIME", "TOKENS", "COST"].map(String::from);
    fields.print(&page, &rows, out, || text::table([heading].into_iter().chain(lines)))
}

/// A run on one line: its id, what ran, how it ended, its time, its tokens and its cost.
pub fn cells(run @ Run { id, summary, .. }: &Run) -> [String; 6] {
    let target = summary.start.as_ref().map_or("-".into(), RunStart::target);
    let time = describe::duration(summary.started_at, summary.ended_at);
    let tokens = describe::tokens(summary.tokens);
    let cost = describe::cost(summary.tokens).unwrap_or("-".into());
    [id.clone(), target, describe::cause_or_state(run), time, tokens, cost]
}
