//! Starting a prepared run, and holding it while it goes.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;

use lockgate_record::{Attempt, ChildLink, Entry, Summary};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use crate::error::StartError;
use crate::observer::{Observer, RunPreview};
use crate::prepare::Prepared;
use crate::run::RunResult;
use crate::stop::StopHandle;
use crate::user_prompt::{UserAnswer, UserPrompt};

thread_local! {
    /// The runs that [`block_on`] waits for, if this is one of its threads.
    static AWAITED_RUNS: RefCell<TaskTracker> = RefCell::default();
}

/// Something that has happened in a run.
#[derive(Debug)]
#[non_exhaustive]
pub enum RunEvent {
    /// A line was added to the record of the child run that `lineage` leads to, or to the root
    /// run's if that is empty.
    Recorded { lineage: Vec<ChildLink>, entry: Box<Entry> },
    /// A piece of a provider's reply has arrived.
    Streamed { at: Attempt, text: String },
}

/// A run that is going. Dropping the handle cancels the run.
///
/// A cancelled run needs a moment to close its record. [`block_on`] waits for that. With a Tokio
/// runtime of your own, await [`Self::result`] before you shut it down.
pub struct RunHandle {
    events: UnboundedReceiver<RunEvent>,
    task: JoinHandle<Result<RunResult, StartError>>,
    stop: CancelOnDrop,
}

struct CancelOnDrop(StopHandle);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Prepared {
    /// Starts the run as a Tokio task.
    ///
    /// # Panics
    /// If it is called outside a Tokio runtime.
    pub fn start(mut self) -> RunHandle {
        let (sender, events) = mpsc::unbounded_channel();
        self.observer = Arc::new(EventSender { sender, observer: self.observer });
        let stop = CancelOnDrop(self.stop_handle());
        let task = AWAITED_RUNS.with_borrow(|runs| runs.spawn(self.run()));
        RunHandle { events, task, stop }
    }
}

impl RunHandle {
    /// Waits for the next event, and returns `None` once the run has ended. Events wait in memory
    /// until they are read, or until [`Self::result`] is called.
    pub async fn next_event(&mut self) -> Option<RunEvent> {
        self.events.recv().await
    }

    /// Stops the run, as [`StopHandle::cancel`] does. [`Self::result`] still gives its ending.
    pub fn cancel(&self) {
        self.stop.0.cancel();
    }

    /// Waits for the run to end, and drops the events that were not read. A run that fails has a
    /// result too. An error means that its directory could not be made, or that its observer panicked.
    pub async fn result(self) -> Result<RunResult, StartError> {
        let Self { events, task, stop: _cancel_if_abandoned } = self;
        drop(events);
        task.await?
    }
}

/// Passes each call on to the caller's own observer, and sends the events to the handle.
struct EventSender {
    sender: UnboundedSender<RunEvent>,
    observer: Arc<dyn Observer>,
}

impl EventSender {
    fn send(&self, event: impl FnOnce() -> RunEvent) {
        if !self.sender.is_closed() {
            // The handle may close it at any moment, and wants no more events then.
            let _ = self.sender.send(event());
        }
    }
}

impl Observer for EventSender {
    fn compiling(&self, guest: &str) {
        self.observer.compiling(guest);
    }

    fn starting(&self, preview: &RunPreview) {
        self.observer.starting(preview);
    }

    fn recorded(&self, lineage: &[ChildLink], entry: &Entry, summary: &Summary) {
        self.observer.recorded(lineage, entry, summary);
        self.send(|| RunEvent::Recorded { lineage: lineage.into(), entry: entry.clone().into() });
    }

    fn can_ask(&self) -> bool {
        self.observer.can_ask()
    }

    fn ask(&self, prompt: &UserPrompt, is_over: &dyn Fn() -> bool) -> Option<UserAnswer> {
        self.observer.ask(prompt, is_over)
    }

    fn streamed(&self, at: &Attempt, text: &str) {
        self.observer.streamed(at, text);
        self.send(|| RunEvent::Streamed { at: at.clone(), text: text.into() });
    }
}

/// Does `work` on a new Tokio runtime, for a program that has none of its own. It returns once each
/// run that was started in it has closed its record.
pub fn block_on<T>(work: impl Future<Output = T>) -> io::Result<T> {
    let runs = TaskTracker::new();
    let shared = runs.clone();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .on_thread_start(move || AWAITED_RUNS.set(shared.clone()))
        .build()?;
    AWAITED_RUNS.set(runs.clone());
    let result = runtime.block_on(work);
    runs.close();
    runtime.block_on(runs.wait());
    // A name lookup that hangs must not hold up the caller.
    runtime.shutdown_background();
    Ok(result)
}
