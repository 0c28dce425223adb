//! The limits that hold for one run.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use lockgate_home::{Limits, Size, TimeLimit};
use lockgate_sandbox::Memory;

pub(crate) const DEFAULT_COMPILE_TIME: Duration = Duration::from_mins(5);

/// The operator's [`Limits`], with the default for each that is not set.
#[derive(Clone, Copy, Debug)]
pub struct RunLimits {
    pub tokens: u64,
    /// In US dollars. By default there is no such limit.
    pub cost: Option<f64>,
    pub turns: u64,
    pub stages: u64,
    pub agents: u32,
    pub disk_bytes: u64,
    pub memory_bytes: u64,
    pub total_memory_bytes: u64,
    pub deadline: Duration,
    pub compile_time: Duration,
}

impl From<Limits> for RunLimits {
    fn from(limits: Limits) -> Self {
        let bytes = |size: Option<Size>, default| size.map_or(default, |size| size.0);
        let time = |time: Option<TimeLimit>, default| time.map_or(default, |time| time.0);
        let memory_bytes = bytes(limits.max_memory, Memory::DEFAULT_EACH);
        Self {
            tokens: limits.max_tokens.map_or(10_000_000, NonZeroU64::get),
            cost: limits.max_cost.map(|dollars| dollars.0),
            turns: limits.max_turns.map_or(10_000, NonZeroU64::get),
            stages: limits.max_stages.map_or(2_000, NonZeroU64::get),
            agents: limits.max_agents.map_or(64, NonZeroU32::get),
            disk_bytes: bytes(limits.max_disk, 4 << 30),
            memory_bytes,
            total_memory_bytes: bytes(limits.max_total_memory, memory_bytes.max(4 << 30)),
            deadline: time(limits.deadline, Duration::from_hours(24)),
            compile_time: time(limits.max_compile_time, DEFAULT_COMPILE_TIME),
        }
    }
}
