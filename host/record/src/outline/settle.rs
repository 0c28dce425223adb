//! Working out each row's state and cost, from its own events and the rows inside it.

use super::RowState::{self, *};
use super::{Outline, OutlineRow, RowKind};
use crate::event::EventTime;

pub(super) fn settle(outline: &mut Outline, now: Option<EventTime>) {
    let last_event = || outline.rows.iter().filter_map(|row| row.run.summary.last_event_at).max();
    let last_known = now.or_else(last_event);
    for at in (0..outline.rows.len()).rev() {
        outline.rows[at].state = state(&outline.rows[at], &outline.part_states(at));
        set_own_cost(&mut outline.rows[at], last_known);
        for child in outline.children(at) {
            let OutlineRow { span, tokens, send_backs, .. } = outline.rows[child];
            let row = &mut outline.rows[at];
            row.span = row.span.into_iter().chain(span).reduce(spanning);
            row.tokens.add(tokens);
            row.send_backs += send_backs;
        }
    }
    if now.is_none() && !matches!(outline.root().state, Done | Failed) {
        outline.rows[0].state = Unfinished;
    }
    // Nothing more will happen inside what is over.
    for at in 0..outline.rows.len() {
        let is_over = !matches!(outline.rows[at].state, Waiting | Running);
        let has_chosen = outline.part_states(at).iter().any(|state| *state != Waiting);
        for child in outline.children(at) {
            let row = &mut outline.rows[child];
            row.state = match row.state {
                Waiting if is_over || (row.kind.is_untaken() && has_chosen) => Skipped,
                Running if is_over => Unfinished,
                state => state,
            };
        }
    }
}

fn state(row: &OutlineRow, parts: &[RowState]) -> RowState {
    if let Some(visit) = row.flow_visit {
        return match visit.end {
            _ if row.failure().is_some() => Failed,
            // A signal or a budget ends a run without ending the visits that are open.
            None if row.run.summary.ending.is_some() && parts.contains(&Failed) => Failed,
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
        RowKind::Run => row.run.summary.ending.is_none(),
        RowKind::Loop | RowKind::Each => !row.visit.is_some_and(|visit| visit.is_closed),
        RowKind::Choice => parts.is_empty(),
        _ => false,
    };
    match row.kind {
        _ if row.failure().is_some() => Failed,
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
fn set_own_cost(row: &mut OutlineRow, last_known: Option<EventTime>) {
    let summary = &row.run.summary;
    let (start, end) = match row.stage {
        Some(stage) if stage.carried_from.is_none() => {
            row.tokens = stage.tokens;
            row.send_backs = stage.send_backs.len();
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
    (one.0.min(other.0), one.1.max(other.1))
}
