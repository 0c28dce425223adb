//! Writing to the record, and telling whoever is watching.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::Request;
use lockgate_record::{
    Attempt, ChildLink, Entry, Event, Kept, Plan, RequestFile, RunStart, RunWriter, Summary,
};
use lockgate_sandbox::fs::{DiskQuota, File};
use lockgate_sandbox::{Call, Ends, Entropy, Halt, Limit};
use parking_lot::Mutex;

use crate::budget::Budget;
use crate::exec::Artifact;
use crate::failure::{Failure, Outcome, ending_of};
use crate::history::ReplayLog;
use crate::stop::{StopHandle, StopReason};
use crate::user_prompt::{UserAnswer, UserPrompt};

/// Follows a run as it goes. Calls come from any thread, and must be quick.
pub trait Observer: Send + Sync {
    /// A guest is not in the cache. Compiling it can take some seconds.
    fn compiling(&self, _guest: &str) {}

    /// Nothing stands in the run's way, and it is about to start.
    fn starting(&self, _reach: &RunPreview) {}

    /// `entry` was just recorded, and `summary` includes it. Both are those of the child run that
    /// `lineage` leads to, or of the root run if that is empty.
    fn recorded(&self, _lineage: &[ChildLink], _entry: &Entry, _summary: &Summary) {}

    /// Whether somebody is there to answer a card.
    fn can_ask(&self) -> bool {
        false
    }

    /// Shows `card`, and blocks until it is answered. If `is_over` comes to hold first, or there is no
    /// one to ask, it takes the card down and returns `None`. Cards come one at a time.
    fn ask(&self, _card: &UserPrompt, _is_over: &dyn Fn() -> bool) -> Option<UserAnswer> {
        None
    }

    /// A piece of a model's reply has arrived.
    fn streamed(&self, _at: &Attempt, _text: &str) {}
}

/// What a run is to do, and what it can get at.
pub struct RunPreview {
    pub plan: Plan,
    pub has_workspace: bool,
    /// Whether it has questions, and nobody is there for them.
    pub asks_nobody: bool,
    /// The base URL of each provider that can be sent the files that agents read, by name.
    pub providers: BTreeMap<String, String>,
    /// The native command lines that its gates and hooks may run.
    pub unsafe_exec: Vec<String>,
}

pub(crate) struct RunLog {
    pub lineage: Vec<ChildLink>,
    pub writer: RunWriter,
    pub observer: Arc<dyn Observer>,
    pub stop: StopHandle,
    pub budget: Arc<Budget>,
    pub space: Arc<DiskQuota>,
    pub summary: Mutex<Summary>,
}

impl RunLog {
    pub fn new(
        writer: RunWriter,
        observer: Arc<dyn Observer>,
        stop: StopHandle,
        budget: Arc<Budget>,
        space: Arc<DiskQuota>,
    ) -> Self {
        Self {
            lineage: Vec::new(),
            writer,
            observer,
            stop,
            budget,
            space,
            summary: Mutex::default(),
        }
    }

    /// The log of a new child run.
    fn child(&self, child: ChildLink) -> io::Result<Self> {
        let (observer, stop) = (self.observer.clone(), self.stop.clone());
        let log = Self::new(
            self.writer.child(&child.folder)?,
            observer,
            stop,
            self.budget.clone(),
            self.space.clone(),
        );
        Ok(Self { lineage: self.lineage.iter().cloned().chain([child]).collect(), ..log })
    }

    /// Records the run's start, with its request, and returns that as the first stage's input.
    pub fn open(
        &self,
        start: impl FnOnce(RequestFile) -> RunStart,
        request: Request,
    ) -> io::Result<Artifact> {
        let kept = self
            .writer
            .keep(&format!("request.{}", request.extension), request.bytes.as_slice())?;
        let recorded = RequestFile { file: kept.clone(), via: request.via.into() };
        self.record(None, Event::RunStart(start(recorded).into()))?;
        Ok(Artifact { name: "request".into(), kept, file: File::from_bytes(request.bytes.into()) })
    }

