//! The budgets that an operator can set for a run.

use std::num::{NonZeroU32, NonZeroU64};
use std::str::FromStr;
use std::time::Duration;

use lockgate_source::parse_duration;
use serde::Deserialize;
use serde_with::DeserializeFromStr;

/// What a whole run may spend, its children included. A limit that is `None` comes from `limits` in
/// `lockgate.yaml`, or else has its default.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub struct Limits {
    pub max_tokens: Option<NonZeroU64>,
    /// What the models' replies may cost.
    pub max_cost: Option<Dollars>,
    /// The number of model replies.
    pub max_turns: Option<NonZeroU64>,
    pub max_stages: Option<NonZeroU64>,
    /// The number of stages at work at once. The others wait.
    pub max_agents: Option<NonZeroU32>,
    /// The bytes that guests write, and those of the run's record.
    pub max_disk: Option<Size>,
    /// The memory of one guest.
    pub max_memory: Option<Size>,
    pub max_total_memory: Option<Size>,
    /// The time that the whole run may take.
    pub deadline: Option<TimeLimit>,
    /// The time to compile the workflow's own `.wasm` files.
    pub max_compile_time: Option<TimeLimit>,
}

/// An amount of US dollars, written as in `2.50`.
#[derive(Clone, Copy, DeserializeFromStr)]
pub struct Dollars(pub f64);

impl FromStr for Dollars {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dollars = text.trim_start_matches('$').parse().ok();
        let dollars = dollars.filter(|dollars: &f64| dollars.is_finite() && *dollars > 0.0);
        dollars.map(Self).ok_or("write an amount of dollars above 0, as in 2.50")
    }
}

/// A number of bytes, written as in `500MB` or `4GiB`.
#[derive(Clone, Copy, DeserializeFromStr)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = parse_size::parse_size(text).ok().filter(|bytes| *bytes > 0);
        bytes.map(Self).ok_or("write a size above 0, as in 1048576, 500MB or 4GiB")
    }
}

/// A length of time, written as in `90`, `20m` or `2h`.
#[derive(Clone, Copy, DeserializeFromStr)]
pub struct TimeLimit(pub Duration);

impl FromStr for TimeLimit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse_duration(text).map(Self).ok_or("write a time above 0, in seconds or as in 20m or 48h")
    }
}

impl Limits {
    /// These limits, with the gaps filled from `others`.
    pub fn over(self, others: Self) -> Self {
        Self {
            max_tokens: self.max_tokens.or(others.max_tokens),
            max_cost: self.max_cost.or(others.max_cost),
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
