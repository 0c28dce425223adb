//! A run and its children, folded from their events as they arrive or as they are read back.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use lockgate_assembly::MAX_SUBFLOW_CALLS;
use lockgate_record::{Attempt, Cause, ChildRun, Ending, Entry, Event, EventTime, Run, Summary};

use crate::describe;

#[derive(Default)]
pub struct Trace {
    /// Without what its children spent.
    pub summary: Summary,
    /// What its stages' names start with, such as `summarise[monday] `. Empty for the root run.
    pub label: String,
    /// Its directory, from the root run's.
    pub path: PathBuf,
    /// In the order they were first heard of.
    pub visits: Vec<Visit>,
    pub last_event: Option<EventTime>,
    positions: HashMap<String, usize>,
    /// By their folders.
    children: HashMap<String, Trace>,
}

/// One visit to a stage or a container, as far as `Summary` does not tell of it.
pub struct Visit {
    pub at: Attempt,
    /// What it was last seen to do.
    pub activity: String,
    /// Whether a loop or a fan-out has said that it is over.
    pub is_closed: bool,
    /// A failure that no stage's ending tells of.
    pub failure: Option<Ending>,
    pub calls: Vec<ChildRun>,
    /// A fan-out's call numbers and names, started or not.
    pub items: Vec<(u32, String)>,
    /// The item whose failure is the fan-out's.
    failed_item: Option<String>,
    /// Why it ran again, though the run that this one resumes had finished it.
    pub not_carried: Option<String>,
    /// What to say of a copy whose changes were left out of the view.
    pub not_landed: Option<String>,
    /// Only in a run that was read back. A carried stage's are from the run that did the work.
    pub entries: Vec<Entry>,
}

impl Trace {
    pub fn read(run: &Run) -> Self {
        let mut root = Self::default();
        root.fill(run, MAX_SUBFLOW_CALLS, &mut HashSet::new());
        root
    }

    fn fill(&mut self, run: &Run, generations: u64, seen: &mut HashSet<PathBuf>) {
        for entry in &run.entries {
            self.add(entry);
            let Some(at) = &entry.at else { continue };
            let is_carried =
                self.summary.stage(at).is_some_and(|stage| stage.carried_from.is_some());
            let entries = &mut self.visit_mut(at).entries;
            match entry.event {
                Event::StageCarried { .. } => {
                    *entries = run.carried_entries(at).unwrap_or_default()
                }
                _ if is_carried => {}
                _ => entries.push(entry.clone()),
            }
        }
        for call in run.summary.children.iter().filter(|_| generations > 0) {
            let folder = call.folder();
            if let Some(real) = run.folder_inside(&folder).filter(|real| seen.insert(real.clone()))
                && let Some(child) = self.children.get_mut(&folder)
            {
                child.fill(&Run::read_alone(&real), generations - 1, seen);
            }
        }
    }

    pub fn add(&mut self, entry: &Entry) {
        self.summary.add(entry);
        self.last_event = Some(entry.ts);
        let Some(at) = &entry.at else { return };
        self.visit_mut(at).add(&entry.event);
        if let (Event::ChildStart { .. }, Some(call)) = (&entry.event, self.summary.children.last())
        {
            let call = call.clone();
            let label = format!("{}{}[{}] ", self.label, call.flow, call.item);
            let child = Self { label, path: self.path.join(call.folder()), ..Self::default() };
            if self.children.insert(call.folder(), child).is_none() {
                self.visit_mut(at).calls.push(call);
            }
        }
    }

    pub fn visit(&self, at: &Attempt) -> Option<&Visit> {
        self.visits.get(*self.positions.get(&at.stage_folder())?)
    }

    pub fn child(&self, call: &ChildRun) -> Option<&Self> {
        self.children.get(&call.folder())
    }

    pub fn child_mut(&mut self, folder: &str) -> Option<&mut Self> {
        self.children.get_mut(folder)
    }

    /// Where the run's failure came from, followed into the child run if it was a fan-out's item.
    pub fn culprit(&self) -> Option<(&Self, &Visit)> {
        let visit = self.visit(self.summary.failed_at.as_ref()?)?;
        let call = visit.calls.iter().find(|call| visit.failed_item.as_ref() == Some(&call.item));
        call.and_then(|call| self.child(call)?.culprit()).or(Some((self, visit)))
    }

    fn visit_mut(&mut self, at: &Attempt) -> &mut Visit {
        let position = *self.positions.entry(at.stage_folder()).or_insert(self.visits.len());
        if position == self.visits.len() {
            self.visits.push(Visit {
                at: at.clone(),
                activity: String::new(),
                is_closed: false,
                failure: None,
                calls: Vec::new(),
                items: Vec::new(),
                failed_item: None,
                not_carried: None,
                not_landed: None,
                entries: Vec::new(),
            });
        }
        &mut self.visits[position]
    }
}

impl Visit {
    fn add(&mut self, event: &Event) {
        let failed = |ending: &Ending| (ending.cause != Cause::Success).then(|| ending.clone());
        match event {
            Event::VisitStart(start) if start.kind == "ask" => {
                self.activity = "waiting for an answer".into();
            }
            Event::GuestCall { guest, .. } => self.activity = guest.clone(),
            Event::ProviderStart { model, .. } => self.activity = format!("asking {model}"),
            Event::ProviderRetry { .. } => self.activity = "waiting to ask again".into(),
            Event::UnsafeExec { command, .. } => self.activity = command.join(" "),
            Event::ChildStart { .. } => self.activity = "calling subflows".into(),
            Event::NotCarried { reason } => self.not_carried = Some(reason.clone()),
            Event::CopyLanded { landed: false, refused, .. } => {
                self.not_landed = Some(describe::not_landed(refused.as_deref()));
            }
            Event::LoopDone { ended_by, reason, .. } => {
                self.is_closed = true;
                // At the limit, a reason is that of an agent who wanted to go on.
                self.failure =
                    reason.as_ref().filter(|_| ended_by == "limit").map(|reason| Ending {
                        exit: 1,
                        cause: Cause::Rejected,
                        reason: Some(format!("out of repeats: {reason}")),
                    });
            }
            Event::FanoutStart(start) => {
                let name = |item| format!("{}[{item}]", start.subflow);
                self.items = start.plan.iter().map(|one| (one.call, name(&one.item))).collect();
            }
            Event::FanoutDone { ending, selected, .. } => {
                (self.is_closed, self.failure) = (true, failed(ending));
                self.failed_item = selected.clone();
            }
            Event::RunEnd { ending, .. } => self.failure = self.failure.take().or(failed(ending)),
            _ => {}
        }
    }
}
