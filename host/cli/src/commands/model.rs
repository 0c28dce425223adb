//! `model list`.

use clap::Subcommand;
use lockgate_home::Rate;
use lockgate_runtime::{ListedModel, Runtime};

use crate::error::Error;
use crate::out::{self, Out};
use crate::{describe, text};

#[derive(Subcommand)]
pub enum ModelCommand {
    /// List models' context windows, and their prices in dollars for a million tokens
    List {
        /// List all that is known of this provider's models [default: the models that the home names]
        provider: Option<String>,
    },
}

pub fn list(provider: Option<&str>, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let rows = runtime.models(provider)?;
    if rows.is_empty() && !out.json {
        out::note(match provider {
            None => "The home names no model. To see a provider's: lockgate model list anthropic",
            Some(_) => "None of its models is known. Describe one under `models` in lockgate.yaml.",
        });
        return Ok(());
    }
    let heading = ["MODEL", "WINDOW", "INPUT", "OUTPUT", "CACHE-READ", "CACHE-WRITE", "PRICE FROM"];
    let lines = [heading.map(String::from)].into_iter().chain(rows.iter().map(cells));
    out.answer(&rows, || text::table(lines))
}

fn cells(row: &ListedModel) -> [String; 7] {
    let dollars = |rate: Option<Rate>| rate.map_or("unknown".into(), |rate| format!("${}", rate.0));
    [
        format!("{}/{}", row.provider, row.model),
        row.context_window.map_or("unknown".into(), describe::grouped),
        dollars(row.price.map(|price| price.input)),
        dollars(row.price.map(|price| price.output)),
        dollars(row.price.and_then(|price| price.cache_read)),
        dollars(row.price.and_then(|price| price.cache_write)),
        row.price_source.unwrap_or("-").into(),
    ]
}
