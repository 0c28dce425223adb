//! Working out each row's state, cost and note, from its own events and the rows inside it.

use lockgate_record::{Cause, EventTime, PlanShape};

use super::RowState::{self, *};
use super::{OutlineRow, RowKind, children};
use crate::describe;
use crate::text::counted;

pub fn settle(rows: &mut [OutlineRow], now: Option<EventTime>) {
    let last_known = now
        .or_else(|| rows.iter().filter_map(|row| row.trace.last_event).max_by_key(|time| time.0));
    for at in (0..rows.len()).rev() {
        rows[at].state = state(&rows[at], &parts(rows, at));
        start_counting(&mut rows[at], last_known);
        for child in children(rows, at) {
            let OutlineRow { span, tokens, send_backs, .. } = rows[child];
            let row = &mut rows[at];
            row.span = row.span.into_iter().chain(span).reduce(spanning);
            row.tokens.add(tokens);
            row.send_backs += send_backs;
        }
    }
    if now.is_none() && rows[0].state != Done && rows[0].state != Failed {
        rows[0].state = Unfinished;
    }
    // Nothing more will happen inside what is over.
    for at in 0..rows.len() {
        let is_over = !matches!(rows[at].state, Waiting | Running);
        let has_chosen = parts(rows, at).iter().any(|state| *state != Waiting);
        for child in children(rows, at) {
            let row = &mut rows[child];
            row.state = match row.state {
                Waiting if is_over || (row.kind == RowKind::Untaken && has_chosen) => Skipped,
                Running if is_over => Unfinished,
                state => state,
            };
        }
        rows[at].note = note(&rows[at], &parts(rows, at));
    }
}

/// The states of the rows whose endings make up this one's. A subflow's failure is only an answer.
fn parts(rows: &[OutlineRow], at: usize) -> Vec<RowState> {
    let counts = |child: &&OutlineRow| match child.kind {
        RowKind::Untaken => false,
        RowKind::Run => rows[at].kind == RowKind::Each,
        _ => true,
    };
    let state = |child: &OutlineRow| {
        let ends_branch =
            rows[at].kind == RowKind::Branch && child.inside.end == rows[at].inside.end;
        let has_ended = child.flow_visit.is_some_and(|visit| visit.end.is_some());
        let is_absorbed =
            has_ended && child.node.is_some_and(|node| node.continues) && !ends_branch;
        if child.state == Failed && is_absorbed { Done } else { child.state }
    };
    children(rows, at).iter().map(|&child| &rows[child]).filter(counts).map(state).collect()
}

/// The cause and the reason of a failure that is recorded for the row itself.
fn failure<'a>(row: &OutlineRow<'a>) -> Option<(String, Option<&'a str>)> {
    if let Some(end) = row.flow_visit.and_then(|visit| visit.end.as_ref()) {
        return (!end.ok).then(|| match &end.error {
            Some(error) => (error.kind.clone(), Some(&*error.message)),
            None => ("failed".into(), None),
        });
    }
    let ending = match row.kind {
        RowKind::Run => row.trace.summary.ending.as_ref(),
        _ => row.stage.and_then(|stage| stage.ending.as_ref()),
    };
    ending
        .filter(|ending| ending.cause != Cause::Success)
        .or(row.visit.and_then(|visit| visit.failure.as_ref()))
        .map(|ending| (ending.cause.to_string(), ending.reason.as_deref()))
}

