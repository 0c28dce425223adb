//! One row of `assembly check`. The format fixes its JSON, and the order of its keys.

use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::options::{LocalContext, Setting};

/// A flow or a node that a job can reach.
#[skip_serializing_none]
#[derive(Serialize)]
pub struct CheckRow {
    /// A node's id, or the path of a flow's own file.
    pub stage: String,
    /// The flow's folder. The assembly's agent has none.
    pub flow: Option<String>,
    #[serde(flatten)]
    pub kind: CheckRowKind,
    #[serde(flatten)]
    pub as_child: ChildDifferences,
}

/// What a row is of. It is shown as its `type`, such as `STAGE`.
///
/// `input` is one set of files that arrive together. `possible_inputs` and `possible_outputs` name
/// every file that can arrive or be written, and are absent if those are always the same.
#[skip_serializing_none]
#[derive(Serialize, strum::Display)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum CheckRowKind {
    Flow {
        max_subflow_calls: u64,
    },
    Descend {
        max_subflow_calls: u64,
        max_depth: u64,
    },
    /// The agent that runs when no flow is named.
    Assembly {
        input: Vec<String>,
        output: Option<String>,
        files: Vec<String>,
        scope: CallableFlows,
        options: RowOptions,
    },
    Stage {
        input: Vec<String>,
        output: Option<String>,
        files: Vec<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        skills: Vec<String>,
        workdir: Option<String>,
        options: RowOptions,
        possible_inputs: Option<Vec<String>>,
    },
    Loop {
        repeat: u64,
        options: RowOptions,
    },
    Parallel {
        width: u64,
        options: RowOptions,
    },
    Choose {
        options: RowOptions,
    },
    Fanout {
        items: String,
        subflow: String,
        width: u64,
        max_items: u64,
        input: Vec<String>,
        output: Option<String>,
        possible_outputs: Option<Vec<String>>,
    },
}

/// The names that the assembly's agent can call.
#[derive(Serialize)]
pub struct CallableFlows {
    pub flows: Vec<String>,
    pub subflows: Vec<String>,
}

/// A node's options. The first four are absent for a program, and if the home lacks the
/// intelligence.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct RowOptions {
    pub intelligence: Option<Setting<String>>,
    pub provider: Option<Setting<String>>,
    pub model: Option<Setting<String>>,
    pub reasoning: Option<Setting<String>>,
    pub timeout: Setting<u64>,
    pub retries: Setting<u64>,
    pub local_context: Setting<LocalContext>,
}

/// How a node of the selected flow differs when that flow runs again as a child.
#[skip_serializing_none]
#[derive(Default, Serialize)]
pub struct ChildDifferences {
    pub child_options: Option<RowOptions>,
    pub child_input: Option<Vec<String>>,
    pub child_possible_inputs: Option<Vec<String>>,
    pub child_outputs: Option<Vec<String>>,
}
