//! The parts of the events that only a flow file's run has. An event's `stage` is its visit's path.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{NodeKind, VisitErrorKind};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VisitStart {
    /// The node's address through the calls: its path, less the numbers of iterations and items.
    pub node: String,
    pub kind: NodeKind,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VisitEnd {
    pub ok: bool,
    pub error: Option<VisitError>,
    /// The case that a choice took: its number from 1, or `default`.
    pub case: Option<String>,
    pub converged: Option<bool>,
    pub agent: Option<String>,
    /// Whether the node approved, if its output is a verdict.
    pub approved: Option<bool>,
    /// Whether the visit was cancelled before it began.
    pub skipped: Option<bool>,
}

impl VisitEnd {
    /// The case that a choice took, by the name that it has in the plan.
    pub fn case_name(&self) -> Option<String> {
        let case = self.case.as_ref()?;
        Some(if case == "default" { case.clone() } else { format!("case {case}") })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VisitError {
    pub kind: VisitErrorKind,
    pub message: String,
}
