//! Choosing runs, for `run list` and `run prune`.

use std::path::Path;

use clap::Args;
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use lockgate_record::{Run, RunStart, time_of_id};

use crate::error::Error;

const STATES: [&str; 9] = [
    "ended",
    "running",
    "crashed",
    "incomplete",
    "invalid",
    "no-record",
    "bad-record",
    "bad-version",
    "unreadable",
];
const CAUSES: [&str; 8] =
    ["success", "refused", "exhausted", "rejected", "blocked", "timeout", "fault", "signal"];

/// A run's start is recorded after its id is made, and is taken to be within this of it.
const START_LAG: SignedDuration = SignedDuration::from_secs(60);

#[derive(Args)]
pub struct Filter {
    /// Only runs of this assembly. Repeat a filter to allow several values
    #[arg(long, value_name = "NAME")]
    assembly: Vec<String>,
    /// Only runs of this flow
    #[arg(long, value_name = "NAME")]
    flow: Vec<String>,
    /// Only runs in this state
    #[arg(long, value_parser = STATES)]
    state: Vec<String>,
    /// Only runs that ended with this cause
    #[arg(long, value_parser = CAUSES)]
    cause: Vec<String>,
    /// Only runs that started at or after 2027-01-05T09:00:00Z, a UTC date, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = earliest)]
    since: Option<Timestamp>,
    /// Only runs that started at or before this
    #[arg(long, value_name = "TIME", value_parser = latest)]
    until: Option<Timestamp>,
}

impl Filter {
    pub fn check(&self) -> Result<(), Error> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            Err(Error::request("time-order-invalid", "--since is later than --until."))
        } else {
            Ok(())
        }
    }

    pub fn is_empty(&self) -> bool {
        !self.asks_record() && self.since.or(self.until).is_none()
    }

    fn asks_record(&self) -> bool {
        [&self.assembly, &self.flow, &self.state, &self.cause].iter().any(|all| !all.is_empty())
    }

    /// Whether the run matches, if its id is enough to tell.
    pub fn by_id(&self, id: &str) -> Option<bool> {
        let (since, until) = self.bounds();
        if self.since.or(self.until).is_some() {
            let first = time_of_id(id)?;
            let last = first.checked_add(START_LAG).ok()?;
            if last < since || first > until {
                return Some(false);
            } else if first < since || last > until {
                return None;
            }
        }
        (!self.asks_record()).then_some(true)
    }

    /// Reads the run's own record if it has to, and never a child's.
    pub fn matches(&self, runs: &Path, id: &str) -> bool {
        self.by_id(id).unwrap_or_else(|| self.by_record(&Run::read_alone(&runs.join(id))))
    }

    fn by_record(&self, run: &Run) -> bool {
        let allows = |values: &[String], fact: Option<String>| {
            values.is_empty() || fact.is_some_and(|fact| values.contains(&fact))
        };
        let start = run.summary.start.as_ref();
        let (since, until) = self.bounds();
        let is_in_time = started(run).is_some_and(|time| (since..=until).contains(&time));
        allows(&self.assembly, start.map(|start| start.assembly.clone()))
            && allows(&self.flow, start.and_then(flow_name))
            && allows(&self.state, Some(run.state.to_string()))
            && allows(&self.cause, run.summary.ending.as_ref().map(|end| end.cause.to_string()))
            && (is_in_time || self.since.or(self.until).is_none())
    }

    fn bounds(&self) -> (Timestamp, Timestamp) {
        (self.since.unwrap_or(Timestamp::MIN), self.until.unwrap_or(Timestamp::MAX))
    }
}

/// The record keeps a flow file's name where it keeps an assembly's.
fn flow_name(start: &RunStart) -> Option<String> {
    start.flow_file.then(|| start.assembly.clone()).or(start.flow.clone())
}

/// When the run started: by its record, or failing that by its id.
pub fn started(run: &Run) -> Option<Timestamp> {
    run.summary.started_at.map(|time| time.0).or_else(|| time_of_id(&run.id))
}

fn earliest(text: &str) -> Result<Timestamp, &'static str> {
    moment(text, jiff::civil::Time::MIN)
}

fn latest(text: &str) -> Result<Timestamp, &'static str> {
    moment(unambiguous(text)?, jiff::civil::Time::MAX)
}

pub fn cutoff(text: &str) -> Result<Timestamp, &'static str> {
    earliest(unambiguous(text)?)
}

/// Refuses an age such as `6m`. In an upper bound, minutes in place of months would prune nearly
/// everything.
fn unambiguous(text: &str) -> Result<&str, &'static str> {
    if text.strip_suffix('m').is_some_and(|count| count.trim().parse::<f64>().is_ok()) {
        Err("write minutes as 6min, and months in days, as 180d")
    } else {
        Ok(text)
    }
}

/// A bare date stands for `time` on that day.
fn moment(text: &str, time: jiff::civil::Time) -> Result<Timestamp, &'static str> {
    let on_date = || {
        let date = Date::strptime("%Y-%m-%d", text).ok()?;
        Offset::UTC.to_timestamp(date.to_datetime(time)).ok()
    };
    let ago = || {
        let span = text.parse::<Span>().ok().filter(|span| !span.is_negative())?;
        let age = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Timestamp::now().checked_sub(age).ok()
    };
    let moment = text.parse().ok().or_else(on_date).or_else(ago);
    moment.ok_or("write 2027-01-05T09:00:00Z, 2027-01-05, or an age such as 30min, 12h, 7d or 4w")
}
