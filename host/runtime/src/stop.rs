//! Ending a whole run at once, because its caller says so or a budget is spent.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lockgate_sandbox::Limit;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// A signal that a command passes on to its run.
#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Hangup = 1,
    Interrupt = 2,
    Terminate = 15,
}

impl Signal {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hangup => "SIGHUP",
            Self::Interrupt => "SIGINT",
            Self::Terminate => "SIGTERM",
        }
    }
}

#[derive(Clone)]
pub(crate) enum StopReason {
    Signal(Signal),
    Budget(Limit),
    Cancelled,
    /// The batch that the run is in cannot go on, for this reason.
    Batch(String),
}

/// A handle that stops a run: its guests end at once, nothing new starts, and its record is closed.
#[derive(Clone, Default)]
pub struct StopHandle {
    pub(crate) token: CancellationToken,
    reason: Arc<OnceLock<StopReason>>,
}

impl StopHandle {
    /// Stops the run. It ends with the cause `signal` and exit code 130, and can be resumed.
    pub fn cancel(&self) {
        self.because(StopReason::Cancelled);
    }

    /// Cancels once `time` has passed. It needs a Tokio runtime.
    pub fn cancel_after(&self, time: Duration) {
        let stop = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(time).await;
            stop.cancel();
        });
    }

    /// Stops the run, and records that `signal` did so.
    pub fn raise(&self, signal: Signal) {
        self.because(StopReason::Signal(signal));
    }

    pub fn is_stopped(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Waits until it is used.
    pub async fn stopped(&self) {
        self.token.cancelled().await;
    }

    /// Passes this process's signals on to the handle, from now on. It needs a Tokio runtime.
    pub fn raise_on_signals(&self) -> anyhow::Result<()> {
        for which in [Signal::Hangup, Signal::Interrupt, Signal::Terminate] {
            let mut arrivals = signal(SignalKind::from_raw(which as i32))?;
            let stop = self.clone();
            tokio::spawn(async move { arrivals.recv().await.map(|()| stop.raise(which)) });
        }
        Ok(())
    }

    /// The signal that stopped the run, if one did.
    pub fn signal(&self) -> Option<Signal> {
        if let Some(StopReason::Signal(signal)) = self.reason() { Some(*signal) } else { None }
    }

    /// The first reason is the one that counts.
    pub(crate) fn because(&self, reason: StopReason) {
        self.reason.get_or_init(|| reason);
        self.token.cancel();
    }

    pub(crate) fn reason(&self) -> Option<&StopReason> {
        self.reason.get()
    }
}