fn state(row: &OutlineRow, parts: &[RowState]) -> RowState {
    if let Some(visit) = row.flow_visit {
        return match visit.end {
            _ if failure(row).is_some() => Failed,
            // A signal or a budget ends a run without ending the visits that are open.
            None if row.trace.summary.ending.is_some() && parts.contains(&Failed) => Failed,
            None => Running,
            Some(_) if visit.is_carried() => Carried,
            Some(_) => Done,
        };
    }
    let own = row.stage.map(|stage| match stage {
        _ if stage.carried_from.is_some() => Carried,
        _ if stage.ending.is_some() => Done,
        _ => Running,
    });
    let all = |state| parts.iter().chain(&own).all(|part| *part == state);
    let any = |state| parts.iter().chain(&own).any(|part| *part == state);
    let is_open = match row.kind {
        RowKind::Run => row.trace.summary.ending.is_none(),
        RowKind::Loop | RowKind::Each => !row.visit.is_some_and(|visit| visit.is_closed),
        RowKind::Choice => parts.is_empty(),
        _ => false,
    };
    match row.kind {
        _ if failure(row).is_some() => Failed,
        RowKind::Run if is_open => Running,
        RowKind::Run if row.depth == 0 || !all(Carried) => Done,
        // A fan-out's other items go on after one has failed.
        RowKind::Each if is_open && row.visit.is_some() => Running,
        _ if all(Waiting) => Waiting,
        _ if any(Running) => Running,
        _ if any(Failed) => Failed,
        _ if is_open || any(Waiting) => Running,
        _ if all(Carried) => Carried,
        _ => Done,
    }
}

/// Sets the row's own cost. What was carried has none.
fn start_counting(row: &mut OutlineRow, last_known: Option<EventTime>) {
    let summary = &row.trace.summary;
    let (start, end) = match row.stage {
        Some(stage) if stage.carried_from.is_none() => {
            (row.tokens, row.send_backs) = (stage.tokens, stage.send_backs.len());
            (Some(stage.started_at), stage.ended_at)
        }
        None if row.kind == RowKind::Run && row.state != Carried => {
            (summary.started_at, summary.ended_at)
        }
        _ => (None, None),
    };
    row.span = start.zip(end.or(last_known));
}

fn spanning(one: (EventTime, EventTime), other: (EventTime, EventTime)) -> (EventTime, EventTime) {
    (EventTime(one.0.0.min(other.0.0)), EventTime(one.1.0.max(other.1.0)))
}

fn note(row: &OutlineRow, parts: &[RowState]) -> String {
    let attempts = row.stage.map_or(1, |stage| stage.at.retry);
    match (row.state, failure(row), row.stage) {
        (Waiting, ..) => row.node.map(|node| node.note.clone()).unwrap_or_default(),
        (Skipped, ..) => String::new(),
        (Carried, ..) => "carried".into(),
        (Unfinished, ..) => "never ended".into(),
        // The row inside that failed gives the reason.
        (_, Some((cause, _)), _) if parts.contains(&Failed) && row.kind == RowKind::Run => cause,
        (_, Some((cause, reason)), _) if !parts.contains(&Failed) => match reason {
            Some(reason) => format!("{cause}: {}", describe::quote(reason)),
            None => cause,
        },
        (Running, _, Some(stage)) if stage.ending.is_none() => {
            let activity = row.visit.map_or("", |visit| &visit.activity);
            if attempts > 1 { format!("attempt {attempts}, {activity}") } else { activity.into() }
        }
        _ => {
            let count = if attempts > 1 { counted(attempts, "attempt") } else { tally(row, parts) };
            // A case that has nodes has a row of its own.
            let visit = row.flow_visit.filter(|_| row.kind != RowKind::Choice || parts.is_empty());
            let notes = [
                Some(count).filter(|count| !count.is_empty()),
                visit.and_then(describe::outcome),
                row.visit.and_then(|visit| visit.not_landed.clone()),
            ];
            notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
        }
    }
}

/// How far a container has got with its repeats, branches or items.
fn tally(row: &OutlineRow, parts: &[RowState]) -> String {
    let count = |states: &[RowState]| parts.iter().filter(|part| states.contains(part)).count();
    let (all, failed) = (parts.len(), count(&[Failed]));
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
    if failed > 0 { format!("{tally}, {failed} failed") } else { tally }
}
