//! The results of a batch as one HTML page, with a column for each intelligence.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use lockgate_batch::ItemResult;
use lockgate_record::Run;
use maud::{Markup, html};

use super::excerpt::Text;
use super::framed;
use crate::describe::{self, grouped};

const MAX_RANKED_ROWS: usize = 20;
const MAX_LISTED_ITEMS: usize = 20_000;

type Figure = fn(&Column) -> String;

pub struct BatchReport {
    runs: PathBuf,
    columns: BTreeMap<String, Column>,
}

/// The items that ran on one intelligence.
#[derive(Default)]
struct Column {
    results: Vec<ItemResult>,
    /// How many items had each ending, failed at each stage, and were sent back by each check.
    endings: BTreeMap<String, usize>,
    failed_stages: BTreeMap<String, usize>,
    failed_checks: BTreeMap<String, usize>,
    lost_runs: usize,
}

impl BatchReport {
    /// `runs` is the folder of the home's runs.
    pub fn new(runs: PathBuf) -> Self {
        Self { runs, columns: BTreeMap::new() }
    }

    fn folder_of(&self, result: &ItemResult) -> Option<PathBuf> {
        let is_plain = |run: &&String| run.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        Some(self.runs.join(result.run.as_ref().filter(is_plain)?)).filter(|folder| folder.is_dir())
    }

    /// `file` tells the results of several files apart.
    pub fn add(&mut self, result: ItemResult, file: Option<&str>) {
        let summary = self.folder_of(&result).map(|folder| Run::read_alone(&folder).summary);
        let name = result.intelligence.as_deref().unwrap_or("the workflow's own models");
        let column = self
            .columns
            .entry(file.map_or(name.into(), |file| format!("{name} ({file})")))
            .or_default();
        *column.endings.entry(result.cause.to_string()).or_default() += 1;
        column.lost_runs += usize::from(summary.is_none() && result.run.is_some());
        if let Some(summary) = summary {
            let failed = summary.failed_at.iter().map(|at| at.stage.clone());
            failed.for_each(|stage| *column.failed_stages.entry(stage).or_default() += 1);
            let checks = summary.stages.iter().flat_map(|stage| {
                stage.failed_checks.iter().map(|check| format!("{}: {check}", stage.at.stage))
            });
            BTreeSet::from_iter(checks)
                .into_iter()
                .for_each(|it| *column.failed_checks.entry(it).or_default() += 1);
        }
        let reason = result.reason.as_deref().map(describe::quote);
        column.results.push(ItemResult { output: None, reason, ..result });
    }

    pub fn page(&self) -> Markup {
        let count: usize = self.columns.values().map(|column| column.results.len()).sum();
        let lost: usize = self.columns.values().map(|column| column.lost_runs).sum();
        let body = html! {
            h1 { "The results of " (grouped(count as u64)) " items" }
            @if lost > 0 { p.cut { "The home lacks the runs of " (grouped(lost as u64)) " of them, so their stages and checks are not counted." } }
            h2 { "Endings" } (self.ranked(|column| &column.endings))
            h2 { "Cost and time" } (self.figures())
            h2 { "The stages that items failed at" } (self.ranked(|column| &column.failed_stages))
            h2 { "The gates and checks that failed" }
            p.quiet { "Each figure counts the items in which that check failed at least once." }
            (self.ranked(|column| &column.failed_checks))
            h2 { "Items" } (self.items())
        };
        framed("A batch", body)
    }

    fn heading(&self) -> Markup {
        html! { tr { th {} @for name in self.columns.keys() { th { (Text(name)) } } } }
    }

    /// A table of the most frequent names among each column's `counts`.
    fn ranked(&self, counts: impl Fn(&Column) -> &BTreeMap<String, usize>) -> Markup {
        let mut totals = BTreeMap::<&String, usize>::new();
        self.columns
            .values()
            .flat_map(&counts)
            .for_each(|(name, count)| *totals.entry(name).or_default() += count);
        let mut names = Vec::from_iter(totals);
        names.sort_by_key(|(_, total)| Reverse(*total));
        let has_all_runs = self.columns.values().all(|column| column.lost_runs == 0);
        let none = if has_all_runs { "There are none." } else { "That is not known." };
        html! {
            @if names.is_empty() { p.quiet { (none) } } @else {
                table.list {
                    (self.heading())
                    @for (name, _) in names.iter().take(MAX_RANKED_ROWS) { tr {
                        td { (Text(name)) }
                        @for column in self.columns.values() {
                            @let count = counts(column).get(*name).copied().unwrap_or(0);
                            td { (grouped(count as u64)) small { (format!(" {:.1}%", 100.0 * count as f64 / column.results.len() as f64)) } }
                        }
                    } }
                }
            }
        }
    }

    fn figures(&self) -> Markup {
        let rows: [(&str, Figure); 6] = [
            ("Items", |it| grouped(it.results.len() as u64)),
            ("Tokens", |it| {
                grouped(it.results.iter().fold(0, |sum, it| it.tokens.saturating_add(sum)))
            }),
            ("Cost", |it| it.cost_of(1)),
            ("Cost for each item", |it| it.cost_of(it.results.len())),
            ("Median time", |it| it.time_at(50)),
            ("95th percentile of time", |it| it.time_at(95)),
        ];
        html! { table.list {
            (self.heading())
            @for (name, figure) in rows { tr { td { (name) } @for column in self.columns.values() { td { (figure(column)) } } } }
        } }
    }

    fn items(&self) -> Markup {
        let all = self
            .columns
            .iter()
            .flat_map(|(name, column)| column.results.iter().map(move |it| (name, it)));
        let mut all = Vec::from_iter(all);
        all.sort_by_cached_key(|(_, result)| {
            let id = result.id.to_string();
            (result.is_success(), id.parse::<u64>().ok(), id)
        });
        html! {
            table.list {
                tr { @for heading in ["Item", "Intelligence", "Ending", "Cost", "Time", "Run", "Reason"] { th { (heading) } } }
                @for (name, result) in all.iter().take(MAX_LISTED_ITEMS) { tr {
                    td { (Text(&result.id.to_string())) }
                    td { (Text(name)) }
                    td { span.badge.(if result.is_success() { "done" } else { "failed" }) { (result.cause) } }
                    td { (result.cost.map_or("unknown".into(), describe::dollars)) }
                    td { (describe::time((result.seconds * 1000.0) as i64)) }
                    td { a href=[self.folder_of(result).and_then(|it| url::Url::from_directory_path(it).ok())] { (Text(result.run.as_deref().unwrap_or_default())) } }
                    td { (Text(result.reason.as_deref().unwrap_or_default())) }
                } }
            }
            @if all.len() > MAX_LISTED_ITEMS { p.cut { "Left out: " (grouped((all.len() - MAX_LISTED_ITEMS) as u64)) " more." } }
        }
    }
}

impl Column {
    /// The whole cost over `parts`. A `+` marks one that leaves out the items with no known price.
    fn cost_of(&self, parts: usize) -> String {
        let known =
            self.results.iter().filter_map(|result| result.cost).reduce(|one, other| one + other);
        let more = if self.results.iter().any(|result| result.cost.is_none()) { "+" } else { "" };
        known.map_or("unknown".into(), |sum| describe::dollars(sum / parts as f64) + more)
    }

    fn time_at(&self, percentile: usize) -> String {
        let mut times =
            Vec::from_iter(self.results.iter().map(|result| (result.seconds * 1000.0) as i64));
        times.sort();
        times
            .get((times.len() * percentile).div_ceil(100).saturating_sub(1))
            .map(|ms| describe::time(*ms))
            .unwrap_or_default()
    }
}
