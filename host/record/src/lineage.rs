//! The way from a root run down to one of its child runs.

use crate::Attempt;

/// One step down from a run to a child of it.
#[derive(Clone, Debug)]
pub struct ChildLink {
    pub flow: String,
    /// The fan-out's item, or else the number of the subflow call.
    pub item: String,
    /// Its run directory, relative to its parent's.
    pub folder: String,
}

/// A stage as people are shown it: `worker[a] 01-answer#2`.
pub fn stage_name(lineage: &[ChildLink], at: &Attempt) -> String {
    let within = lineage.iter().map(|child| format!("{}[{}] ", child.flow, child.item));
    within.chain([at.identity()]).collect()
}
