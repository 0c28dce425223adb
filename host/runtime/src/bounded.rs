//! Running the caller's own Rust code under the bounds that a guest has.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::FutureExt;
use lockgate_sandbox::{CallOutcome, Halt};

use crate::stop::StopHandle;

/// Awaits `work` until it ends, panics, runs out of time or is stopped, and says which as a guest's
/// call would.
pub(crate) async fn bounded<T>(
    work: impl Future<Output = T>,
    timeout: Duration,
    stop: &StopHandle,
) -> CallOutcome<T> {
    let start = Instant::now();
    let result = tokio::select! {
        biased;
        () = stop.token.cancelled() => Err(Halt::Cancelled),
        ended = AssertUnwindSafe(work).catch_unwind() => {
            ended.map_err(|_| Halt::Crashed("it panicked".into()))
        }
        () = tokio::time::sleep(timeout) => Err(Halt::TimedOut),
    };
    CallOutcome { result, printed: Vec::new(), elapsed: start.elapsed() }
}
