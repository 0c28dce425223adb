//! What a whole run may spend, its children included. Only the operator sets it.

use std::num::{NonZeroU32, NonZeroU64};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use lockgate_sandbox::{Limit, Memory};
use serde::Deserialize;
use serde_with::DeserializeFromStr;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

pub(crate) const DEFAULT_COMPILE_TIME: Duration = Duration::from_mins(5);

/// The flags, which are also the keys of `limits` in `lockgate.yaml`.
#[derive(Clone, Copy, Default, clap::Args, Deserialize)]
#[command(next_help_heading = "Budgets for the whole run")]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Limits {
    /// Model tokens [default: 10000000]
    #[arg(long, value_name = "COUNT")]
    pub max_tokens: Option<NonZeroU64>,
    /// Model replies [default: 10000]
    #[arg(long, value_name = "COUNT")]
    pub max_turns: Option<NonZeroU64>,
    /// Stage runs [default: 2000]
    #[arg(long, value_name = "COUNT")]
    pub max_stages: Option<NonZeroU64>,
    /// Stages at work at once; the others wait [default: 64]
    #[arg(long, value_name = "COUNT")]
    pub max_agents: Option<NonZeroU32>,
    /// What guests write, and the run's record [default: 4GiB]
    #[arg(long, value_name = "SIZE")]
    pub max_disk: Option<Size>,
    /// One guest's memory [default: 512MiB]
    #[arg(long, value_name = "SIZE")]
    pub max_memory: Option<Size>,
    /// All guests' memory together [default: 4GiB]
    #[arg(long, value_name = "SIZE")]
    pub max_total_memory: Option<Size>,
    /// The run's time, as in 90, 20m or 2h [default: 24h]
    #[arg(long, value_name = "TIME")]
    pub deadline: Option<TimeLimit>,
    /// The time to compile the workflow's .wasm files [default: 5m]
    #[arg(long, value_name = "TIME")]
    pub max_compile_time: Option<TimeLimit>,
}

#[derive(Clone, Copy, DeserializeFromStr)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = parse_size::parse_size(text).ok().filter(|bytes| *bytes > 0);
        bytes.map(Self).ok_or("write a size above 0, as in 1048576, 500MB or 4GiB")
    }
}

#[derive(Clone, Copy, DeserializeFromStr)]
pub struct TimeLimit(pub Duration);

impl FromStr for TimeLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unit = if text.parse::<f64>().is_ok() { "s" } else { "" };
        let time = format!("{text}{unit}").parse::<jiff::SignedDuration>().ok();
        let time = time.filter(|time| time.is_positive()).map(|time| Self(time.unsigned_abs()));
        time.ok_or("write a time above 0, in seconds or as in 20m or 48h")
    }
}

impl Limits {
    /// These limits, with the gaps filled from `others`.
    pub(crate) fn over(self, others: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.or(others.max_tokens),
            max_turns: self.max_turns.or(others.max_turns),
            max_stages: self.max_stages.or(others.max_stages),
            max_agents: self.max_agents.or(others.max_agents),
            max_disk: self.max_disk.or(others.max_disk),
            max_memory: self.max_memory.or(others.max_memory),
            max_total_memory: self.max_total_memory.or(others.max_total_memory),
            deadline: self.deadline.or(others.deadline),
            max_compile_time: self.max_compile_time.or(others.max_compile_time),
        }
    }
}

pub struct Budget {
    pub tokens: Meter,
    pub turns: Meter,
    pub stages: Meter,
    pub deadline: Duration,
    pub(crate) disk_bytes: u64,
    pub(crate) compile_time: Duration,
    pub(crate) memory: Arc<Memory>,
    permits: Arc<Semaphore>,
    helpers: Semaphore,
}

impl Budget {
    pub(crate) fn new(limits: Limits) -> Self {
        let meter = |what, most: Option<NonZeroU64>, default| Meter {
            what,
            most: most.map_or(default, NonZeroU64::get),
            used: 0.into(),
        };
        let bytes = |size: Option<Size>, default| size.map_or(default, |size| size.0);
        let time = |time: Option<TimeLimit>, default| time.map_or(default, |time| time.0);
        let each = bytes(limits.max_memory, Memory::DEFAULT_EACH);
        Self {
            tokens: meter("tokens (--max-tokens)", limits.max_tokens, 10_000_000),
            turns: meter("model replies (--max-turns)", limits.max_turns, 10_000),
            stages: meter("stage runs (--max-stages)", limits.max_stages, 2_000),
            deadline: time(limits.deadline, Duration::from_hours(24)),
            disk_bytes: bytes(limits.max_disk, 4 << 30),
            compile_time: time(limits.max_compile_time, DEFAULT_COMPILE_TIME),
            memory: Memory::new(each, bytes(limits.max_total_memory, each.max(4 << 30))),
            permits: Semaphore::new(limits.max_agents.map_or(64, NonZeroU32::get) as usize).into(),
            helpers: Semaphore::new(1),
        }
    }

    /// Waits for a stage's turn to work, which lasts until the permit is dropped.
    pub(crate) async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        self.permits.clone().acquire_owned().await.ok()
    }

    /// Waits until no other helper process is running, so that its cap on memory is the run's.
    pub(crate) async fn helper_turn(&self) -> Option<SemaphorePermit<'_>> {
        self.helpers.acquire().await.ok()
    }
}

pub struct Meter {
    what: &'static str,
    pub most: u64,
    used: AtomicU64,
}

impl Meter {
    /// Counts `amount` in, and fails if that passes the limit.
    pub(crate) fn spend(&self, amount: u64) -> Result<(), Limit> {
        let add = |used: u64| used.saturating_add(amount);
        let (Ok(before) | Err(before)) = self.used.fetch_update(Relaxed, Relaxed, |u| Some(add(u)));
        if add(before) > self.most { Err(Limit::count(self.what, self.most)) } else { Ok(()) }
    }
}
