//! The host's side of the `gaps` interface: a guest says that it cannot give a true answer.

use crate::bindings::lockgate::plugin::gaps::{self, Gap};
use crate::call::Halt;
use crate::state::GuestState;

impl gaps::Host for GuestState {
    fn stop(&mut self, gap: Gap, why: String) -> wasmtime::Result<()> {
        // As printed text, the guest's words are capped, recorded and shown like all its others.
        self.stderr.add(format!("{}\n", why.trim_end()).as_bytes())?;
        Err(match gap {
            Gap::Unsupported => Halt::Unsupported.into(),
            Gap::Limit => Halt::OwnLimit.into(),
        })
    }
}
