//! The graph, as boxes in boxes: steps go along, and what ran at once is stacked.

use lockgate_record::{Outline, RowKind, RowState};
use maud::{Markup, html};

use super::excerpt::Text;
use super::stage::link;
use crate::describe::outline::{row_name, row_note, row_time, state_glyph, state_name};

/// What is deeper is drawn in a row, since browsers and stacks both limit nesting.
const MAX_DEPTH: usize = 24;
/// More branches than this are set out in rows, with no arrows between them.
const MAX_STACKED: usize = 4;

pub fn graph(outline: &Outline) -> Markup {
    html! { div.graph { (contents(outline, 0)) } }
}

fn node(outline: &Outline, at: usize) -> Markup {
    let row = &outline.rows[at];
    let name = row_name(row);
    let is_box = !row.inside.is_empty() && row.depth <= MAX_DEPTH;
    // A child run of one plain stage is drawn as that stage, under the run's name.
    let only = (row.kind == RowKind::Run && row.inside.len() == 1).then_some(at + 1);
    html! {
        @if let Some(only) = only { (chip(outline, only, &name)) }
        @else if is_box {
            div.box.(state_name(row.state)) { (chip(outline, at, &name)) (contents(outline, at)) }
        } @else { (chip(outline, at, &name)) }
    }
}

fn contents(outline: &Outline, at: usize) -> Markup {
    let row = &outline.rows[at];
    let inside =
        if row.depth < MAX_DEPTH { outline.children(at) } else { row.inside.clone().collect() };
    let layout = match row.kind {
        RowKind::Run | RowKind::Sequence | RowKind::Branch | RowKind::Loop => "steps",
        RowKind::Parallel | RowKind::Choice if inside.len() <= MAX_STACKED => "stack",
        _ => "many",
    };
    html! { div.(layout) { @for child in inside { div.step { (node(outline, child)) } } } }
}

fn chip(outline: &Outline, at: usize, name: &str) -> Markup {
    let row = &outline.rows[at];
    let note = row_note(outline, at);
    // A failure's reason is too long for a chip.
    let note = if row.state == RowState::Failed { note.gist } else { note.to_string() };
    let facts: Vec<String> =
        [note, row_time(row)].into_iter().filter(|fact| !fact.is_empty()).collect();
    html! {
        a.chip.(state_name(row.state)) href=[row.stage.map(|_| link(at))] {
            (glyph(row.state)) " " (Text(name))
            @if !facts.is_empty() { " " small { (Text(&facts.join(" · "))) } }
        }
    }
}

pub fn glyph(state: RowState) -> Markup {
    html! { span.glyph.(state_name(state)) title=(state_name(state)) { (state_glyph(state)) } }
}
