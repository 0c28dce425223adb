//! What becomes of the copies of a block's branches when the block ends.

use lockgate_record::Event;
use lockgate_workspace::CUT_SHORT;

use super::executor::Walker;
use super::frame::Site;
use crate::failure::Outcome;

/// The landing of one block's copies, in branch order. After a conflict none is tried.
pub(super) struct Landing<'a> {
    walker: &'a Walker<'a>,
    site: &'a Site<'a>,
    pub is_blocked: bool,
}

impl<'a> Landing<'a> {
    pub fn onto(site: &'a Site<'a>, walker: &'a Walker<'a>) -> Self {
        Self { walker, site, is_blocked: false }
    }

    /// Lands `copy` if it can, and records that. Returns its conflict, if it is the one that has it.
    pub async fn land(&mut self, copy: &Site<'_>) -> Outcome<Option<String>> {
        let world = self.walker.world;
        let refused = if self.is_blocked { None } else { world.land(copy, self.site).await? };
        self.is_blocked |= refused.is_some();
        let changes = self.is_blocked.then(|| world.set_aside(copy)).transpose()?;
        let event =
            Event::CopyLanded { landed: !self.is_blocked, refused: refused.clone(), changes };
        world.record(copy.own_path(), event).map(|()| refused)
    }

    /// Keeps the work in `copy`, which will not land because the run is ending.
    pub fn abandon(&self, copy: &Site<'_>) -> Outcome<()> {
        let changes = self.walker.world.set_aside(copy)?;
        if changes.is_empty() {
            return Ok(());
        }
        let refused = Some(CUT_SHORT.into());
        let event = Event::CopyLanded { landed: false, refused, changes: Some(changes) };
        self.walker.world.record(copy.own_path(), event)
    }
}
