//! What one stage of a replay takes from the record: its model's replies, its clocks and its seeds.

use std::collections::{HashMap, VecDeque};

use lockgate_record::{Cause, Ending, Event, RecordedStage};
use lockgate_sandbox::Entropy;
use lockgate_sandbox::plugin::Reply;
use parking_lot::Mutex;

use crate::agent::session;
use crate::failure::{Failure, Outcome};

#[derive(Default)]
pub(crate) struct ReplayLog {
    /// The run that did the work.
    pub run_id: Option<String>,
    replies: Mutex<VecDeque<(u32, Reply)>>,
    /// Each attempt that a flow retried because its model failed or took too long.
    setbacks: HashMap<u32, Failure>,
    /// By guest, so that a gate that is added or taken out shifts no other's.
    entropy: Mutex<HashMap<String, VecDeque<Entropy>>>,
    /// The stage's start, for a guest that the record does not have.
    clock_ms: u64,
    ending: Option<Ending>,
}

impl ReplayLog {
    pub fn of(stage: &RecordedStage) -> std::io::Result<Self> {
        let mut entropy: HashMap<String, VecDeque<Entropy>> = HashMap::new();
        let mut has_turns = false;
        for event in stage.events() {
            has_turns |= matches!(event, Event::Turn(_));
            if let Event::GuestCall { guest, clock_ms, seed: text } = event {
                let mut seed = [0; 32];
                hex::decode_to_slice(text, &mut seed).map_err(std::io::Error::other)?;
                entropy
                    .entry(guest.clone())
                    .or_default()
                    .push_back(Entropy { clock_ms: *clock_ms, seed });
            }
        }
        let setbacks = stage.entries.iter().filter_map(|entry| {
            let Event::SentBack { check, reason } = &entry.event else { return None };
            let failure = match check.as_str() {
                "provider" => Failure { is_the_models: true, ..Failure::fault(reason) },
                "timeout" => Failure::new(Cause::Timeout, reason),
                _ => return None,
            };
            Some((entry.at.as_ref()?.retry, failure))
        });
        let replies =
            if has_turns { session::replies(&stage.run_folder, &stage.at)? } else { Vec::new() };
        Ok(Self {
            run_id: Some(stage.origin.clone()),
            replies: Mutex::new(replies.into()),
            setbacks: setbacks.collect(),
            entropy: entropy.into(),
            clock_ms: stage.entries.first().map_or(0, |entry| entry.ts.0.as_millisecond() as u64),
            ending: stage.ending().cloned(),
        })
    }

    pub fn entropy(&self, guest: &str) -> Entropy {
        let recorded = self.entropy.lock().get_mut(guest).and_then(VecDeque::pop_front);
        recorded.unwrap_or(Entropy { clock_ms: self.clock_ms, seed: [0; 32] })
    }

    /// Where the model failed or took too long, that is what it does again.
    pub fn next_reply(&self, attempt: u32) -> Outcome<Reply> {
        let setback = self.setbacks.get(&attempt);
        let is_due = |(of, _): &mut (u32, Reply)| setback.is_none() || *of <= attempt;
        let reply = self.replies.lock().pop_front_if(is_due);
        reply.map(|(_, reply)| reply).ok_or_else(|| match (setback, &self.ending) {
            (Some(failure), _) => failure.clone(),
            (_, Some(Ending { exit, cause: cause @ (Cause::Fault | Cause::Timeout), reason })) => {
                let reason = reason.as_deref().unwrap_or_default();
                Failure {
                    is_the_models: reason.starts_with("provider: "),
                    ..Failure::new(*cause, reason).with_exit(*exit)
                }
            }
            _ => Failure::fault("The record has no further reply of the model's."),
        })
    }
}
