//! What becomes of the copies of a block's branches when the block ends.

use lockgate_record::Event;
use lockgate_workspace::CUT_SHORT;

use super::executor::FlowExecutor;
use super::frame::Frame;
use crate::failure::Outcome;

/// The landing of one block's copies, in branch order. After a conflict none is tried.
pub(super) struct Landing<'a> {
    executor: &'a FlowExecutor<'a>,
    frame: &'a Frame<'a>,
    pub is_blocked: bool,
}

impl<'a> Landing<'a> {
    pub fn onto(frame: &'a Frame<'a>, executor: &'a FlowExecutor<'a>) -> Self {
        Self { executor, frame, is_blocked: false }
    }

    /// Lands `copy` if it can, and records that. Returns its conflict, if it is the one that has it.
    pub async fn land(&mut self, copy: &Frame<'_>) -> Outcome<Option<String>> {
        let nodes = self.executor.nodes;
        let refused = if self.is_blocked { None } else { nodes.land(copy, self.frame).await? };
        self.is_blocked |= refused.is_some();
        let changes = self.is_blocked.then(|| nodes.set_aside(copy)).transpose()?;
        let event =
            Event::CopyLanded { landed: !self.is_blocked, refused: refused.clone(), changes };
        nodes.record(copy.own_path(), event).map(|()| refused)
    }

    /// Keeps the work in `copy`, which will not land because the run is ending.
    pub fn abandon(&self, copy: &Frame<'_>) -> Outcome<()> {
        let changes = self.executor.nodes.set_aside(copy)?;
        if changes.is_empty() {
            return Ok(());
        }
        let refused = Some(CUT_SHORT.into());
        let event = Event::CopyLanded { landed: false, refused, changes: Some(changes) };
        self.executor.nodes.record(copy.own_path(), event)
    }
}
