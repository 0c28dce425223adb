//! A prompt as lines of text. A flow's or a model's text never starts a line, so it cannot pass for
//! ours.

use console::Style;
use lockgate_runtime::{PromptForm, UserPrompt};

use crate::terminal::frame::columns;
use crate::text::{one_line, printable};

/// A wider line is hard to read.
const MAX_WIDTH: usize = 100;

pub fn lines(prompt: &UserPrompt, width: usize, colour: bool) -> Vec<String> {
    let plain = Style::new().force_styling(colour);
    let bold = plain.clone().bold();
    let dim = plain.clone().dim();
    let mut lines = vec![String::new()];
    let mut put = |first: &str, rest: &str, text: &str, style: &Style| {
        let room = width.min(MAX_WIDTH).saturating_sub(columns(first));
        for (number, line) in wrapped(text, room).into_iter().enumerate() {
            let margin = if number == 0 { first } else { rest };
            lines.push(format!("{margin}{}", style.apply_to(line)));
        }
    };
    for (name, text) in &prompt.reads {
        put("┌ ", "│ ", &one_line(name), &dim);
        put("│ ", "│ ", text, &plain);
        put("└", "", "", &plain);
    }
    let header = prompt.header.as_ref().map(|header| format!(" · {header}")).unwrap_or_default();
    put("? ", "  ", &one_line(&format!("{} asks{header}", prompt.visit)), &plain.clone().cyan());
    put("│ ", "│ ", &prompt.question, &bold);
    if let PromptForm::Options { options, enough, .. } = &prompt.form {
        let options = options.iter().map(|option| (&option.label, option.description.as_ref()));
        for (number, (label, about)) in (1..).zip(options.chain(enough.iter().map(|e| (e, None)))) {
            put(&format!("  {number}. "), "     ", &one_line(label), &plain);
            about.into_iter().for_each(|about| put("     ", "     ", about, &dim));
        }
    }
    put("  ", "  ", &hint(&prompt.form), &dim);
    lines
}

fn hint(form: &PromptForm) -> String {
    let how = match form {
        PromptForm::Options { takes_text: true, .. } => "Type a number or your own answer",
        PromptForm::Options { .. } => "Type a number",
        PromptForm::Confirm => "Type y or n",
        PromptForm::Text => "Type your answer",
    };
    let escape = match form {
        PromptForm::Options { enough: Some(_), .. } => "picks the last",
        _ => "stops the run",
    };
    format!("{how}, then Enter. Esc {escape}.")
}

/// Breaks `text` into printable lines of at most `room` columns, after a space where there is
/// one.
fn wrapped(text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for whole in printable(text.trim_end()).replace('\t', "    ").split('\n') {
        let mut rest = whole;
        loop {
            let end = fitting(rest, room);
            if end == rest.len() {
                break lines.push(rest.into());
            }
            let end = rest[..end].rfind(' ').filter(|&space| space > 0).map_or(end, |at| at + 1);
            lines.push(rest[..end].trim_end().into());
            rest = &rest[end..];
        }
    }
    lines
}

/// The length of the longest start of `text` that fits, which has at least one character.
fn fitting(text: &str, room: usize) -> usize {
    // Marks take no column, so the count of characters needs a bound of its own.
    let ends = text.char_indices().map(|(at, c)| at + c.len_utf8()).take(4 * room + 1);
    let ends: Vec<usize> = ends.collect();
    let count = ends.partition_point(|&end| columns(&text[..end]) <= room);
    ends.get(count.saturating_sub(1)).copied().unwrap_or(0)
}

/// As much of the end of what was typed as fits on one line.
pub fn tail(typed: &str, room: usize) -> &str {
    let starts = typed.char_indices().rev().map(|(at, _)| &typed[at..]).take(4 * room);
    starts.take_while(|end| columns(end) <= room).last().unwrap_or_default()
}
