//! A run, folded from its events. A live run and a finished one go through the same fold.

use std::collections::{BTreeSet, HashMap};

use crate::{
    Attempt, Denial, Ending, Entry, Event, EventTime, Kept, RunStart, StageOutput, SubflowCall,
    UnlandedCopy, Usage, ViewChange, Visits,
};

#[derive(Default)]
pub struct Summary {
    pub start: Option<RunStart>,
    pub started_at: Option<EventTime>,
    pub ended_at: Option<EventTime>,
    pub ending: Option<Ending>,
    /// The stage that the run failed at.
    pub failed_at: Option<Attempt>,
    pub output: Option<Kept>,
    pub tokens: Tokens,
    /// The same tokens, by their kinds.
    pub usage: Usage,
    /// Only a flow file's run has any.
    pub visits: Visits,
    /// In the order they started.
    pub stages: Vec<StageSummary>,
    /// What it left in its view of the workspace.
    pub changes: Vec<ViewChange>,
    /// The copies that did not land and had changed something, in the order they ended.
    pub unlanded: Vec<UnlandedCopy>,
    pub denials: BTreeSet<Denial>,
    /// Each subflow call, with the attempt that made it.
    pub calls: Vec<(Attempt, SubflowCall)>,
    /// In the order they started, ended or not.
    pub children: Vec<ChildRun>,
    /// Whether a signal or a budget ended it.
    pub was_stopped: bool,
    positions: HashMap<String, usize>,
}

#[derive(Clone)]
pub struct ChildRun {
    pub caller: Attempt,
    pub call: u32,
    pub flow: String,
    /// A fan-out's item, or else the call's number.
    pub item: String,
}

impl ChildRun {
    /// Relative to its parent's.
    pub fn folder(&self) -> String {
        self.caller.child_folder(self.call)
    }
}

pub struct StageSummary {
    /// The stage's latest attempt.
    pub at: Attempt,
    pub started_at: EventTime,
    pub ended_at: Option<EventTime>,
    pub ending: Option<Ending>,
    pub output: Option<StageOutput>,
    pub tokens: Tokens,
    /// Each check that sent the agent back, and its reason.
    pub send_backs: Vec<(String, String)>,
    /// The run that did its work, if this one did not.
    pub carried_from: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Tokens {
    pub total: u64,
    /// Whether some turn reported no usage, so that the true total is higher.
    pub partial: bool,
}

impl Tokens {
    pub fn add(&mut self, more: Tokens) {
        self.total = self.total.saturating_add(more.total);
        self.partial |= more.partial;
    }
}

impl Summary {
    pub fn add(&mut self, entry: &Entry) {
        match &entry.event {
            Event::RunStart(start) => {
                self.start = Some(RunStart::clone(start));
                self.started_at = Some(entry.ts);
            }
            Event::RunEnd { ending, output, stopped } => {
                self.was_stopped = *stopped;
                self.ending = Some(ending.clone());
                self.ended_at = Some(entry.ts);
                self.failed_at = entry.at.clone();
                self.output = output.clone();
            }
            Event::Changes { changes } => self.changes = changes.clone(),
            Event::CopyLanded { landed: false, refused, changes }
                if changes.as_ref().is_none_or(|changes| !changes.is_empty()) =>
            {
                self.unlanded.extend(entry.at.as_ref().map(|at| UnlandedCopy {
                    path: at.stage.clone(),
                    refused: refused.clone(),
                    changes: changes.clone(),
                }));
            }
            Event::SubflowCall(call) => {
                self.calls.extend(entry.at.clone().map(|at| (at, call.clone())))
            }
            Event::ChildStart { call, flow, item } => {
                let (call, flow, item) = (*call, flow.clone(), item.clone());
                self.children.extend(entry.at.clone().map(|caller| ChildRun {
                    caller,
                    call,
                    flow,
                    item,
                }));
            }
            Event::Denied { denials, .. } => self.denials.extend(denials.iter().cloned()),
            _ => {}
        }
        self.tokens.add(tokens_of(&entry.event));
        self.usage.add(Usage::of(&entry.event));
        if let Some(at) = &entry.at {
            self.add_to_stage(at, entry);
            self.visits.add(&at.stage, entry);
        }
    }

    pub fn is_of_flow_file(&self) -> bool {
        self.start.as_ref().is_some_and(|start| start.flow_file)
    }

    /// Counts what a child of the stage `caller` spent and was denied.
    pub fn add_child(&mut self, caller: &Attempt, child: &Summary) {
        let tokens =
            Tokens { partial: child.tokens.partial || child.ending.is_none(), ..child.tokens };
        self.tokens.add(tokens);
        self.usage.add(child.usage);
        if let Some(&position) = self.positions.get(&caller.stage_folder()) {
            self.stages[position].tokens.add(tokens);
        }
        self.denials.extend(child.denials.iter().cloned());
    }

    pub fn stage(&self, at: &Attempt) -> Option<&StageSummary> {
        self.stages.get(*self.positions.get(&at.stage_folder())?)
    }

    fn add_to_stage(&mut self, at: &Attempt, entry: &Entry) {
        if let Event::StageStart(_) | Event::StageCarried { .. } = entry.event {
            self.positions.insert(at.stage_folder(), self.stages.len());
            self.stages.push(StageSummary {
                at: at.clone(),
                started_at: entry.ts,
                ended_at: None,
                ending: None,
                output: None,
                tokens: Tokens::default(),
                send_backs: Vec::new(),
                carried_from: None,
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
            Event::StageCarried { from, output, .. } => {
                stage.carried_from = Some(from.clone());
                stage.ended_at = Some(entry.ts);
                stage.ending = Some(Ending::SUCCESS);
                stage.output =
                    output.clone().map(|output| StageOutput { output, sealed: true, judged: true });
            }
            Event::StageEnd { ending, output, .. } => {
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
