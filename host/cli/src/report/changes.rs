//! What the run left in its view of the workspace, as a diff.

use std::io;

use lockgate_record::{Run, ViewChange};
use lockgate_workspace::{Changes, PatchLine, PatchSink};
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
    if !run.state.is_over() {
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
    let mut shown = Vec::new();
    let mut bytes = 0;
    for &change in files.iter().take(MAX_FILES) {
        if bytes > MAX_BYTES {
            break;
        }
        let diff = diff(&changes, change);
        let risk = risky.iter().find(|(path, _)| *path == change.path);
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
    let mut patch = BoundedPatch { lines: Vec::new(), room: MAX_FILE_BYTES };
    let written = changes.write_patch(std::slice::from_ref(change), &mut patch);
    let is_header = |kind: &PatchLine| {
        matches!(kind, PatchLine::Header | PatchLine::OldPath | PatchLine::NewPath)
    };
    let mut lines = patch.lines.iter().skip_while(|(kind, _)| is_header(kind)).peekable();
    html! {
        @if written.as_ref().is_ok_and(|lacking| !lacking.is_empty()) {
            p.cut { "The run's copy of it is missing or damaged." }
        } @else if lines.peek().is_some_and(|(kind, _)| *kind == PatchLine::Binary) {
            p.cut { "It is not text, and is left out." }
        } @else {
            pre.diff { @for (kind, text) in lines { span.(class(*kind)) { (Text(text)) } } }
            @if written.is_err() { p.cut { "The rest is left out. " (SEE_ALL) } }
        }
    }
}

fn class(kind: PatchLine) -> &'static str {
    match kind {
        PatchLine::Added | PatchLine::NewPath => "added",
        PatchLine::Removed | PatchLine::OldPath => "removed",
        PatchLine::HunkStart => "quiet",
        PatchLine::Unchanged | PatchLine::Header | PatchLine::NoNewline | PatchLine::Binary => {
            "same"
        }
    }
}

/// The start of one file's patch. It fails when it is full, which ends the work on that file too.
struct BoundedPatch {
    lines: Vec<(PatchLine, String)>,
    room: usize,
}

impl PatchSink for BoundedPatch {
    fn line(&mut self, kind: PatchLine, text: &str) -> io::Result<()> {
        let kept = &text.as_bytes()[..text.len().min(self.room)];
        self.room -= kept.len();
        if !kept.is_empty() {
            self.lines.push((kind, String::from_utf8_lossy(kept).into()));
        }
        if kept.len() < text.len() { Err(io::ErrorKind::WriteZero.into()) } else { Ok(()) }
    }
}
