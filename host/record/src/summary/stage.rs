//! One stage, folded from its events.

use std::ops::Range;

use crate::event::{Attempt, Ending, Entry, Event, EventTime, StageOutput, TokenCounts};

/// This stands for the end of a stage that has none, so that the stage sorts last.
pub(crate) const UNENDED: u64 = u64::MAX;

pub struct StageSummary {
    /// The stage's latest attempt.
    pub at: Attempt,
    pub started_at: EventTime,
    pub ended_at: Option<EventTime>,
    pub ending: Option<Ending>,
    pub output: Option<StageOutput>,
    pub tokens: TokenCounts,
    /// How often the agent's conversation was compacted.
    pub compactions: usize,
    /// Each check that sent the agent back, and its reason.
    pub send_backs: Vec<(String, String)>,
    /// The name of each check that has failed, once for each time.
    pub failed_checks: Vec<String>,
    /// The run that did the stage's work, if this one did not.
    pub carried_from: Option<String>,
    /// When the stage started and ended, in the count of `stage_start`.
    pub(crate) order: [u64; 2],
    /// The lines of the record from the stage's start to its end, counted from 0.
    pub(crate) lines: Range<usize>,
}

impl StageSummary {
    /// The stage that `entry` starts or carries, if it does either.
    pub(super) fn opened_by(at: &Attempt, entry: &Entry, line: usize) -> Option<Self> {
        let order = match &entry.event {
            Event::StageStart(start) => [start.order, UNENDED],
            Event::StageCarried { order, .. } => *order,
            _ => return None,
        };
        Some(Self {
            at: at.clone(),
            started_at: entry.ts,
            ended_at: None,
            ending: None,
            output: None,
            tokens: TokenCounts::default(),
            compactions: 0,
            send_backs: Vec::new(),
            failed_checks: Vec::new(),
            carried_from: None,
            order,
            lines: line..line,
        })
    }

    pub(super) fn add(&mut self, at: &Attempt, entry: &Entry, line: usize) {
        // A container or the run can record more under a stage's name after the stage has ended.
        if self.ending.is_none() {
            self.lines.end = line + 1;
        }
        self.at.retry = self.at.retry.max(at.retry);
        match &entry.event {
            Event::Turn(turn) => self.tokens.add(turn.tokens()),
            Event::Compaction(_) => self.compactions += 1,
            Event::Check { check, file, exit, .. } if *exit != Some(0) => {
                let name = file.as_deref().and_then(|file| file.rsplit('/').next());
                self.failed_checks.push(name.map_or_else(|| check.to_string(), Into::into));
            }
            Event::SentBack { check, reason } => {
                self.send_backs.push((check.clone(), reason.clone()))
            }
            Event::StageCarried { from, output, .. } => {
                self.carried_from = Some(from.clone());
                self.ended_at = Some(entry.ts);
                self.ending = Some(Ending::SUCCESS);
                self.output =
                    output.clone().map(|output| StageOutput { output, sealed: true, judged: true });
            }
            Event::StageEnd { ending, output, order } => {
                if self.ending.is_none() {
                    self.order[1] = *order;
                }
                self.ended_at = Some(entry.ts);
                self.ending = Some(ending.clone());
                self.output = output.clone();
            }
            _ => {}
        }
    }
}
