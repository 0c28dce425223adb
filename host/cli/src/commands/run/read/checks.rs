//! `run check` and `run checklist`.

use std::fs::File;
use std::io::Read;

use clap::Args;
use lockgate_record::{Attempt, CheckRun, CheckVerdict, ChecklistMark, Run, open_in};
use lockgate_runtime::Home;

use super::{RunSelector, STAGE_HELP, entries_with_carried, offering};
use crate::error::Error;
use crate::json::read::{RunChecklist, RunChecks};
use crate::out::{self, Out};
use crate::text::{indented, one_line};

/// How much of each capture is shown without `--raw`.
pub const MAX_SHOWN_BYTES: u64 = 16 << 10;

#[derive(Args)]
struct AttemptFilter {
    #[arg(long, value_name = "PATH", help = STAGE_HELP)]
    stage: Option<String>,
    /// Only this attempt, from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    retry: Option<u32>,
    /// Only this repeat of a loop, from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
}

impl AttemptFilter {
    /// A stage outside any loop counts as the repeat `outside`.
    fn select(&self, at: &Attempt, outside: Option<u32>) -> bool {
        self.stage.as_ref().is_none_or(|name| at.is_named(name))
            && self.retry.is_none_or(|retry| retry == at.retry)
            && self.repeat.is_none_or(|repeat| Some(repeat) == at.repeat.or(outside))
    }
}

#[derive(Args)]
pub struct RunCheckArgs {
    #[command(flatten)]
    run: RunSelector,
    /// gate, schema, checklist, output, select, question, hook or program [default: all]
    name: Option<String>,
    /// Only the gate or program with this path or file name, or the hook of this name
    #[arg(long, value_name = "PATH")]
    file: Option<String>,
    #[command(flatten)]
    attempts: AttemptFilter,
    /// Print exactly what one check said: the one that passed, or the one of --retry
    #[arg(long)]
    raw: bool,
}

#[derive(Args)]
pub struct ChecklistArgs {
    #[command(flatten)]
    run: RunSelector,
    #[command(flatten)]
    attempts: AttemptFilter,
}

pub fn check(args: &RunCheckArgs, home: &Home, out: &Out) -> Result<(), Error> {
    let RunCheckArgs { run, name, file, attempts, raw } = args;
    if *raw && out.json {
        return Err(Error::request("option-conflict", "Give --raw or --json, not both."));
    }
    let run = run.find(home)?;
    let entries = entries_with_carried(&run)?;
    let (chosen, others): (Vec<_>, Vec<_>) =
        entries.iter().filter_map(CheckRun::of).partition(|check| {
            name.as_ref().is_none_or(|name| *name == check.source.kind_name())
                && file.as_ref().is_none_or(|file| is_of_file(check, file))
                && attempts.select(check.at, Some(1))
        });
    if chosen.is_empty() {
        let others = offering("It has", others.into_iter().map(|check| check.source.kind_name()));
        return Err(Error::nothing_found(
            "selection-empty",
            format!("The run has no such check.{others}"),
        ));
    } else if *raw {
        return out::print_exact(open_capture(&the_one(chosen, attempts)?, &run)?);
    } else if out.json {
        return out.print_data(RunChecks::new(&run.id, name.as_deref(), &chosen));
    }
    let texts = chosen.iter().map(|check| check_text(check, &run));
    out::print(&texts.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn is_of_file(check: &CheckRun, name: &str) -> bool {
    check.source.file().is_some_and(|file| file == name || file.ends_with(&format!("/{name}")))
}

fn open_capture(check: &CheckRun, run: &Run) -> Result<File, Error> {
    open_in(&run.folder, check.capture).map_err(|error| {
        let message = one_line(&format!("{} cannot be read: {error}", check.capture));
        Error::integrity("capture-unavailable", message)
    })
}

fn check_text(check: &CheckRun, run: &Run) -> Result<String, Error> {
    let CheckRun { at, source, .. } = check;
    let name = match source.file_name() {
        Some(file) => format!("{} {file}", source.kind_name()),
        None => source.kind_name(),
    };
    let verdict = match check.verdict() {
        CheckVerdict::Passed => "passed".into(),
        CheckVerdict::Failed { exit } => format!("failed with exit {exit}"),
        CheckVerdict::Broke => "broke or ran out of time".into(),
    };
    let heading = format!("{}, attempt {}: {name} {verdict}", at.identity(), at.retry);
    let mut capture = open_capture(check, run)?;
    let mut output = Vec::new();
    (&mut capture).take(MAX_SHOWN_BYTES).read_to_end(&mut output).map_err(Error::io)?;
    let mut lines = vec![one_line(&heading), indented(&String::from_utf8_lossy(&output))];
    if capture.read(&mut [0]).map_err(Error::io)? > 0 {
        lines.push(format!("That is the first 16 KiB. For all of it: --retry {} --raw", at.retry));
    }
    lines.retain(|line| !line.is_empty());
    Ok(lines.join("\n"))
}

/// The one check that `--raw` prints. Unless an attempt is named, only one that passed is evidence.
fn the_one<'a>(
    mut chosen: Vec<CheckRun<'a>>,
    attempts: &AttemptFilter,
) -> Result<CheckRun<'a>, Error> {
    chosen.retain(|check| attempts.retry.is_some() || check.verdict() == CheckVerdict::Passed);
    match chosen.len() {
        1 => Ok(chosen.remove(0)),
        0 => Err(Error::nothing_found(
            "selection-empty",
            "No such check passed. Name an attempt with --retry.",
        )),
        count => Err(Error::nothing_found(
            "selection-ambiguous",
            format!(
                "{count} checks match. Choose one with its name, --stage, --repeat, --retry or --file."
            ),
        )),
    }
}

pub fn checklist(args: &ChecklistArgs, home: &Home, out: &Out) -> Result<(), Error> {
    let run = args.run.find(home)?;
    let entries = entries_with_carried(&run)?;
    let marks = entries.iter().filter_map(ChecklistMark::of);
    let marks: Vec<_> = marks.filter(|mark| args.attempts.select(mark.at, None)).collect();
    if marks.is_empty() {
        return Err(Error::nothing_found(
            "selection-empty",
            "The run has no such checklist marks.",
        ));
    }
    out.answer(RunChecklist::new(&run.id, &marks), || {
        marks.iter().flat_map(mark_lines).collect::<Vec<_>>().join("\n")
    })
}

fn mark_lines(
    ChecklistMark { at, decision: mark }: &ChecklistMark,
) -> impl Iterator<Item = String> {
    let item = mark.item.map_or("?".into(), |item| item.to_string());
    let heading = format!("{}, attempt {}: item {item} {}", at.identity(), at.retry, mark.decision);
    let notes = [("Evidence", &mark.evidence), ("Reason", &mark.reason)].into_iter();
    let notes =
        notes.filter_map(|(label, text)| Some(indented(&format!("{label}: {}", text.as_ref()?))));
    [one_line(&heading)].into_iter().chain(notes)
}
