//! Ending a run from outside.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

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

/// A handle that stops a run: its guests end at once, nothing new starts, and its record is closed.
#[derive(Clone, Default)]
pub struct Stop {
    pub(crate) token: CancellationToken,
    signal: Arc<OnceLock<Signal>>,
}

impl Stop {
    /// The first signal is the one that counts.
    pub fn raise(&self, signal: Signal) {
        self.signal.get_or_init(|| signal);
        self.token.cancel();
    }

    pub(crate) fn signal(&self) -> Option<Signal> {
        self.signal.get().copied()
    }
}
