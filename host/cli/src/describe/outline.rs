//! What the terminal and the report say of each row of a run's outline.

use std::fmt;

use lockgate_record::RowState::{self, *};
use lockgate_record::{
    Activity, CopyOutcome, Outline, OutlineRow, PlanShape, RowFailure, RowKind, StageSummary,
    VisitSummary, stage_name,
};

use super::{duration, outcome, quote};
use crate::text::counted;

/// What there is to say of a row in its state. It displays as `gist: reason`.
pub struct RowNote {
    pub gist: String,
    reason: Option<String>,
}

impl fmt::Display for RowNote {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.reason {
            Some(reason) => write!(formatter, "{}: {}", self.gist, quote(reason)),
            None => formatter.write_str(&self.gist),
        }
    }
}

impl RowNote {
    fn plain(gist: impl Into<String>) -> Self {
        Self { gist: gist.into(), reason: None }
    }

    fn of_failure(failure: RowFailure) -> Self {
        let (gist, reason) = match failure {
            RowFailure::Node(None) => ("failed".into(), None),
            RowFailure::Node(Some(error)) => (error.kind.to_string(), Some(error.message.clone())),
            RowFailure::Ended(ending) => (ending.cause.to_string(), ending.reason.clone()),
            RowFailure::OutOfRepeats(reason) => {
                ("rejected".into(), Some(format!("out of repeats: {reason}")))
            }
        };
        Self { gist, reason }
    }
}

pub fn row_name(row: &OutlineRow) -> String {
    match row.kind {
        RowKind::Untaken { is_decided: true } => format!("not taken: {}", quote(&row.name)),
        RowKind::Untaken { is_decided: false } => format!("one of: {}", quote(&row.name)),
        _ => row.name.clone(),
    }
}

/// A name that no other stage of the whole run has.
pub fn stage_title(row: &OutlineRow) -> String {
    row.visit.map_or_else(|| row_name(row), |visit| stage_name(&row.run.lineage, &visit.at))
}

/// How long the row took, or nothing if that is not known.
pub fn row_time(row: &OutlineRow) -> String {
    match row.span {
        Some((start, end)) if row.state != Unfinished => duration(Some(start), Some(end)),
        _ => String::new(),
    }
}

pub fn row_note(outline: &Outline, at: usize) -> RowNote {
    let row = &outline.rows[at];
    let parts = outline.part_states(at);
    let has_failed_part = parts.contains(&Failed);
    match (row.state, row.failure(), row.stage) {
        (Waiting, ..) => RowNote::plain(row.node.map_or("", |node| &node.note)),
        (Skipped, ..) => RowNote::plain(""),
        (Carried, ..) => RowNote::plain("carried"),
        (Unfinished, ..) => RowNote::plain("never ended"),
        (_, Some(failure), _) if !has_failed_part => RowNote::of_failure(failure),
        // The row inside that failed gives the reason.
        (_, Some(failure), _) if row.kind == RowKind::Run => {
            RowNote::plain(RowNote::of_failure(failure).gist)
        }
        (Running, _, Some(stage)) if stage.ending.is_none() => {
            let activity = row.visit.and_then(|visit| visit.activity.as_ref());
            let activity = activity.map(activity_text).unwrap_or_default();
            match stage.at.retry {
                ..=1 => RowNote::plain(activity),
                attempt => RowNote::plain(format!("attempt {attempt}, {activity}")),
            }
        }
        _ => progress(row, &parts),
    }
}

fn activity_text(activity: &Activity) -> String {
    match activity {
        Activity::AskingPerson => "waiting for an answer".into(),
        Activity::AskingModel(model) => format!("asking {model}"),
        Activity::WaitingToRetry => "waiting to ask again".into(),
        Activity::WaitingForRateLimit => "waiting for the rate limit".into(),
        Activity::RunningGuest(name) | Activity::CallingTool(name) => name.clone(),
        Activity::RunningNative(argv) => argv.join(" "),
        Activity::CallingSubflows => "calling subflows".into(),
    }
}

