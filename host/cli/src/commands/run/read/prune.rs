//! `run prune`.

use clap::Args;
use jiff::Timestamp;
use lockgate_record::{Pruner, Run, Spared, run_ids, time_of_id};
use lockgate_runtime::Home;

use super::filter::{Filter, cutoff, started};
use super::list::cells;
use crate::error::Error;
use crate::json::read::{RunsPruned, SparedRow};
use crate::out::Out;
use crate::text::{self, counted};

#[derive(Args)]
pub struct PruneArgs {
    /// Only runs that started longer ago than this: 12h, 30d, 4w, or before a UTC date
    #[arg(long, value_name = "TIME", value_parser = cutoff)]
    older_than: Option<Timestamp>,
    /// Keep the newest N of the runs that the filters match
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    #[command(flatten)]
    filter: Filter,
    /// Remove a run even if its workspace may not have its changes
    #[arg(long)]
    include_unapplied: bool,
    /// Say what would be removed, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Default)]
struct PruneOutcome {
    removed: Vec<[String; 6]>,
    kept: Vec<(String, Spared)>,
    failures: Vec<String>,
}

pub fn prune(args: &PruneArgs, home: &Home, out: &Out) -> Result<(), Error> {
    let PruneArgs { older_than, keep, filter, include_unapplied, dry_run } = args;
    filter.check()?;
    if older_than.is_none() && keep.is_none() && filter.is_empty() {
        let message = "Say which runs to remove: --older-than TIME, --keep N, or a filter of \
                       `run list`. --dry-run shows what would go.";
        return Err(Error::request("option-required", message));
    }
    let runs = home.runs();
    let pruner = (!dry_run && runs.exists()).then(|| Pruner::new(&runs));
    let pruner = pruner.transpose().map_err(Error::io)?;
    let mut report = PruneOutcome::default();
    let swept = pruner.iter().try_for_each(Pruner::sweep);
    report.failures.extend(swept.err().map(|error| error.to_string()));

    // A folder with any other name is the user's own.
    let ids = run_ids(&runs).map_err(Error::io)?.into_iter().filter(|id| time_of_id(id).is_some());
    for id in ids.filter(|id| filter.matches(&runs, id)).skip(keep.unwrap_or(0)) {
        let run = Run::read_alone(&runs.join(&id));
        if older_than.is_some_and(|cutoff| started(&run).is_none_or(|time| time >= cutoff)) {
            continue;
        }
        match Spared::of(&run).filter(|why| *why == Spared::Live || !include_unapplied) {
            Some(why) => report.kept.push((id, why)),
            None => match pruner.iter().try_for_each(|pruner| pruner.remove(&id)) {
                Ok(()) => report.removed.push(cells(&run)),
                Err(error) => report.failures.push(format!("{id}: {error}")),
            },
        }
    }
    report.print(*dry_run, out)
}

impl PruneOutcome {
    fn print(&self, dry_run: bool, out: &Out) -> Result<(), Error> {
        let Self { removed, kept, failures } = self;
        if failures.is_empty() || !out.json {
            let data = RunsPruned {
                dry_run,
                removed: removed.iter().map(|[id, ..]| id.as_str()).collect(),
                kept: kept.iter().map(|(run, reason)| SparedRow { run, reason: *reason }).collect(),
            };
            out.answer(data, || self.text(dry_run))?;
        }
        if failures.is_empty() {
            return Ok(());
        }
        let count = counted(removed.len(), "run");
        let failures = text::indented(&failures.join("\n"));
        let message =
            format!("{count} went, but not these. Put that right, and prune again:\n{failures}");
        Err(Error::dependency("removal-failed", message))
    }

    fn text(&self, dry_run: bool) -> String {
        let verb = if dry_run { "Would remove" } else { "Removed" };
        let mut lines = vec![format!("{verb} {}.", counted(self.removed.len(), "run"))];
        let rows = self
            .removed
            .iter()
            .map(|[id, target, ending, ..]| [id, target, ending].map(String::clone));
        lines.push(text::indented(&text::table(rows)));
        lines.extend(self.kept.iter().map(|(id, why)| match why {
            Spared::Live => format!("Kept {id}: it is still running."),
            Spared::Unapplied => format!("Kept {id}: its changes may not have been applied."),
        }));
        if self.kept.iter().any(|(_, why)| *why == Spared::Unapplied) {
            lines.push("To remove such runs too, add --include-unapplied.".into());
        }
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }
}
