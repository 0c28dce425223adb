//! Writing to the record, and telling the observer.

use std::io;
use std::sync::Arc;

use lockgate_assembly::Request;
use lockgate_record::{
    Attempt, ChildLink, ContentKeeper, Entry, Event, RequestFile, RunStart, RunWriter, Summary,
    stage_name,
};
use lockgate_sandbox::fs::File;
use parking_lot::Mutex;

use crate::artifact::Artifact;
use crate::failure::{Failure, Outcome, ending_of};
use crate::observer::Observer;
use crate::stop::StopHandle;

/// The record of one run, which is the root run or a child.
pub(crate) struct RunLog {
    /// The way from the root run to this one.
    pub lineage: Vec<ChildLink>,
    pub writer: RunWriter,
    pub contents: ContentKeeper,
    pub summary: Mutex<Summary>,
    observer: Arc<dyn Observer>,
}

impl RunLog {
    pub fn new(writer: RunWriter, observer: Arc<dyn Observer>) -> Self {
        Self {
            lineage: Vec::new(),
            writer,
            contents: ContentKeeper::default(),
            summary: Mutex::default(),
            observer,
        }
    }

    /// Makes the directory of a child run, and returns its log.
    pub fn child(&self, link: ChildLink) -> io::Result<Self> {
        let log = Self::new(self.writer.child(&link.folder)?, self.observer.clone());
        Ok(Self { lineage: self.lineage.iter().cloned().chain([link]).collect(), ..log })
    }

    /// Records the run's start, with its request, and returns that as the first stage's input.
    pub fn open(
        &self,
        start: impl FnOnce(RequestFile) -> RunStart,
        request: Request,
    ) -> io::Result<Artifact> {
        let path = format!("request.{}", request.extension);
        let kept = self.writer.keep(&path, request.bytes.as_slice())?;
        let recorded = RequestFile { file: kept.clone(), via: request.via.into() };
        self.record(None, Event::RunStart(start(recorded).into()))?;
        Ok(Artifact { name: "request".into(), kept, file: File::from_bytes(request.bytes.into()) })
    }

    /// Records the run's end. A root run is sealed too.
    pub fn close(&self, outcome: &Outcome<Artifact>, stop: &StopHandle) -> io::Result<()> {
        let failure = outcome.as_ref().err();
        let stopped = failure.is_some_and(|failure| failure.is_stop);
        if let Some(signal) = stop.signal().filter(|_| stopped) {
            self.record(None, Event::Signal { signal: signal as u8, name: signal.name().into() })?;
        }
        let output = outcome.as_ref().ok().map(|output| output.kept.clone());
        let at = failure.and_then(|failure| failure.at.as_ref());
        let event = Event::RunEnd { ending: ending_of(outcome), output, stopped };
        if self.lineage.is_empty() {
            self.publish(|| self.writer.seal_with(at, event))
        } else {
            self.record(at, event)
        }
    }

    pub fn record(&self, at: Option<&Attempt>, event: Event) -> io::Result<()> {
        self.publish(|| self.writer.append(at, event))
    }

    fn publish(&self, write: impl FnOnce() -> io::Result<Entry>) -> io::Result<()> {
        let mut summary = self.summary.lock();
        let entry = write()?;
        summary.add(&entry);
        // Only the kind of event is logged, since its fields can quote files.
        tracing::trace!(
            stage = entry.at.as_ref().map(|at| stage_name(&self.lineage, at)),
            event = <&str>::from(&entry.event),
            "recorded"
        );
        self.observer.recorded(&self.lineage, &entry, &summary);
        Ok(())
    }
}

/// The record, as one attempt of one stage writes to it.
#[derive(Clone)]
pub(crate) struct StageLog {
    pub run: Arc<RunLog>,
    pub at: Attempt,
}

impl StageLog {
    /// The stage's name, as people are shown it.
    pub fn name(&self) -> String {
        stage_name(&self.run.lineage, &self.at)
    }

    pub fn record(&self, event: Event) -> io::Result<()> {
        self.run.record(Some(&self.at), event)
    }

    /// Keeps `bytes` in this attempt's folder, and returns their path in the run.
    pub fn capture(&self, name: &str, bytes: &[u8]) -> io::Result<String> {
        let path = format!("{}/{name}.txt", self.at.folder());
        self.run.writer.write(&path, bytes)?;
        Ok(path)
    }

    /// Says that `failure` happened here, unless it is known to come from further in.
    pub fn located(&self, failure: Failure) -> Failure {
        Failure { at: failure.at.or_else(|| Some(self.at.clone())), ..failure }
    }
}
