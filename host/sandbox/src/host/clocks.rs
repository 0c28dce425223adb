//! `wasi:clocks`, on the guest's own clock.

use std::time::Duration;

use wasmtime::component::Resource;
use wasmtime_wasi::p2::bindings::clocks::{monotonic_clock, wall_clock};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use crate::clock::{Clock, TICK_NANOS};
use crate::state::GuestState;

impl wall_clock::Host for GuestState {
    fn now(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        let now = self.clock.since_epoch();
        Ok(wall_clock::Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() })
    }

    fn resolution(&mut self) -> wasmtime::Result<wall_clock::Datetime> {
        Ok(wall_clock::Datetime { seconds: 0, nanoseconds: TICK_NANOS as u32 })
    }
}

impl monotonic_clock::Host for GuestState {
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
        self.clock.advance_to(self.end_nanos);
    }
}
