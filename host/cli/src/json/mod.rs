//! What `--json` prints. Users' programs read it, so a key keeps its name and its place.

pub mod assembly;
pub mod cost;
pub mod error;
pub mod fields;
pub mod flow;
pub mod home;
pub mod read;
pub mod result;
pub mod run;
pub mod show;

use std::io;

use serde::Serialize;

use crate::text::replace_controls;

const SCHEMA_VERSION: u32 = 1;

/// The answer of a command that succeeded.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope<'a, Data> {
    schema_version: u32,
    kind: String,
    pub data: Data,
    #[serde(flatten)]
    pub paging: Option<PageFacts<'a>>,
}

impl<Data> Envelope<'_, Data> {
    /// `operation` names the command, as in `run.list`.
    pub fn new(operation: &str, data: Data) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            kind: format!("bot.{operation}"),
            data,
            paging: None,
        }
    }
}

/// What a listing says of its page, beside the rows.
#[derive(Serialize)]
pub struct PageFacts<'a> {
    pub page: PageBounds<'a>,
    pub summary: PageCounts,
    pub warnings: Vec<RunWarning<'a>>,
}

#[derive(Serialize)]
pub struct PageBounds<'a> {
    pub limit: u8,
    pub next: Option<&'a str>,
    /// The format has this key, and Lockgate always leaves it null.
    pub through: (),
    pub complete: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageCounts {
    pub returned: usize,
    pub matched: Option<usize>,
    pub warning_count: usize,
    pub warnings_omitted: usize,
}

#[derive(Serialize)]
pub struct RunWarning<'a> {
    pub run: &'a str,
    pub message: &'a str,
}

/// The answer of `assembly new` and `plugin new`.
#[derive(Serialize)]
pub struct NewFolder<'a> {
    pub path: &'a str,
}

/// `document` as one line. JSON escapes the C0 controls, and this escapes the others too.
pub fn line(document: &impl Serialize) -> io::Result<String> {
    let text = serde_json::to_string(document)?;
    Ok(replace_controls(&text, |c| format!("\\u{:04x}", u32::from(c))) + "\n")
}