    /// Records the run's end.
    pub fn close(&self, outcome: &Outcome<Artifact>) -> io::Result<()> {
        let failure = outcome.as_ref().err();
        if let Some(&StopReason::Signal(signal)) = self.stop.reason()
            && failure.is_some_and(|failure| failure.is_stop)
        {
            self.record(None, Event::Signal { signal: signal as u8, name: signal.name().into() })?;
        }
        let output = outcome.as_ref().ok().map(|output| output.kept.clone());
        let at = failure.and_then(|failure| failure.at.as_ref());
        let stopped = failure.is_some_and(|failure| failure.is_stop);
        let event = Event::RunEnd { ending: ending_of(outcome), output, stopped };
        match self.lineage.is_empty() {
            true => self.publish(|| self.writer.seal_with(at, event)),
            false => self.record(at, event),
        }
    }

    pub fn record(&self, at: Option<&Attempt>, event: Event) -> io::Result<()> {
        self.publish(|| self.writer.append(at, event))
    }

    fn publish(&self, write: impl FnOnce() -> io::Result<Entry>) -> io::Result<()> {
        let mut summary = self.summary.lock();
        let entry = write()?;
        summary.add(&entry);
        self.observer.recorded(&self.lineage, &entry, &summary);
        Ok(())
    }

    /// Called before anything new starts.
    pub fn check_not_stopped(&self) -> Outcome<()> {
        // The record's own writes are counted but never refused, so this is where they can end it.
        self.within_budget(self.space.reserve(0))?;
        self.stop.reason().map_or(Ok(()), |_| Err(Failure::stopped(&self.stop)))
    }

    /// Stops the whole run if `spent` passed a limit.
    pub fn within_budget<T>(&self, spent: Result<T, Limit>) -> Outcome<T> {
        spent.map_err(|limit| {
            self.stop.because(StopReason::Budget(limit));
            Failure::stopped(&self.stop)
        })
    }

    /// Copies a guest's file into the run, if the budget has room for it.
    pub fn keep(&self, path: &str, file: &File) -> Outcome<Kept> {
        let _room = self.within_budget(self.space.reserve(file.size()))?;
        Ok(self.writer.keep(path, file.reader())?)
    }

    /// Fails if what halted a guest ends the whole run.
    pub fn propagate_fatal(&self, halt: &Halt) -> Outcome<()> {
        match halt {
            Halt::Cancelled => Err(Failure::stopped(&self.stop)),
            Halt::Limit(limit) if limit.ends == Ends::Run => self.within_budget(Err(limit.clone())),
            _ => Ok(()),
        }
    }
}

/// The record, as one attempt of one stage writes to it.
#[derive(Clone)]
pub(crate) struct StageLog {
    pub run: Arc<RunLog>,
    pub at: Attempt,
    /// In a replay.
    pub replay: Option<Arc<ReplayLog>>,
}

impl StageLog {
    pub fn record(&self, event: Event) -> io::Result<()> {
        self.run.record(Some(&self.at), event)
    }

    /// Keeps `bytes` in this attempt's folder, and returns their path in the run.
    pub fn capture(&self, name: &str, bytes: &[u8]) -> io::Result<String> {
        let path = format!("{}/{name}.txt", self.at.folder());
        self.run.writer.write(&path, bytes)?;
        Ok(path)
    }

    /// A call with nothing in it yet but a clock and a seed, which are recorded.
    pub fn new_call(&self, guest: &str, timeout: Duration) -> Outcome<Call> {
        self.run.check_not_stopped()?;
        let entropy =
            self.replay.as_ref().map_or_else(Entropy::fresh, |replay| replay.entropy(guest));
        let (clock_ms, seed) = (entropy.clock_ms, hex::encode(entropy.seed));
        self.record(Event::GuestCall { guest: guest.into(), clock_ms, seed })?;
        let call = Call::bare(entropy, timeout, self.run.stop.token.clone());
        Ok(Call { memory: self.run.budget.memory.clone(), ..call })
    }

    /// Makes the child run of this attempt's call number `call`.
    pub fn begin_child(&self, call: u32, child: ChildLink) -> io::Result<RunLog> {
        let ChildLink { flow, item, .. } = child.clone();
        let log = self.run.child(child)?;
        self.record(Event::ChildStart { call, flow, item }).map(|()| log)
    }

    /// Says that `failure` happened here, unless it is known to come from further in.
    pub fn located(&self, failure: Failure) -> Failure {
        Failure { at: failure.at.or_else(|| Some(self.at.clone())), ..failure }
    }
}
