//! A conversation that the nodes under one `memory` share.

use lockgate_flowfile::{Schema, Turn};
use parking_lot::Mutex;

use crate::agent::Transcript;

pub(super) struct Conversation {
    /// The messages so far. One visit has them at a time.
    pub transcript: tokio::sync::Mutex<Transcript>,
    pub answer_tools: AnswerTools,
    /// The paths of the visits that have had it, in order.
    pub visits: Mutex<Vec<String>>,
}

/// The tools that an agent can answer with. They are fixed for a conversation, as models require,
/// so it has those of every turn that may continue it.
#[derive(Clone, Default)]
pub(super) struct AnswerTools {
    /// The type that `submit` takes. The flow's check has made sure that the turns agree on it.
    pub submit: Option<Schema>,
    pub verdict: bool,
}

impl Conversation {
    pub fn new(turns: &[&Turn]) -> Self {
        let (transcript, visits) = Default::default();
        Self { transcript, answer_tools: AnswerTools::of(turns), visits }
    }
}

impl AnswerTools {
    pub fn of(turns: &[&Turn]) -> Self {
        Self {
            submit: turns.iter().find_map(|turn| turn.output.clone()),
            verdict: turns.iter().any(|turn| turn.verdict.is_some()),
        }
    }
}
