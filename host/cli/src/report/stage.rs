//! Each stage: its attempts, with each output beside its verdict, its transcript and its files.

use std::path::Path;

use lockgate_record::{
    Attempt, Cause, Change, CheckKind, CheckRun, CheckSource, CheckVerdict, Entry, Event,
    FileAccess, Outline, OutlineRow, RowState, StageSummary,
};
use maud::{Markup, html};

use super::excerpt::{ExcerptReader, Text};
use super::graph::glyph;
use super::transcript::transcript;
use super::turns::turns;
use crate::describe;
use crate::describe::outline::{row_note, stage_title, state_name};
use crate::text::counted;

/// All stages share this many bytes of text. The stage that the run failed at gets `MAX_STAGE_ROOM`.
const ROOM: usize = 16 << 20;
const MAX_STAGE_ROOM: usize = 1 << 20;
const MAX_FILES: usize = 200;
/// A run with more stages shows only the failed ones open.
const MAX_OPEN: usize = 12;

pub fn link(row: usize) -> String {
    format!("#stage-{row}")
}

pub fn stages(outline: &Outline, run: &Path) -> Markup {
    let count = outline.stages().count();
    let share = (ROOM / count.max(1)).min(MAX_STAGE_ROOM);
    let failed_stage = outline.failed_stage();
    html! {
        @if count == 0 { p.quiet { "No stage started." } }
        @for (at, row, stage) in outline.stages() {
            @let room = if Some(at) == failed_stage { MAX_STAGE_ROOM } else { share };
            @let has_failed = matches!(row.own_state(), RowState::Failed | RowState::Unfinished);
            details.stage open[has_failed || (count <= MAX_OPEN && !stage.send_backs.is_empty())] {
                summary {
                    (glyph(row.own_state())) " " b { (Text(&stage_title(row))) }
                    span.note { (Text(&row_note(outline, at).to_string())) }
                    span.figure { @if stage.carried_from.is_none() { (describe::stage_duration(stage)) } }
                    span.figure { (describe::token_count(stage.tokens)) }
                    @if let Some(cost) = describe::known_cost(stage.tokens) { span.figure { (cost) } }
                }
                // A browser opens the `details` around what a link leads to.
                div.body id=(&link(at)[1..]) {
                    (body(row, stage, &mut ExcerptReader::new(run.join(row.run.path()), room)))
                }
            }
        }
    }
}

fn body(row: &OutlineRow, stage: &StageSummary, reader: &mut ExcerptReader) -> Markup {
    let entries = row.entries();
    let retry = |entry: &Entry| entry.at.as_ref().map(|at| at.retry);
    // The last attempt is the one that counts, so it has first call on the room.
    let attempts = entries.chunk_by(|one, next| retry(one) == retry(next)).rev();
    let attempts: Vec<Markup> = attempts.map(|own| attempt(own, entries, stage, reader)).collect();
    html! {
        @if let Some(from) = &stage.carried_from {
            p.quiet { "Carried from the run " (Text(from)) ", which did this work." }
        }
        @if let Some(reason) = row.visit.and_then(|visit| visit.not_carried.as_ref()) {
            p.quiet { "Run again: " (Text(reason)) }
        }
        @for attempt in attempts.iter().rev() { (attempt) }
        (transcript(&stage.at, entries, reader))
        (turns(entries))
        @for entry in entries { @if let Event::Files(touched) = &entry.event { (files(touched)) } }
    }
}

fn attempt(
    own: &[Entry],
    all: &[Entry],
    stage: &StageSummary,
    reader: &mut ExcerptReader,
) -> Markup {
    let verdicts: Vec<Markup> = own.iter().filter_map(|entry| verdict(entry, reader)).collect();
    let Some(at) = own.first().and_then(|entry| entry.at.as_ref()) else { return html! {} };
    // The record of a container or of the run goes on after a stage, under its first attempt.
    if verdicts.is_empty()
        && !own.iter().any(|entry| {
            matches!(entry.event, Event::GuestCall { .. } | Event::ExternalCall { .. })
        })
    {
        return html! {};
    }
    html! {
        div.attempt {
            div { h4 { "Attempt " (at.retry) } (output(at, all, stage, reader)) }
            div {
                h4 { "Verdict" }
                @if verdicts.is_empty() { p.quiet { "None was reached." } }
                @for verdict in verdicts { (verdict) }
            }
        }
    }
}

