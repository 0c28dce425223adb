//! A guest's clock. It starts at the call's recorded time, and moves only when the guest reads it
//! or sleeps, so the same call always sees the same times.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use crate::state::State;

/// What one reading adds, so that a guest that waits by polling gets there.
const TICK_NANOS: u64 = 1_000;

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

    fn since_epoch(&self) -> Duration {
        self.start + Duration::from_nanos(self.read())
    }

    fn read(&self) -> u64 {
        self.elapsed_nanos.fetch_add(TICK_NANOS, Relaxed)
    }
}

pub(crate) fn add_to_linker(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    wall_clock::add_to_linker::<_, HasSelf<State>>(linker, |state| state)?;
    monotonic_clock::add_to_linker::<_, HasSelf<State>>(linker, |state| state)
}

impl wall_clock::Host for State {
    fn now(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        let now = self.clock.since_epoch();
        Ok(wall_clock::Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() })
    }

    fn resolution(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: TICK_NANOS as u32 })
    }
}

impl monotonic_clock::Host for State {
    fn now(&mut self) -> wasmtime::Result<u64> {
        // Go takes a reading of zero for a broken clock.
        Ok(self.clock.read() + TICK_NANOS)
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(TICK_NANOS)
    }

    fn subscribe_instant(&mut self, when: u64) -> wasmtime::Result<Resource<DynPollable>> {
        self.subscribe_duration(when.saturating_sub(self.clock.read()))
    }

    fn subscribe_duration(&mut self, nanos: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let sleep = Sleep {
            real_end: tokio::time::Instant::now() + Duration::from_nanos(nanos),
            end_nanos: self.clock.read().saturating_add(nanos),
            clock: self.clock.clone(),
        };
        let sleep = self.table.push(sleep)?;
        subscribe(&mut self.table, sleep)
    }
}

struct Sleep {
    real_end: tokio::time::Instant,
    end_nanos: u64,
    clock: Clock,
}

#[async_trait::async_trait]
impl Pollable for Sleep {
    async fn ready(&mut self) {
        if tokio::time::Instant::now() < self.real_end {
            tokio::time::sleep_until(self.real_end).await;
        }
        self.clock.elapsed_nanos.fetch_max(self.end_nanos, Relaxed);
    }
}
