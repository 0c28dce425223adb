//! What each reply of a stage's model used and cost.

use lockgate_record::{Entry, Event, ModelTurn};
use maud::{Markup, html};

use super::excerpt::Text;
use crate::describe::{self, grouped};
use crate::text::counted;

const MAX_TURNS: usize = 500;

/// Shows nothing if no reply has a count or a cost.
pub fn turns(entries: &[Entry]) -> Markup {
    let turns = entries.iter().filter_map(|entry| match &entry.event {
        Event::Turn(turn) => Some(turn),
        _ => None,
    });
    let turns: Vec<&ModelTurn> = turns.collect();
    html! {
        @if turns.iter().any(|turn| turn.usage.is_some() || turn.cost.is_some()) {
            details {
                summary { "Cost of " (counted(turns.len(), "turn")) }
                table.list {
                    tr { @for heading in ["Turn", "Model", "Input", "Cached", "Output", "Cost"] { th { (heading) } } }
                    @for (number, turn) in (1..).zip(&turns).take(MAX_TURNS) { (row(number, turn)) }
                }
                @if turns.len() > MAX_TURNS { p.cut { "Left out: " (counted(turns.len() - MAX_TURNS, "more turn")) "." } }
            }
        }
    }
}

fn row(number: usize, turn: &ModelTurn) -> Markup {
    let tokens = turn.tokens();
    html! {
        tr {
            td { (number) @if turn.summary { " (summary)" } }
            td { (Text(&turn.model)) }
            @for count in [tokens.input.saturating_add(tokens.cache_write), tokens.cache_read, tokens.output] {
                td { @if turn.usage.is_some() { (grouped(count)) } }
            }
            td { (describe::known_cost(tokens).unwrap_or("unknown".into())) }
        }
    }
}
