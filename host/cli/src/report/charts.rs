//! The timeline and the tokens, as tables of bars. The bars are SVG, since the page allows no inline style.

use std::cmp::Reverse;

use lockgate_record::{Event, EventTime, Outline, OutlineRow};
use maud::{Markup, html};

use super::excerpt::Text;
use super::stage::link;
use crate::describe;
use crate::describe::outline::{stage_title, state_name};
use crate::text::counted;

/// The chart of tokens shows this many stages, and folds the others away.
const MOST_COSTLY: usize = 12;

pub fn timeline(outline: &Outline) -> Markup {
    let mut bars: Vec<_> = outline
        .stages()
        .filter_map(|(at, row, stage)| {
            // A choice's row spans its alternative too.
            let (start, last_known) = row.span.filter(|_| stage.carried_from.is_none())?;
            Some((at, row, start, stage.ended_at.unwrap_or(last_known), stage.ended_at))
        })
        .collect();
    bars.sort_by_key(|(_, _, start, ..)| *start);
    let Some((first, last)) = outline.root().span.filter(|_| !bars.is_empty()) else {
        return html! { p.quiet { "No stage ran." } };
    };
    let whole = last.milliseconds_since(first).max(1);
    let offset = |time: EventTime| time.milliseconds_since(first) as f64 / whole as f64;
    html! {
        table.chart {
            tr {
                th {}
                th { div.axis { @for quarter in 0..4 { span { (describe::time(whole * quarter / 4)) } } } }
                th.figure { (describe::time(whole)) }
            }
            @for (at, row, start, end, ended_at) in bars {
                tr {
                    (label(at, row))
                    td.track { svg {
                        rect.(state_name(row.own_state())) x=(percent(offset(start))) width=(percent((offset(end) - offset(start)).max(0.002))) height="11" {}
                        @for time in send_backs(row) { rect.mark x=(percent(offset(time))) width="3" height="11" {} }
                    } }
                    td.figure { (describe::duration(Some(start), ended_at)) }
                }
            }
        }
        @if outline.root().send_backs > 0 { p.quiet { "An amber mark is a send-back." } }
    }
}

fn send_backs(row: &OutlineRow) -> Vec<EventTime> {
    let entries = row.entries().iter();
    entries
        .filter(|entry| matches!(entry.event, Event::SentBack { .. }))
        .map(|entry| entry.ts)
        .collect()
}

/// Charts each stage's own tokens, without those of the runs that it called.
pub fn tokens(outline: &Outline) -> Markup {
    let mut spent: Vec<_> = outline.stages().filter(|(.., stage)| stage.tokens.total > 0).collect();
    spent.sort_by_key(|(.., stage)| Reverse(stage.tokens.total));
    let Some(most) = spent.first().map(|(.., stage)| stage.tokens.total) else {
        return html! { p.quiet { "No model reported any." } };
    };
    let table = |range: std::ops::Range<usize>| {
        html! {
            table.chart {
                @for (at, row, stage) in &spent[range] {
                    tr {
                        (label(*at, row))
                        td { svg { rect.spent width=(percent(stage.tokens.total as f64 / most as f64)) height="11" {} } }
                        td.figure { (describe::token_count(stage.tokens).trim_end_matches(" tokens")) }
                        @if let Some(cost) = describe::known_cost(stage.tokens) { td.figure { (cost) } }
                    }
                }
            }
        }
    };
    let shown = spent.len().min(MOST_COSTLY);
    html! {
        (table(0..shown))
        @if shown < spent.len() {
            details { summary { (counted(spent.len() - shown, "more stage")) } (table(shown..spent.len())) }
        }
    }
}

fn label(at: usize, row: &OutlineRow) -> Markup {
    html! { td.label { a href=(link(at)) { (Text(&stage_title(row))) } } }
}

fn percent(fraction: f64) -> String {
    format!("{:.2}%", fraction.clamp(0.0, 1.0) * 100.0)
}
