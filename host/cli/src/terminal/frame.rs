//! An outline as lines of text.

use console::{Style, Term};
use lockgate_record::{Outline, OutlineRow, RowKind, RowState};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::describe;
use crate::describe::outline::{row_name, row_note, row_time, run_counts, state_glyph};
use crate::text::{counted, one_line};

/// In a wider frame, it is hard to follow a line from its name to its figures.
const MAX_WIDTH: usize = 100;
/// Rows that are deeper than this are indented no further.
const MAX_DEPTH: usize = 12;
/// Figures are dropped where they would leave a name less room than this.
const MIN_TEXT_WIDTH: usize = 24;
/// A stage shows only this many of its latest send-backs.
const MAX_SEND_BACKS: usize = 3;

/// One line of a frame. Its text is as the run gave it, and is made printable when it is painted.
pub struct FrameLine {
    pub depth: usize,
    /// The state of the line's row. A send-back has none, and nor has a line that stands for others.
    pub state: Option<RowState>,
    pub glyph: char,
    pub name: String,
    pub note: String,
    pub time: String,
    pub tokens: String,
    pub cost: String,
}

/// Which containers show what is inside them.
#[derive(Clone, Copy, PartialEq)]
pub enum Unfold {
    All,
    /// Containers that are running, have failed or are still to come show their contents.
    Unsettled,
    /// Only containers that are running or have failed show their contents.
    Active,
}

impl FrameLine {
    pub fn bare(depth: usize, glyph: char, name: String, note: String) -> Self {
        let (time, tokens, cost) = Default::default();
        Self { depth, state: None, glyph, name, note, time, tokens, cost }
    }
}

pub fn lines(outline: &Outline, open: Unfold) -> Vec<FrameLine> {
    let mut lines = Vec::new();
    let mut at = 0;
    while let Some(row) = outline.rows.get(at) {
        let is_open = match row.state {
            _ if at == 0 => true,
            RowState::Running | RowState::Failed | RowState::Unfinished => true,
            RowState::Waiting => open != Unfold::Active,
            // A child run of one plain stage would say the same thing twice.
            RowState::Done | RowState::Carried => {
                let is_plain =
                    row.kind == RowKind::Run && row.inside.len() == 1 && row.send_backs == 0;
                open == Unfold::All && !is_plain
            }
            RowState::Skipped => false,
        };
        let note = match at {
            0 => run_counts(outline),
            _ if is_open => row_note(outline, at).to_string(),
            _ => folded_note(outline, at),
        };
        lines.push(FrameLine {
            state: Some(row.state),
            time: row_time(row),
            tokens: describe::token_count(row.tokens),
            cost: describe::known_cost(row.tokens).unwrap_or_default(),
            ..FrameLine::bare(row.depth, state_glyph(row.state), row_name(row), note)
        });
        let send_backs = row.stage.map_or(&[][..], |stage| &stage.send_backs);
        for (check, reason) in &send_backs[send_backs.len().saturating_sub(MAX_SEND_BACKS)..] {
            lines.push(FrameLine::bare(
                row.depth + 1,
                '↩',
                format!("{check}:"),
                describe::quote(reason),
            ));
        }
        at = if is_open { at + 1 } else { row.inside.end };
    }
    let cut = outline.is_cut.then(|| "The rest is too much to draw.".into());
    lines.extend(cut.map(|piece| FrameLine::bare(1, '⋮', String::new(), piece)));
    lines
}

