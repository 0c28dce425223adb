//! The host's side of the small interfaces of `lockgate:agent`: `call-time`, `notes` and `progress`.

use std::time::Duration;

use crate::bindings::lockgate::agent::{call_time, notes, progress, types};
use crate::plugin::Substitute;
use crate::state::GuestState;

impl call_time::Host for GuestState {
    fn set_limit(&mut self, milliseconds: u64) {
        self.imports.time_limit.send_modify(|limit| {
            *limit = limit.map(|_| Duration::from_millis(milliseconds));
        });
    }
}

impl notes::Host for GuestState {
    fn remember(&mut self, note: String, substitutes: Vec<Substitute>) {
        if let Some(listener) = &self.imports.listener {
            listener.remember(note, substitutes);
        }
    }
}

impl progress::Host for GuestState {
    fn streamed(&mut self, text: String) {
        if let Some(listener) = &self.imports.listener {
            listener.streamed(&text);
        }
    }
}

impl types::Host for GuestState {}
