//! What the record says that a stage was given, did and made.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::Kept;

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageStart {
    /// Counts the starts and ends of stages through a run, its children and the runs that it resumes.
    pub order: u64,
    pub received: Vec<Received>,
    /// For a flow's agent or ask: the SHA-256 of each value that it was shown, by its address.
    pub values: Option<BTreeMap<String, String>>,
    pub options: Vec<OptionValue>,
    /// Each slot's guest path, by its name in lower case.
    pub slots: serde_json::Map<String, Value>,
    pub skills: Vec<SkillSource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    /// The file's name in `$INPUT`.
    pub name: String,
    #[serde(flatten)]
    pub file: Kept,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OptionValue {
    pub name: String,
    pub value: Value,
    pub rung: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkillSource {
    pub name: String,
    pub source: String,
}

/// A decision that a control tool made.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolDecision {
    pub tool: String,
    pub decision: String,
    pub item: Option<u32>,
    pub evidence: Option<String>,
    pub reason: Option<String>,
}

/// A hook or a program that ran. `exit` is null when it broke or ran out of time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    pub exit: Option<u8>,
    pub capture: String,
    pub sha256: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageOutput {
    pub output: Kept,
    /// Whether the output passed everything and may be built on.
    pub sealed: bool,
    /// Whether the checks came to a verdict on these bytes.
    pub judged: bool,
}
