//! Noticing an agent that makes the same failing call again and again.

use std::collections::HashMap;

use lockgate_sandbox::plugin::{Block, ToolCall};
use sha2::{Digest, Sha256};

use crate::tools::ToolOutcome;

/// From this many failures on, the agent is told.
const WARNING_FAILURES: u32 = 3;
pub(super) const MAX_FAILURES: u32 = 8;

/// How often each call has failed in the same way, since a tool that writes last succeeded.
#[derive(Default)]
pub(super) struct Repeats(HashMap<[u8; 32], Failures>);

#[derive(Default)]
struct Failures {
    count: u32,
    /// The last reply that had the call. A reply counts once, as the agent is told nothing during it.
    last_reply: Option<usize>,
}

impl Repeats {
    /// Counts `outcome`, and adds a warning to it if one is due. Returns whether the agent must stop.
    pub fn note(&mut self, reply: usize, call: &ToolCall, outcome: &mut ToolOutcome) -> bool {
        if outcome.may_have_written {
            self.0.clear();
        }
        if !outcome.has_failed {
            return false;
        }
        let texts =
            outcome.content.iter().filter_map(Block::text).chain([&*call.name, &call.arguments]);
        let hash = texts.fold(Sha256::new(), Sha256::chain_update).finalize();
        let failures = self.0.entry(hash.into()).or_default();
        failures.count += u32::from(failures.last_reply.replace(reply) != Some(reply));
        let failures = failures.count;
        if failures >= WARNING_FAILURES {
            outcome.add_remark(&format!(
                "[This same call has now failed {failures} times, and will fail again. Do something \
                 else. At {MAX_FAILURES} times you will be stopped.]"
            ));
        }
        failures >= MAX_FAILURES
    }
}
