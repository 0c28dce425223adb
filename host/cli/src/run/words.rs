//! How the parts of a run are put into words, the same way in every command.

use lockgate_record::{Ending, StageSummary, Summary, Time, Tokens};

use crate::out::{counted, indented, one_line};

const MAX_LISTED: usize = 5;

pub fn milliseconds(start: Option<Time>, end: Option<Time>) -> Option<i64> {
    Some(end?.0.as_millisecond() - start?.0.as_millisecond())
}

pub fn duration(start: Option<Time>, end: Option<Time>) -> String {
    match milliseconds(start, end) {
        None => "-".into(),
        Some(ms @ ..1000) => format!("{ms} ms"),
        Some(ms @ ..60_000) => format!("{:.1} s", ms as f64 / 1000.0),
        Some(ms) => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
    }
}

/// `+` marks a count that leaves out turns whose usage was not reported.
pub fn tokens(tokens: Tokens) -> String {
    match tokens {
        Tokens { total: 0, .. } => "-".into(),
        Tokens { total, partial: true } => format!("{total}+"),
        Tokens { total, partial: false } => total.to_string(),
    }
}

pub fn stage_duration(stage: &StageSummary) -> String {
    duration(Some(stage.started_at), stage.ended_at)
}

/// `cause: reason`, with any further lines of the reason set in.
pub fn ending(ending: &Ending) -> String {
    match ending.reason.as_deref().map(str::trim_end) {
        Some(reason) => format!("{}: {}", ending.cause, indented(reason).trim_start()),
        None => ending.cause.to_string(),
    }
}

/// What the run changed in its view and was denied, as lines.
pub fn access(summary: &Summary) -> Vec<String> {
    let changed = summary.changed.iter().cloned();
    let denied = summary.denials.iter().map(|denial| format!("{}: {}", denial.target, denial.why));
    let changed_heading = format!(
        "{} changed in the run's view, and none of yours:",
        counted(summary.changed.len(), "file")
    );
    [listed(changed_heading, changed.collect()), listed("Denied:".into(), denied.collect())]
        .concat()
}

fn listed(heading: String, items: Vec<String>) -> Vec<String> {
    let shown = items.iter().take(MAX_LISTED).map(|item| format!("  {}", one_line(item)));
    let more =
        (items.len() > MAX_LISTED).then(|| format!("  and {} more", items.len() - MAX_LISTED));
    (!items.is_empty()).then_some(heading).into_iter().chain(shown).chain(more).collect()
}
