//! Writing to the record, and telling whoever is watching.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use lockgate_record::{Attempt, Entry, Event, RunWriter, Summary};
use lockgate_sandbox::{Call, Entropy};
use parking_lot::Mutex;

use crate::failure::{Failure, Outcome};
use crate::stop::Stop;

/// Follows a run as it goes. Calls come from any thread, and must be quick.
pub trait Observer: Send + Sync {
    /// A guest is not in the cache. Compiling it can take some seconds.
    fn compiling(&self, _guest: &str) {}

    /// `entry` was just recorded, and `summary` includes it.
    fn recorded(&self, _entry: &Entry, _summary: &Summary) {}

    /// A piece of a model's reply has arrived.
    fn streamed(&self, _at: &Attempt, _text: &str) {}
}

pub(crate) struct RunLog {
    pub writer: RunWriter,
    pub observer: Arc<dyn Observer>,
    pub stop: Stop,
    pub summary: Mutex<Summary>,
}

impl RunLog {
    pub fn new(writer: RunWriter, observer: Arc<dyn Observer>, stop: Stop) -> Self {
        Self { writer, observer, stop, summary: Mutex::default() }
    }

    pub fn record(&self, at: Option<&Attempt>, event: Event) -> io::Result<()> {
        let mut summary = self.summary.lock();
        let entry = self.writer.append(at, event)?;
        summary.add(&entry);
        self.observer.recorded(&entry, &summary);
        Ok(())
    }

    /// Called before anything new starts.
    pub fn check_not_stopped(&self) -> Outcome<()> {
        self.stop.signal().map_or(Ok(()), |_| Err(Failure::stopped(&self.stop)))
    }
}

/// The record, as one attempt of one stage writes to it.
#[derive(Clone)]
pub(crate) struct StageLog {
    pub run: Arc<RunLog>,
    pub at: Attempt,
}

impl StageLog {
    pub fn record(&self, event: Event) -> io::Result<()> {
        self.run.record(Some(&self.at), event)
    }

    /// Keeps `bytes` in this attempt's folder, and returns their path in the run.
    pub fn capture(&self, name: &str, bytes: &[u8]) -> io::Result<String> {
        let path = format!("{}/{name}.txt", self.at.folder());
        self.run.writer.write(&path, bytes, false)?;
        Ok(path)
    }

    /// A call with nothing in it yet but a clock and a seed, which are recorded.
    pub fn new_call(&self, guest: &str, timeout: Duration) -> Outcome<Call> {
        self.run.check_not_stopped()?;
        let entropy = Entropy::fresh();
        let (clock_ms, seed) = (entropy.clock_ms, hex::encode(entropy.seed));
        self.record(Event::GuestCall { guest: guest.into(), clock_ms, seed })?;
        Ok(Call::bare(entropy, timeout, self.run.stop.token.clone()))
    }

    pub fn stopped(&self) -> Failure {
        Failure::stopped(&self.run.stop)
    }
}
