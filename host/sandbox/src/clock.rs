//! A guest's clock. It starts at the call's recorded time, and moves only when the guest reads it
//! or sleeps, so the same call always sees the same times.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

/// Each reading of the clock adds this much, so that a guest that waits by polling ends its wait.
pub(crate) const TICK_NANOS: u64 = 1_000;

#[derive(Clone)]
pub(crate) struct Clock {
    start: Duration,
    elapsed_nanos: Arc<AtomicU64>,
}

impl Clock {
    pub fn starting_at(unix_ms: u64) -> Self {
        Self { start: Duration::from_millis(unix_ms), elapsed_nanos: Arc::default() }
    }

    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.since_epoch()
    }

    pub fn start(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.start
    }

    pub fn unix_ms(&self) -> u64 {
        self.since_epoch().as_millis() as u64
    }

    /// Moves on by the time that has passed on the clock of a program that this guest waited for.
    pub fn add_time_of(&self, program: &Self) {
        self.elapsed_nanos.fetch_add(program.elapsed_nanos.load(Relaxed), Relaxed);
    }

    /// Moves on to `nanos` after the start, unless the clock is past that.
    pub fn advance_to(&self, nanos: u64) {
        self.elapsed_nanos.fetch_max(nanos, Relaxed);
    }

    pub fn since_epoch(&self) -> Duration {
        self.start + Duration::from_nanos(self.read())
    }

    /// Returns the nanoseconds since the start, and moves on by one tick.
    pub fn read(&self) -> u64 {
        self.elapsed_nanos.fetch_add(TICK_NANOS, Relaxed)
    }
}