/// The record has the hash of the last output alone. An earlier one is found by its slot's extension.
fn output(
    at: &Attempt,
    entries: &[Entry],
    stage: &StageSummary,
    reader: &mut ExcerptReader,
) -> Markup {
    let extension = entries.iter().find_map(|entry| match &entry.event {
        Event::StageStart(start) => start.slots.get("output")?.as_str()?.rsplit('.').next(),
        _ => None,
    });
    let path = format!("{}/output.{}", at.folder(), extension.unwrap_or_default());
    match &stage.output {
        Some(last) if last.output.path == path => reader.kept(&last.output),
        _ if reader.open(&path).is_some() => reader.file(&path),
        _ => html! { p.quiet { "No output." } },
    }
}

fn verdict(entry: &Entry, reader: &mut ExcerptReader) -> Option<Markup> {
    let quoted = |reason: Option<&String>| html! { @if let Some(reason) = reason { pre { (Text(reason)) } } };
    match &entry.event {
        Event::Chose { chose, reason, .. } => {
            Some(verdict_box(RowState::Done, &format!("chose {chose}"), quoted(Some(reason))))
        }
        Event::SentBack { .. } => {
            Some(html! { div.verdict.unfinished { span.glyph { "↩" } " sent back" } })
        }
        Event::StageEnd { ending, .. } => {
            let state = if ending.is_success() { RowState::Done } else { RowState::Failed };
            // An exhausted stage's reason is the output of the check just above.
            let reason = ending.reason.as_ref().filter(|_| ending.cause != Cause::Exhausted);
            Some(verdict_box(state, &ending.cause.to_string(), quoted(reason)))
        }
        _ => check_verdict(&CheckRun::of(entry)?, reader),
    }
}

fn check_verdict(check: &CheckRun, reader: &mut ExcerptReader) -> Option<Markup> {
    let name = match (check.source, check.verdict()) {
        // That there is an output is plain to see.
        (CheckSource::Check { kind: CheckKind::Output, .. }, CheckVerdict::Passed) => return None,
        (CheckSource::Hook(hook), _) => format!("{hook} hook"),
        (source, _) => source.file_name().unwrap_or_else(|| source.kind_name()),
    };
    let (state, heading) = match check.verdict() {
        CheckVerdict::Passed => (RowState::Done, format!("{name} passed")),
        CheckVerdict::Failed { exit } => (RowState::Failed, format!("{name} failed, exit {exit}")),
        CheckVerdict::Broke => (RowState::Failed, format!("{name} broke")),
    };
    Some(verdict_box(state, &heading, reader.file(check.capture)))
}

fn verdict_box(state: RowState, heading: &str, detail: Markup) -> Markup {
    html! { div.verdict.(state_name(state)) { (glyph(state)) " " (Text(heading)) (detail) } }
}

fn files(FileAccess { read, changed, .. }: &FileAccess) -> Markup {
    let how = |change: &Change| match (&change.before, &change.after) {
        (None, _) => "created",
        (_, None) => "removed",
        _ => "changed",
    };
    let changes = changed.iter().map(|change| (how(change), &change.path));
    let touched = changes.chain(read.iter().map(|file| ("read", &file.path)));
    let left_out = (read.len() + changed.len()).saturating_sub(MAX_FILES);
    html! {
        @if !read.is_empty() || !changed.is_empty() {
            details {
                summary { "Files: " (changed.len()) " changed, " (read.len()) " read" }
                table.list {
                    @for (how, path) in touched.take(MAX_FILES) { tr { td.quiet { (how) } td { code { (Text(path)) } } } }
                }
                @if left_out > 0 { p.cut { "Left out: " (counted(left_out, "more file")) "." } }
            }
        }
    }
}
