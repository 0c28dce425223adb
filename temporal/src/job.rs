//! What `submit` and the workers pass between them, and where the store has each part.

use lockgate_batch::Item;
use serde::{Deserialize, Serialize};

/// The ids of one start of a batch.
#[derive(Clone, Serialize, Deserialize)]
pub struct StartId {
    pub batch: String,
    pub start: String,
}

impl StartId {
    /// The key of its [`Target`].
    pub fn target(&self) -> String {
        format!("{}/starts/{}/target.json", self.batch, self.start)
    }

    /// The key of the archive of its workflow.
    pub fn workflow(&self) -> String {
        format!("{}/starts/{}/workflow.tar", self.batch, self.start)
    }

    /// The key of one [`Task`].
    pub fn task(&self, index: u32) -> String {
        format!("{}/starts/{}/tasks/{index}.json", self.batch, self.start)
    }
}

/// The folder that has each finished item's result, by the item's key.
pub fn results_of(batch: &str) -> String {
    format!("{batch}/results")
}

/// The folder that has, by its key, what each item has cost that was stopped before its end.
pub fn costs_of(batch: &str) -> String {
    format!("{batch}/costs")
}

/// The folder that has a folder of archives for each run of an item.
pub fn runs_of(batch: &str, key: &str) -> String {
    format!("{batch}/runs/{key}")
}

/// Which workflow of the archive runs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Assembly { name: String, flow: Option<String> },
    Flow { name: String },
}

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub item: Item,
    /// It stays the same from one start to the next, until the item is done afresh.
    pub key: String,
    /// What the item's earlier runs cost, as far as this start has counted that already.
    pub counted_dollars: f64,
}

/// Splits an item's `in`, which is `URL#COMMIT` with the commit's whole id.
pub fn repository_of(place: &str) -> Result<(&str, &str), &'static str> {
    let is_id = |commit: &str| {
        [40, 64].contains(&commit.len()) && commit.chars().all(|c| c.is_ascii_hexdigit())
    };
    let parts = place.rsplit_once('#').filter(|(url, commit)| !url.is_empty() && is_id(commit));
    parts.ok_or("On Temporal, an item's `in` is a git URL, then `#` and the whole id of a commit.")
}

/// Why items are left.
#[derive(Serialize, Deserialize)]
pub enum Stopped {
    Spent,
    /// A worker's provider has turned down its key, or has no quota left.
    Provider,
    /// The machinery failed at each attempt of an item.
    Broken,
    Cancelled,
}

/// A job chooses among the intelligences that a worker's operator has defined, and names no model itself.
pub fn fault_of_intelligence(item: &Item) -> Option<&'static str> {
    let sentence = "Its intelligence must be one that the workers define, not PROVIDER/MODEL.";
    item.intelligence.as_ref()?.contains('/').then_some(sentence)
}