/// The note of a row that has no failure or activity of its own to tell.
fn progress(row: &OutlineRow, parts: &[RowState]) -> RowNote {
    let attempts = row.stage.map_or(1, |stage| stage.at.retry);
    let count = if attempts > 1 { counted(attempts, "attempt") } else { tally(row, parts) };
    // A case that has nodes has a row of its own.
    let flow_visit = row.flow_visit.filter(|_| row.kind != RowKind::Choice || parts.is_empty());
    let mut phrases = Vec::from_iter(Some(count).filter(|count| !count.is_empty()));
    let compactions = row.stage.map(|stage| stage.compactions).filter(|count| *count > 0);
    phrases.extend(compactions.map(|count| counted(count, "compaction")));
    phrases.extend(flow_visit.and_then(outcome));
    let mut reason = None;
    if let Some(CopyOutcome::NotLanded { refused }) = row.visit.and_then(|it| it.copy.as_ref()) {
        phrases.push("not landed".into());
        reason = refused.clone();
    }
    RowNote { gist: phrases.join(", "), reason }
}

/// How far a container has got with its repeats, branches or items.
fn tally(row: &OutlineRow, parts: &[RowState]) -> String {
    let count = |states: &[RowState]| parts.iter().filter(|part| states.contains(part)).count();
    let all = parts.len();
    let tally = match (row.kind, row.state, row.node.map(|node| &node.shape)) {
        (RowKind::Loop, Running, Some(PlanShape::Repeat { times })) => {
            return format!("repeat {all} of {times}");
        }
        (RowKind::Loop, ..) => return counted(all, "repeat"),
        (RowKind::Parallel | RowKind::Each, Running, _) => {
            format!("{}/{all}", count(&[Done, Carried, Failed]))
        }
        (RowKind::Parallel, ..) => {
            format!("{all} {}", if all == 1 { "branch" } else { "branches" })
        }
        (RowKind::Each, ..) => counted(all, "item"),
        _ => return String::new(),
    };
    match count(&[Failed]) {
        0 => tally,
        failed => format!("{tally}, {failed} failed"),
    }
}

/// `12 stages, 2 carried, 1 failed, 3 send-backs`. A flow counts visits instead, and names its
/// loops that did not converge.
pub fn run_counts(outline: &Outline) -> String {
    let root = outline.root();
    let summary = &root.run.summary;
    let stages = |is: fn(&StageSummary) -> bool| outline.stages().filter(|it| is(it.2)).count();
    let visits = || summary.visits.ended();
    let (all, failed) = if summary.is_of_flow_file() {
        (counted(visits().count(), "visit"), visits().filter(|visit| visit.has_failed()).count())
    } else {
        let failed = stages(|stage| stage.ending.as_ref().is_some_and(|end| !end.is_success()));
        (counted(outline.stages().count(), "stage"), failed)
    };
    let carried = stages(|stage| stage.carried_from.is_some());
    let is_lost = |visit: &&VisitSummary| matches!(visit.copy, Some(CopyOutcome::NotLanded { .. }));
    let lost = summary.visits.iter().filter(is_lost).count();
    let counts = [
        Some(all),
        (carried > 0).then(|| format!("{carried} carried")),
        (failed > 0).then(|| format!("{failed} failed")),
        (lost > 0).then(|| format!("{lost} not landed")),
        (root.send_backs > 0).then(|| counted(root.send_backs, "send-back")),
    ];
    let unconverged = visits().filter(|visit| visit.is_unconverged());
    let unconverged = unconverged.map(|visit| format!("{} not converged", visit.path));
    counts.into_iter().flatten().chain(unconverged).collect::<Vec<_>>().join(", ")
}

pub fn state_glyph(state: RowState) -> char {
    match state {
        Waiting => '○',
        Running => '●',
        Done | Carried => '✓',
        Failed => '✗',
        Unfinished => '?',
        Skipped => '–',
    }
}

pub fn state_name(state: RowState) -> &'static str {
    match state {
        Waiting => "waiting",
        Running => "running",
        Done => "done",
        Carried => "carried",
        Failed => "failed",
        Unfinished => "unfinished",
        Skipped => "skipped",
    }
}
