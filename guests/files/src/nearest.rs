//! The part of a file that is most like a text that is not in it.

use std::collections::HashMap;

const MAX_SHOWN_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 300;
/// Lines that are less alike than this, from 0 to 1, have nothing to do with each other.
const LEAST_LIKENESS: f64 = 0.3;

/// A sentence and the lines of `text` that are nearest to `wanted`, or nothing if none is near.
pub fn nearest(text: &str, wanted: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let wanted: Vec<&str> = wanted.lines().take(MAX_SHOWN_LINES).map(str::trim).collect();
    let Some(first) = by_equal_lines(&lines, &wanted).or_else(|| by_likeness(&lines, &wanted))
    else {
        return String::new();
    };
    let shown: Vec<&str> =
        lines[first..].iter().take(wanted.len()).copied().map(start_of).collect();
    format!(" The nearest text starts at line {}:\n{}", first + 1, shown.join("\n"))
}

/// Each line that is wanted, whatever its indentation, votes for where the text would start.
fn by_equal_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let mut votes: HashMap<usize, usize> = HashMap::new();
    for (at, line) in lines.iter().map(|line| line.trim()).enumerate() {
        for (offset, _) in wanted.iter().enumerate().filter(|(_, wanted)| **wanted == line) {
            *votes.entry(at.saturating_sub(offset)).or_default() += line.len();
        }
    }
    // A closing brace is no evidence.
    let least = wanted.iter().map(|line| line.len()).sum::<usize>() / 4;
    let best = votes.into_iter().max_by_key(|&(first, bytes)| (bytes, std::cmp::Reverse(first)));
    best.filter(|(_, bytes)| *bytes > least).map(|(first, _)| first)
}

/// Goes by the line that is most like the longest of those wanted.
fn by_likeness(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let (offset, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.len())?;
    let likeness =
        lines.iter().map(|line| strsim::sorensen_dice(start_of(line), start_of(longest)));
    let (at, most) = likeness.enumerate().rev().max_by(|one, other| one.1.total_cmp(&other.1))?;
    (most >= LEAST_LIKENESS).then_some(at.saturating_sub(offset))
}

fn start_of(line: &str) -> &str {
    &line[..line.floor_char_boundary(MAX_LINE_BYTES)]
}
