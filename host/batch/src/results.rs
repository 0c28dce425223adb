//! The file of results, which has one line of JSON for each finished item.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use lockgate_record::Cause;
use lockgate_source::{Code, Diagnostic};
use serde::{Deserialize, Serialize};

use crate::items::{Item, ItemId};

/// Every line starts so, since `id` is the first key.
const LINE_START: &[u8] = b"{\"id\":";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ItemResult {
    pub id: ItemId,
    /// The id of its last run. It has none if it was refused.
    pub run: Option<String>,
    pub cause: Cause,
    /// Its output, if it succeeded and that is a short text.
    pub output: Option<String>,
    pub reason: Option<String>,
    /// The tokens of all its runs, those that were cut included.
    pub tokens: u64,
    /// Their cost in US dollars, if any of it is known.
    pub cost: Option<f64>,
    pub seconds: f64,
    /// The intelligence that every agent was put on, if there was one.
    pub intelligence: Option<String>,
    /// A hash of the item, and of the workflow's name.
    pub fingerprint: String,
}

impl ItemResult {
    /// The result of an item for which no run could start. It has no fingerprint yet.
    pub fn of_refusal(item: &Item, reason: String) -> Self {
        Self {
            id: item.id.clone(),
            run: None,
            cause: Cause::Fault,
            output: None,
            reason: Some(reason),
            tokens: 0,
            cost: Some(0.0),
            seconds: 0.0,
            intelligence: item.intelligence.clone(),
            fingerprint: String::new(),
        }
    }

    pub fn is_success(&self) -> bool {
        self.cause == Cause::Success
    }
}

/// Gives `visit` each result of the file at `path`, with its line as it is written. Returns the size of
/// those lines, which leaves out a last one that was cut off as it was written.
pub fn read_results(
    path: &Path,
    mut visit: impl FnMut(ItemResult, &[u8]) -> io::Result<()>,
) -> Result<u64, Diagnostic> {
    let shown = path.to_string_lossy();
    let unreadable = |error| Diagnostic::unreadable(&shown, error);
    let mut file = BufReader::new(std::fs::File::open(path).map_err(unreadable)?);
    let mut whole_bytes = 0;
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if file.read_until(b'\n', &mut line).map_err(unreadable)? == 0 {
            break;
        }
        let is_ours = line.iter().zip(LINE_START).all(|(byte, usual)| byte == usual);
        match serde_json::from_slice(&line) {
            Ok(result) => visit(result, &line).map_err(unreadable)?,
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(error) if error.is_eof() && is_ours && !line.ends_with(b"\n") => break,
            Err(_) => {
                let sentence =
                    "That is no result of a batch. Name another file, or take the line out.";
                return Err(
                    Diagnostic::new(Code::RequestInvalid, &*shown, sentence).at_line(Some(number))
                );
            }
        }
        whole_bytes += line.len() as u64;
    }
    Ok(whole_bytes)
}
