//! `host.json`: where a run's directories were on this machine. The record holds no such path.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};

/// The directories that a run was given. Each path has its links resolved.
#[derive(Serialize, Deserialize)]
pub struct HostPaths {
    pub assembly: String,
    pub workspace: Option<String>,
    pub slots: BTreeMap<String, String>,
    /// The folders of `--exec-read`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exec_read: Vec<String>,
}

impl HostPaths {
    pub const FILE: &str = "host.json";

    /// Reads the file. It returns `None` for a run that has left its machine without it.
    pub fn of(run: &Path) -> anyhow::Result<Option<Self>> {
        let file = match crate::open_in(run, Self::FILE) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            file => file.context("its host.json cannot be read")?,
        };
        serde_json::from_reader(std::io::BufReader::new(file)).context("its host.json is damaged")
    }

    /// The directories that the run was given, each after the flag that gave it.
    pub fn flags(self) -> impl Iterator<Item = (String, String)> {
        let workspace = self.workspace.map(|path| ("in".into(), path));
        let readable = self.exec_read.into_iter().map(|path| ("exec-read".into(), path));
        workspace
            .into_iter()
            .chain(self.slots)
            .chain(readable)
            .map(|(name, path)| (format!("--{name}"), path))
    }
}
