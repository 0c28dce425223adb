//! `--fields`, which chooses members of a row by their names in the JSON.

use std::io;

use serde::Serialize;
use serde_json::{Map, Value};

/// Some members of a row, in the order that they were asked for.
#[derive(Serialize)]
pub struct PartialRow(Map<String, Value>);

impl PartialRow {
    pub fn of(row: &impl Serialize, names: &[&str]) -> io::Result<Self> {
        let row = serde_json::to_value(row)?;
        Ok(Self(names.iter().map(|&name| (name.into(), row[name].clone())).collect()))
    }

    /// Each member as the cell of a table.
    pub fn cells(&self) -> impl Iterator<Item = String> {
        self.0.values().map(|value| match value {
            Value::Null => "-".into(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        })
    }
}
