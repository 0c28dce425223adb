//! `run show`.

use std::collections::HashSet;

use console::Term;
use lockgate_record::{Outline, Plan, ResumeChain, RowKind, RowState, Run, RunTree};
use lockgate_runtime::Home;

use super::{advice, read};
use crate::describe;
use crate::describe::outline::stage_title;
use crate::error::Error;
use crate::json::show::RunShown;
use crate::out::{self, Out};
use crate::terminal::fit;
use crate::terminal::frame::{self, Unfold};
use crate::text::{self, one_line};

/// A longer frame has its finished containers folded, and then its quiet stretches left out.
const MAX_LINES: usize = 200;
const MAX_SEND_BACKS: usize = 10;
const WIDTH_OFF_TERMINAL: usize = 80;

pub fn show(prefix: &str, home: &Home, out: &Out) -> Result<(), Error> {
    let run = read::find(prefix, home)?;
    let chain = ResumeChain::of(&run, &home.runs());
    if out.json {
        return out.print_data(RunShown::new(&run, chain.as_ref()));
    }
    out::print_exact(text(&run, chain.as_ref(), home).as_bytes())
}

/// The text of `run show`. Its only control sequences are the frame's colours.
fn text(run: &Run, chain: Option<&ResumeChain>, home: &Home) -> String {
    let plan = Plan::of_run(&run.folder).unwrap_or_default();
    let tree = RunTree::read(run);
    let outline = Outline::of_run(run, &plan, &tree);
    let term = Term::stdout();
    let width = term.size_checked().map_or(WIDTH_OFF_TERMINAL, |(_, width)| width.into());
    let lines = fit::fitted(&outline, Unfold::All, MAX_LINES);
    let frame = frame::paint(&lines, width, frame::has_colour(&term)).join("\n");

    let mut below = send_backs(&outline, &frame);
    below.push(run_again(&outline));
    below.push(child_runs(&outline));
    below.extend(
        run.summary.start.iter().filter_map(|start| describe::unsafe_exec(&start.unsafe_exec)),
    );
    below.push(describe::denied(&run.summary).join("\n"));
    below.push(describe::pending_changes(run).join("\n"));
    below.extend(advice::failure(run, &tree));
    below.push(advice::next_commands(run, &tree, home));
    below.retain(|paragraph| !paragraph.is_empty());
    format!("{}\n\n{frame}\n\n{}\n", facts(run, chain), text::printable(&below.join("\n\n")))
}

fn facts(run: &Run, chain: Option<&ResumeChain>) -> String {
    let facts = [
        ("Run", Some(run.id.clone())),
        ("Resumes", run.summary.start.as_ref().and_then(|start| start.continued_from.clone())),
        ("Lives", chain.and_then(describe::resume_chain)),
        ("Ending", Some(describe::cause_or_state(run))),
        ("Cost", describe::cost(run.summary.tokens)),
        ("Files", Some(run.folder.display().to_string())),
    ];
    text::table(facts.into_iter().filter_map(|(label, fact)| Some([label.into(), fact?])))
}

/// A paragraph for each reason that neither the frame nor the run's ending gives whole.
fn send_backs(outline: &Outline, frame: &str) -> Vec<String> {
    let final_reason =
        outline.root().run.summary.ending.as_ref().and_then(|end| end.reason.as_ref());
    let mut shown: HashSet<&String> = final_reason.into_iter().collect();
    let mut paragraphs = Vec::new();
    for (_, row, stage) in outline.stages() {
        for (check, reason) in &stage.send_backs {
            if shown.insert(reason) && !frame.contains(reason.trim()) {
                let heading = one_line(&format!("{} was sent back by {check}:", stage_title(row)));
                paragraphs.push(format!("{heading}\n{}", text::indented(reason)));
            }
        }
    }
    let earlier = paragraphs.len().saturating_sub(MAX_SEND_BACKS);
    if earlier > 0 {
        let note = format!("The report has {}.", text::counted(earlier, "earlier send-back"));
        paragraphs.splice(..earlier, [note]);
    }
    paragraphs
}

fn run_again(outline: &Outline) -> String {
    let reasons = outline.stages().filter_map(|(_, row, _)| {
        Some(format!("{}: {}", stage_title(row), row.visit?.not_carried.as_ref()?))
    });
    describe::listed("Run again:".into(), reasons.collect()).join("\n")
}

/// Lists the child runs. Those that did not succeed come first.
fn child_runs(outline: &Outline) -> String {
    let mut runs: Vec<_> =
        outline.rows[1..].iter().filter(|row| row.kind == RowKind::Run).collect();
    runs.sort_by_key(|row| matches!(row.state, RowState::Done | RowState::Carried));
    let table = text::table(
        runs.iter().map(|row| [row.name.clone(), row.run.path().display().to_string()]),
    );
    let heading = "Child runs, for `run events --child`:".into();
    describe::listed(heading, table.lines().map(Into::into).collect()).join("\n")
}
