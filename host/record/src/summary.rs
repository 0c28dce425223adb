//! A run, folded from its events. A live run and a finished one go through the same fold.

use std::collections::{BTreeSet, HashMap};

use crate::{
    Attempt, Denial, Ending, Entry, Event, Kept, RunStart, StageOutput, SubflowCall, Time,
    ViewChange,
};

#[derive(Default)]
pub struct Summary {
    pub start: Option<RunStart>,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub ending: Option<Ending>,
    /// The stage that the run failed at.
    pub failed_at: Option<Attempt>,
    pub output: Option<Kept>,
    pub tokens: Tokens,
    /// In the order they started.
    pub stages: Vec<StageSummary>,
    /// What it left in its view of the workspace.
    pub changes: Vec<ViewChange>,
    pub denials: BTreeSet<Denial>,
    /// Each subflow call, with the attempt that made it.
    pub calls: Vec<(Attempt, SubflowCall)>,
    positions: HashMap<String, usize>,
}

pub struct StageSummary {
    /// The stage's latest attempt.
    pub at: Attempt,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    pub ending: Option<Ending>,
    pub output: Option<StageOutput>,
    pub tokens: Tokens,
    /// Each check that sent the agent back, and its reason.
    pub send_backs: Vec<(String, String)>,
}

#[derive(Clone, Copy, Default)]
pub struct Tokens {
    pub total: u64,
    /// Whether some turn reported no usage, so that the true total is higher.
    pub partial: bool,
}

impl Tokens {
    fn add(&mut self, more: Tokens) {
        self.total = self.total.saturating_add(more.total);
        self.partial |= more.partial;
    }
}

impl Summary {
    pub fn add(&mut self, entry: &Entry) {
        match &entry.event {
            Event::RunStart(start) => {
                self.start = Some(start.clone());
                self.started_at = Some(entry.ts);
            }
            Event::RunEnd { ending, output } => {
                self.ending = Some(ending.clone());
                self.ended_at = Some(entry.ts);
                self.failed_at = entry.at.clone();
                self.output = output.clone();
            }
            Event::Changes { changes } => self.changes = changes.clone(),
            Event::SubflowCall(call) => {
                self.calls.extend(entry.at.clone().map(|at| (at, call.clone())))
            }
            Event::Denied { denials, .. } => self.denials.extend(denials.iter().cloned()),
            _ => {}
        }
        self.tokens.add(tokens_of(&entry.event));
        if let Some(at) = &entry.at {
            self.add_to_stage(at, entry);
        }
    }

    /// Counts what a child of the stage `caller` spent and was denied.
    pub fn add_child(&mut self, caller: &Attempt, child: &Summary) {
        let tokens =
            Tokens { partial: child.tokens.partial || child.ending.is_none(), ..child.tokens };
        self.tokens.add(tokens);
        if let Some(&position) = self.positions.get(&caller.stage_folder()) {
            self.stages[position].tokens.add(tokens);
        }
        self.denials.extend(child.denials.iter().cloned());
    }

    pub fn stage(&self, at: &Attempt) -> Option<&StageSummary> {
        self.stages.get(*self.positions.get(&at.stage_folder())?)
    }

    fn add_to_stage(&mut self, at: &Attempt, entry: &Entry) {
        if let Event::StageStart(_) = entry.event {
            self.positions.insert(at.stage_folder(), self.stages.len());
            self.stages.push(StageSummary {
                at: at.clone(),
                started_at: entry.ts,
                ended_at: None,
                ending: None,
                output: None,
                tokens: Tokens::default(),
                send_backs: Vec::new(),
            });
        }
        let Some(&position) = self.positions.get(&at.stage_folder()) else { return };
        let stage = &mut self.stages[position];
        stage.at.retry = stage.at.retry.max(at.retry);
        stage.tokens.add(tokens_of(&entry.event));
        match &entry.event {
            Event::SentBack { check, reason } => {
                stage.send_backs.push((check.clone(), reason.clone()))
            }
            Event::StageEnd { ending, output } => {
                stage.ended_at = Some(entry.ts);
                stage.ending = Some(ending.clone());
                stage.output = output.clone();
            }
            _ => {}
        }
    }
}

fn tokens_of(event: &Event) -> Tokens {
    match event {
        Event::Turn(turn) => Tokens {
            total: turn.usage.map_or(0, |usage| usage.total),
            partial: turn.usage.is_none(),
        },
        _ => Tokens::default(),
    }
}
