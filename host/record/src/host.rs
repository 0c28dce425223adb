//! `host.json`: where a run's directories were on this machine. The record holds no such path.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};

/// Each path has its links resolved.
#[derive(Serialize, Deserialize)]
pub struct HostPaths {
    pub assembly: String,
    pub workspace: Option<String>,
    pub slots: BTreeMap<String, String>,
}

impl HostPaths {
    pub const FILE: &str = "host.json";

    pub fn of(run: &Path) -> anyhow::Result<Self> {
        let bytes = std::fs::read(run.join(Self::FILE)).context("it has no host.json")?;
        serde_json::from_slice(&bytes).context("its host.json is damaged")
    }
}
