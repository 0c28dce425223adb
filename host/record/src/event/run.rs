//! What the record says of how a run was started.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Grant, Kept, Version, ViewChange};

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStart {
    pub runtime: String,
    /// The edition of the rules that its workflow was read under. Without one it is the first.
    pub edition: Option<u32>,
    pub run: String,
    /// The assembly's name in the home, or else its folder's name.
    pub assembly: String,
    pub assembly_hash: String,
    pub flow: Option<String>,
    pub correlation: Option<String>,
    pub installation_id: String,
    pub request: RequestFile,
    /// Where the replies came from: `scripted` under `--script`, and otherwise absent.
    pub model_source: Option<String>,
    /// The SHA-256 of each plugin of the operator's that the run can use, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, String>,
    /// The names of the programs of `--allow-exec`, the home's included.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow_exec: Vec<String>,
    /// The command lines of `--unsafe-exec`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsafe_exec: Vec<String>,
    /// Whether it ran a flow file. `assembly` is then the flow's name, and the hash is of its sources.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flow_file: bool,
    /// The run that this one resumes.
    pub continued_from: Option<String>,
    /// What the operator gave the run. A child run has none.
    pub given: Option<Given>,
}

impl RunStart {
    pub fn on_top_of(&self) -> Option<&OnTopOf> {
        self.given.as_ref()?.on_top_of.as_ref()
    }

    /// The assembly and the flow that ran, as they are typed: `assembly/flow`.
    pub fn target(&self) -> String {
        match &self.flow {
            Some(flow) => format!("{}/{flow}", self.assembly),
            None => self.assembly.clone(),
        }
    }
}

/// What the operator gave a run, other than paths.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Given {
    /// The options of the command line and the task file, by name.
    pub options: BTreeMap<String, String>,
    /// The options of the home's `config.yaml`.
    pub home_options: BTreeMap<String, String>,
    pub only_intelligence: Option<String>,
    /// The commit that a flow's `diff` starts from, if `--base` named one.
    pub base: Option<String>,
    pub on_top_of: Option<OnTopOf>,
    /// The grants of the command line.
    pub grants: Vec<Grant>,
    /// Whether the run had `--in`.
    pub workspace: bool,
    /// The assembly's path from the top of that directory, if it was inside.
    pub assembly_in_workspace: Option<String>,
}

/// The earlier run whose changes a run's view started with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OnTopOf {
    pub run: String,
    /// Those of its changes that the directory did not have.
    pub changes: Vec<ViewChange>,
}

impl OnTopOf {
    /// The path and the hash of each file that the view started with, which is kept as `files/<sha256>`.
    pub fn contents(&self) -> impl Iterator<Item = (&str, &str)> {
        self.changes.iter().filter_map(|change| match &change.after {
            Some(Version::File { sha256, .. }) => Some((change.path.as_str(), sha256.as_str())),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestFile {
    #[serde(flatten)]
    pub file: Kept,
    pub via: String,
}
