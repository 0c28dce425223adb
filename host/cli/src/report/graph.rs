//! The graph, as boxes in boxes: steps go along, and what ran at once is stacked.

use maud::{Markup, html};

use super::excerpt::Text;
use super::stage::link;
use crate::outline::{Outline, OutlineRow, RowKind, RowState, children};

/// What is deeper is drawn in a row, since browsers and stacks both limit nesting.
const MAX_DEPTH: usize = 24;
/// More branches than this are set out in rows, with no arrows between them.
const MAX_STACKED: usize = 4;

pub fn graph(outline: &Outline) -> Markup {
    html! { div.graph { (contents(&outline.rows, 0)) } }
}

fn node(rows: &[OutlineRow], at: usize) -> Markup {
    let row = &rows[at];
    let is_box = !row.inside.is_empty() && row.depth <= MAX_DEPTH;
    // A child run of one plain stage is drawn as that stage, under the run's name.
    let only = (row.kind == RowKind::Run && row.inside.len() == 1).then_some(at + 1);
    html! {
        @if let Some(only) = only { (chip(&rows[only], &row.name, only)) }
        @else if is_box {
            div.box.(row.state.word()) { (chip(row, &row.name, at)) (contents(rows, at)) }
        } @else { (chip(row, &row.name, at)) }
    }
}

fn contents(rows: &[OutlineRow], at: usize) -> Markup {
    let row = &rows[at];
    let inside =
        if row.depth < MAX_DEPTH { children(rows, at) } else { row.inside.clone().collect() };
    let layout = match row.kind {
        RowKind::Run | RowKind::Sequence | RowKind::Branch | RowKind::Loop => "steps",
        RowKind::Parallel | RowKind::Choice if inside.len() <= MAX_STACKED => "stack",
        _ => "many",
    };
    html! { div.(layout) { @for child in inside { div.step { (node(rows, child)) } } } }
}

fn chip(row: &OutlineRow, name: &str, at: usize) -> Markup {
    let time = row.time();
    let note =
        if row.state == RowState::Failed { row.note.split(':').next() } else { Some(&*row.note) };
    let facts: Vec<&str> =
        note.into_iter().chain([&*time]).filter(|fact| !fact.is_empty()).collect();
    html! {
        a.chip.(row.state.word()) href=[row.stage.map(|_| link(at))] {
            (glyph(row.state)) " " (Text(name))
            @if !facts.is_empty() { " " small { (Text(&facts.join(" · "))) } }
        }
    }
}

pub fn glyph(state: RowState) -> Markup {
    html! { span.glyph.(state.word()) title=(state.word()) { (state.glyph()) } }
}