/// The note of a folded row, with the facts that its hidden rows would have shown.
fn folded_note(outline: &Outline, at: usize) -> String {
    let row = &outline.rows[at];
    let mut inside = outline.children(at).into_iter().map(|child| &outline.rows[child]);
    let is_alternative =
        |child: &&OutlineRow| child.kind != RowKind::Run && !child.kind.is_untaken();
    let taken = inside.find(is_alternative).filter(|_| row.kind == RowKind::Choice);
    let hidden = row.send_backs.saturating_sub(row.stage.map_or(0, |stage| stage.send_backs.len()));
    let notes = [
        taken.map(|taken| format!("chose {}", taken.name)),
        Some(row_note(outline, at).to_string()).filter(|note| !note.is_empty()),
        (hidden > 0).then(|| counted(hidden, "send-back")),
    ];
    notes.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Whether `term` is a terminal that takes escape sequences.
pub fn is_capable(term: &Term) -> bool {
    term.is_term() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn has_colour(term: &Term) -> bool {
    is_capable(term) && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Draws each line within `width` columns, with its figures at the right.
pub fn paint(lines: &[FrameLine], width: usize, colour: bool) -> Vec<String> {
    let width = width.min(MAX_WIDTH);
    let widest = |cell: fn(&FrameLine) -> usize| lines.iter().map(cell).max().unwrap_or(0);
    let mut room = width.saturating_sub(MIN_TEXT_WIDTH);
    let widths = [
        widest(|it| it.time.len()).max(6),
        widest(|it| it.tokens.len()),
        widest(|it| it.cost.len()),
    ];
    let [time_width, tokens_width, cost_width] = widths.map(|cell| {
        let column = if cell == 0 || cell + 2 > room { 0 } else { cell + 2 };
        room -= column;
        column
    });
    let plain = Style::new().force_styling(colour);
    let painted = lines.iter().map(|line| {
        let cell =
            |text: &str, width| if width == 0 { String::new() } else { format!("{text:>width$}") };
        let figures = cell(&line.time, time_width)
            + &cell(&line.tokens, tokens_width)
            + &cell(&line.cost, cost_width);
        let figures = figures.trim_end();
        let mut room =
            if figures.is_empty() { width } else { width - time_width - tokens_width - cost_width };
        let (of_glyph, of_name, of_note) = styles(line, &plain);
        let mut text = String::new();
        let mut put = |piece: &str, style: &Style| {
            let piece = cut(piece, room);
            room = room.saturating_sub(columns(&piece));
            if !piece.is_empty() {
                text += &style.apply_to(piece).to_string();
            }
        };
        let gap = if line.state.is_some() { "  " } else { " " };
        let spaced = |gap: &str, piece: &str| {
            if piece.is_empty() { String::new() } else { format!("{gap}{}", one_line(piece)) }
        };
        put(&"  ".repeat(line.depth.min(MAX_DEPTH).min(width / 6)), &plain);
        put(&line.glyph.to_string(), &of_glyph);
        put(&spaced(" ", &line.name), &of_name);
        put(&spaced(if line.name.is_empty() { " " } else { gap }, &line.note), &of_note);
        if !figures.is_empty() {
            text += &format!("{}{}", " ".repeat(room), plain.clone().dim().apply_to(figures));
        }
        text
    });
    painted.collect()
}

/// The styles of the line's glyph, name and note.
fn styles(line: &FrameLine, plain: &Style) -> (Style, Style, Style) {
    let style = || plain.clone();
    let name = if line.depth == 0 { style().bold() } else { style() };
    match line.state {
        Some(RowState::Running) => (style().cyan(), style().bold(), style().cyan()),
        Some(RowState::Done) => (style().green(), name, style().dim()),
        Some(RowState::Failed) => (style().red(), style().bold(), style().red()),
        Some(RowState::Unfinished) => (style().yellow(), name, style().yellow()),
        None if !line.name.is_empty() => (style().yellow(), style().yellow(), style()),
        _ => (style().dim(), style().dim(), style().dim()),
    }
}

/// Terminals differ over joined emoji, so this is the wider of the two ways to count.
pub fn columns(text: &str) -> usize {
    text.width().max(text.chars().filter_map(UnicodeWidthChar::width).sum())
}

fn cut(text: &str, room: usize) -> String {
    if columns(text) <= room {
        return text.into();
    }
    // Marks take no column, so the count of characters needs a bound of its own.
    let ends: Vec<usize> = text.char_indices().map(|(end, _)| end).take(4 * room).collect();
    let fitting = ends.partition_point(|&end| columns(&text[..end]) < room);
    ends[..fitting].last().map(|&end| format!("{}…", &text[..end])).unwrap_or_default()
}
