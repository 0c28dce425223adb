//! Bringing a frame within a height, by leaving out what is furthest from the action.

use lockgate_record::{Outline, RowState};

use super::frame::{self, FrameLine, Unfold};
use crate::describe::outline::state_name;

/// Draws the outline in at most `height` lines, unfolded as far as that height and `most` allow.
pub fn fitted(outline: &Outline, most: Unfold, height: usize) -> Vec<FrameLine> {
    let whole = frame::lines(outline, most);
    if whole.len() <= height {
        return whole;
    }
    let lines = frame::lines(outline, Unfold::Active);
    let is_shown = choose(&lines, height);
    let mut fitted = Vec::new();
    let mut lines = lines.into_iter().zip(is_shown).peekable();
    while let Some((line, is_shown)) = lines.next() {
        let mut gap = vec![line];
        while let Some((line, _)) = lines.next_if(|(_, is_next_shown)| !is_shown && !is_next_shown)
        {
            gap.push(line);
        }
        fitted.push(if gap.len() == 1 { gap.remove(0) } else { stand_in(&gap) });
    }
    fitted.truncate(height);
    fitted
}

/// Chooses the lines to show. Each stretch of the others will take one line.
fn choose(lines: &[FrameLine], height: usize) -> Vec<bool> {
    let is_active = |line: &FrameLine| {
        matches!(line.state, Some(RowState::Running | RowState::Failed | RowState::Unfinished))
    };
    let mut active: Vec<usize> = (1..lines.len()).filter(|&at| is_active(&lines[at])).collect();
    if active.is_empty() {
        active.push(lines.len() - 1);
    }
    let distance = |at: usize| {
        let next = active.partition_point(|&other| other < at);
        let near = &active[next.saturating_sub(1)..active.len().min(next + 1)];
        near.iter().map(|other| other.abs_diff(at)).min()
    };
    let mut wanted: Vec<usize> = (0..lines.len()).collect();
    wanted.sort_by_cached_key(|&at| {
        (at > 0, distance(at), lines[at].state != Some(RowState::Running))
    });

    let mut is_shown = vec![false; lines.len()];
    let mut used = 1;
    for at in wanted {
        // It takes the place of its stretch's line, and leaves a stretch on each hidden side.
        let sides = [at.wrapping_sub(1), at + 1];
        used += sides.iter().filter(|&&side| is_shown.get(side) == Some(&false)).count();
        if used > height && at > 0 {
            break;
        }
        is_shown[at] = true;
    }
    is_shown
}

/// The one line that stands for a stretch of hidden lines: `⋮ 12 done, 3 waiting`.
fn stand_in(gap: &[FrameLine]) -> FrameLine {
    use RowState::*;
    let counts = [Failed, Unfinished, Running, Carried, Done, Waiting, Skipped].map(|state| {
        let count = gap.iter().filter(|line| line.state == Some(state)).count();
        (count > 0).then(|| format!("{count} {}", state_name(state)))
    });
    let counts: Vec<String> = counts.into_iter().flatten().collect();
    let note = if counts.is_empty() { format!("{} more", gap.len()) } else { counts.join(", ") };
    let depth = gap.iter().map(|line| line.depth).min().unwrap_or(0);
    FrameLine::bare(depth, '⋮', String::new(), note)
}
