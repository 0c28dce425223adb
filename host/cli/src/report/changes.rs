//! What the run left in its view of the workspace, as a diff.

use lockgate_record::{Run, RunState, ViewChange};
use lockgate_workspace::Changes;
use maud::{Markup, html};

use super::excerpt::Text;
use crate::describe;
use crate::text::counted;

const MAX_FILE_BYTES: usize = 64 << 10;
const MAX_BYTES: usize = 2 << 20;
const MAX_FILES: usize = 500;
/// With more files than this, each starts folded.
const MAX_OPEN: usize = 10;

pub fn changes(run: &Run) -> Markup {
    if !matches!(run.state, RunState::Ended | RunState::Crashed) {
        return html! { p.quiet { "A run's changes are gathered when it ends." } };
    }
    let mut changes = match Changes::of(run) {
        Ok(changes) => changes,
        Err(error) => {
            return html! { p.cut { "They cannot be shown: " (Text(&error.to_string())) "." } };
        }
    };
    // Otherwise the patch would name the folders above the workspace.
    changes.workspace = None;
    let risky = changes.risky(&changes.all, &Default::default());
    let files: Vec<&ViewChange> = changes.all.iter().filter(|change| change.is_of_file()).collect();
    let (mut shown, mut bytes) = (Vec::new(), 0);
    for &change in files.iter().take(MAX_FILES) {
        if bytes > MAX_BYTES {
            break;
        }
        let (diff, risk) =
            (diff(&changes, change), risky.iter().find(|(path, _)| *path == change.path));
        bytes += diff.0.len();
        shown.push(html! {
            details.stage open[files.len() <= MAX_OPEN] {
                summary {
                    b { (Text(&change.path)) }
                    span.note { @if change.before.is_none() { "new" } @else if change.after.is_none() { "removed" } }
                    @if let Some((_, kind)) = risk { span.badge.unfinished { (kind) } }
                }
                div.body { (diff) }
            }
        });
    }
    let left_out = files.len() - shown.len();
    html! {
        @if files.is_empty() { p.quiet { "The run changed no file." } }
        @for file in shown { (file) }
        @for line in describe::unlanded(run, &changes.unlanded) { p.cut { (Text(&line)) } }
        @if left_out > 0 { p.cut { "Left out: " (counted(left_out, "more file")) ". " (SEE_ALL) } }
    }
}

const SEE_ALL: &str = "`lockgate run diff` prints it all.";

fn diff(changes: &Changes, change: &ViewChange) -> Markup {
    // Writing fails when this is full, which ends the work too.
    let mut buffer = vec![0; MAX_FILE_BYTES];
    let mut room = buffer.as_mut_slice();
    let written = changes.write_patch(std::slice::from_ref(change), &mut room);
    let length = MAX_FILE_BYTES - room.len();
    let patch = String::from_utf8_lossy(&buffer[..length]);
    let is_header = |line: &&str| !line.starts_with("@@") && *line != "GIT binary patch";
    let mut lines =
        patch.split_inclusive('\n').skip_while(|line| is_header(&line.trim_end())).peekable();
    let class = |line: &str| match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        Some('@') => "quiet",
        _ => "same",
    };
    html! {
        @if written.as_ref().is_ok_and(|lacking| !lacking.is_empty()) {
            p.cut { "The run's copy of it is missing or damaged." }
        } @else if lines.peek().is_some_and(|line| line.starts_with("GIT")) {
            p.cut { "It is not text, and is left out." }
        } @else {
            pre.diff { @for line in lines { span.(class(line)) { (Text(line)) } } }
            @if written.is_err() { p.cut { "The rest is left out. " (SEE_ALL) } }
        }
    }
}
