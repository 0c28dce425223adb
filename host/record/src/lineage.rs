//! The way from a root run down to one of its child runs.

use crate::event::{Attempt, Entry, Event};

/// One step down from a run to a child of it.
#[derive(Clone, Debug)]
pub struct ChildLink {
    pub flow: String,
    /// The fan-out's item, or else the number of the subflow call.
    pub item: String,
    /// The child's run directory, relative to its parent's.
    pub folder: String,
}

/// A child run, as the `child_start` event of its parent announces it.
#[derive(Clone, Debug)]
pub struct ChildRun {
    pub caller: Attempt,
    pub call: u32,
    pub link: ChildLink,
}

impl ChildLink {
    /// The child's name, as people are shown it: `worker[a]`.
    pub fn name(&self) -> String {
        format!("{}[{}]", self.flow, self.item)
    }
}

impl ChildRun {
    pub fn started_by(entry: &Entry) -> Option<Self> {
        let Event::ChildStart { call, flow, item } = &entry.event else { return None };
        let caller = entry.at.clone()?;
        let folder = caller.child_folder(*call);
        let link = ChildLink { flow: flow.clone(), item: item.clone(), folder };
        Some(Self { caller, call: *call, link })
    }
}

/// A stage as people are shown it: `worker[a] 01-answer#2`.
pub fn stage_name(lineage: &[ChildLink], at: &Attempt) -> String {
    let within = lineage.iter().map(|child| child.name() + " ");
    within.chain([at.identity()]).collect()
}
