//! `--count` and `--fields`, which the `list` commands share.

use clap::Args;
use serde::Serialize;

use crate::commands::page::{Page, Paging};
use crate::error::Error;
use crate::json::fields::PartialRow;
use crate::out::{self, Out};
use crate::text;

/// No listing has more fields. A table's unused columns take no room.
const MAX_FIELDS: usize = 16;

#[derive(Args)]
pub struct ListFlags {
    #[command(flatten)]
    pub paging: Paging,
    /// Print only these fields, named as in the JSON and joined by commas
    #[arg(long, value_name = "NAMES")]
    fields: Option<String>,
    /// Print only how many there are
    #[arg(long, conflicts_with_all = ["fields", "limit", "after"])]
    pub count: bool,
}

/// The fields that were asked for, in order. An empty list means the usual ones.
pub struct ChosenFields<'a>(Vec<&'a str>);

impl ListFlags {
    pub fn fields(&self, known: &[&str]) -> Result<ChosenFields<'_>, Error> {
        let mut names = Vec::new();
        for name in self.fields.iter().flat_map(|names| names.split(',')) {
            let cause = match name {
                "" => "field-empty",
                _ if !known.contains(&name) => "field-unknown",
                _ if names.contains(&name) => "field-repeated",
                _ => {
                    names.push(name);
                    continue;
                }
            };
            let message = format!("--fields takes some of these, once each: {}", known.join(","));
            return Err(Error::request(cause, message));
        }
        Ok(ChosenFields(names))
    }

    pub fn print_count(&self, count: usize, out: &Out) -> Result<(), Error> {
        if !out.json {
            return out::print(&count.to_string());
        }
        let mut page = self.paging.page::<()>(&[], None);
        page.matched = Some(count);
        page.print(out, page.rows, String::new)
    }
}

impl ChosenFields<'_> {
    pub fn names(&self, name: &str) -> bool {
        self.0.contains(&name)
    }

    /// Prints the page, whose rows in JSON are `rows`. `usual` is its text without `--fields`.
    pub fn print<T>(
        &self,
        page: &Page<T>,
        rows: &[impl Serialize],
        out: &Out,
        usual: impl FnOnce() -> String,
    ) -> Result<(), Error> {
        if self.0.is_empty() {
            return page.print(out, rows, usual);
        }
        let rows = rows.iter().map(|row| PartialRow::of(row, &self.0));
        let rows: Vec<PartialRow> = rows.collect::<Result<_, _>>().map_err(Error::io)?;
        let cells = |row: &PartialRow| -> [String; MAX_FIELDS] {
            let mut cells = row.cells();
            std::array::from_fn(|_| cells.next().unwrap_or_default())
        };
        page.print(out, &rows, || text::table(rows.iter().map(cells)))
    }
}
