//! Every way for work to end but success.

use std::sync::Arc;

use lockgate_record::{Attempt, Cause, Ending, REASON_BYTES, excerpt};
use lockgate_sandbox::fs::FsError;

use crate::stop::{Signal, StopHandle, StopReason};

pub(crate) type Outcome<T> = Result<T, Failure>;

/// Why a step gave no value. `E` is what the workflow can go on from, such as a gate's complaint or
/// a flow node's error.
#[derive(Clone)]
pub(crate) enum StepError<E> {
    Recoverable(E),
    /// This ends the stage or the flow, whatever its author wrote.
    Fatal(Failure),
}

impl<E, F: Into<Failure>> From<F> for StepError<E> {
    fn from(failure: F) -> Self {
        Self::Fatal(failure.into())
    }
}

impl<E> StepError<E> {
    pub fn fatal(&self) -> Option<&Failure> {
        match self {
            Self::Recoverable(_) => None,
            Self::Fatal(failure) => Some(failure),
        }
    }

    /// Changes a recoverable error, and leaves a fatal one as it is.
    pub fn map(self, change: impl FnOnce(E) -> E) -> Self {
        match self {
            Self::Recoverable(error) => Self::Recoverable(change(error)),
            fatal => fatal,
        }
    }

    /// Makes a failure of either kind, for a caller that cannot go on from a recoverable error.
    pub fn into_failure(self, convert: impl FnOnce(E) -> Failure) -> Failure {
        match self {
            Self::Recoverable(error) => convert(error),
            Self::Fatal(failure) => failure,
        }
    }
}

/// How a stage or a run ended without success.
#[derive(Clone)]
pub(crate) struct Failure {
    pub ending: Ending,
    /// The size of the reason before it was shortened.
    pub reason_bytes: usize,
    /// The whole text behind the reason, which a `failure` hook gets as `$REASON`.
    pub captured: Option<Arc<[u8]>>,
    /// The attempt that it happened in, which is set once the failure leaves that stage.
    pub at: Option<Attempt>,
    /// Whether the whole run is being stopped.
    pub is_stop: bool,
    /// Whether the model or its provider failed, and not the host.
    pub is_from_provider: bool,
}

impl Failure {
    /// The work failed: exit 1, or 2 for a fault.
    pub fn new(cause: Cause, reason: impl AsRef<[u8]>) -> Self {
        let exit = if cause == Cause::Fault { 2 } else { 1 };
        let reason_bytes = reason.as_ref().len();
        let reason = Some(excerpt(reason.as_ref(), REASON_BYTES));
        let ending = Ending { exit, cause, reason };
        Self {
            ending,
            reason_bytes,
            captured: None,
            at: None,
            is_stop: false,
            is_from_provider: false,
        }
    }

    pub fn fault(reason: impl AsRef<[u8]>) -> Self {
        Self::new(Cause::Fault, reason)
    }

    /// A failure whose reason is a guest's or an agent's own words.
    pub fn quoting(cause: Cause, text: &[u8]) -> Self {
        Self::new(cause, text).capturing(text)
    }

    pub fn capturing(self, text: &[u8]) -> Self {
        Self { captured: Some(text.into()), ..self }
    }

    pub fn with_exit(mut self, exit: u8) -> Self {
        self.ending.exit = exit;
        self
    }

    pub fn stopped(stop: &StopHandle) -> Self {
        let failure = match stop.reason() {
            Some(StopReason::Signal(signal)) => {
                Self::new(Cause::Signal, signal.name()).with_exit(128 + *signal as u8)
            }
            Some(StopReason::Budget(limit)) => Self::fault(format!("The run passed {limit}.")),
            Some(StopReason::Cancelled) => Self::new(Cause::Signal, "The run was cancelled.")
                .with_exit(128 + Signal::Interrupt as u8),
            Some(StopReason::Batch(why)) => Self::fault(format!("The batch was stopped. {why}")),
            None => Self::fault("The run was stopped."),
        };
        Self { is_stop: true, ..failure }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::fault(format!("The run's files cannot be read or written: {error}."))
    }
}

impl From<FsError> for Failure {
    fn from(error: FsError) -> Self {
        Self::fault(format!("The stage's slots cannot be used: {error}."))
    }
}

pub(crate) fn ending_of<T>(outcome: &Outcome<T>) -> Ending {
    outcome.as_ref().map_or_else(|failure| failure.ending.clone(), |_| Ending::SUCCESS)
}

impl From<tokio::task::JoinError> for Failure {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::fault(format!("A task broke: {error}. This is a bug in Lockgate."))
    }
}

/// Which of several failures stands for them all, with its position: a stop, or else the first.
pub(crate) fn decisive<'a>(
    failures: impl Iterator<Item = Option<&'a Failure>>,
) -> Option<(usize, &'a Failure)> {
    let numbered = failures.enumerate().filter_map(|(at, failure)| Some((at, failure?)));
    numbered.min_by_key(|(_, failure)| !failure.is_stop)
}
