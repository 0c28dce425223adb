//! `run check` and `run checklist`.

use std::fs::File;
use std::io::Read;

use clap::Args;
use lockgate_record::{Attempt, Event, Ran, Run, ToolDecision, open_in};
use lockgate_runtime::Home;
use serde_json::{Value, json};

use super::{RunSelector, STAGE_HELP, is_named, offering, stage_events};
use crate::error::Error;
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
        self.stage.as_ref().is_none_or(|name| is_named(at, name))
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

/// One time that a check, a hook or a program ran.
struct Recording {
    at: Attempt,
    check: String,
    file: Option<String>,
    exit: Option<u8>,
    capture: String,
    sha256: Option<String>,
}

impl Recording {
    fn of((at, event): (Attempt, Event)) -> Option<Self> {
        let (check, file, Ran { exit, capture, sha256 }) = match event {
            Event::Check { check, file, exit, capture, sha256 } => {
                return Some(Self { at, check, file, exit, capture, sha256 });
            }
            Event::Hook { hook, ran } => ("hook", hook, ran),
            Event::Program { file, ran } => ("program", file, ran),
            _ => return None,
        };
        Some(Self {
            at,
            check: check.into(),
            file: Some(file),
            exit,
            capture,
            sha256: Some(sha256),
        })
    }

    fn is_of_file(&self, name: &str) -> bool {
        self.file.as_ref().is_some_and(|file| file == name || file.ends_with(&format!("/{name}")))
    }

    fn row(&self) -> Value {
        json!({
            "stage": self.at.stage,
            "repeat": self.at.repeat,
            "retry": self.at.retry,
            "exit": self.exit,
            "capture": self.capture,
            "executableFile": self.file,
            "executableSha256": self.sha256,
        })
    }

    fn open(&self, run: &Run) -> Result<File, Error> {
        open_in(&run.folder, &self.capture).map_err(|error| {
            let message = one_line(&format!("{} cannot be read: {error}", self.capture));
            Error::integrity("capture-unavailable", message)
        })
    }

    fn text(&self, run: &Run) -> Result<String, Error> {
        let Self { at, check, file, exit, .. } = self;
        let name = file.as_deref().and_then(|file| file.rsplit('/').next());
        let name = name.map_or(check.clone(), |name| format!("{check} {name}"));
        let verdict = match exit {
            Some(0) => "passed".into(),
            Some(code) => format!("failed with exit {code}"),
            None => "broke or ran out of time".into(),
        };
        let heading = format!("{}, attempt {}: {name} {verdict}", at.identity(), at.retry);
        let (mut file, mut output) = (self.open(run)?, Vec::new());
        (&mut file).take(MAX_SHOWN_BYTES).read_to_end(&mut output).map_err(Error::io)?;
        let mut lines = vec![one_line(&heading), indented(&String::from_utf8_lossy(&output))];
        if file.read(&mut [0]).map_err(Error::io)? > 0 {
            lines.push(format!(
                "That is the first 16 KiB. For all of it: --retry {} --raw",
                at.retry
            ));
        }
        lines.retain(|line| !line.is_empty());
        Ok(lines.join("\n"))
    }
}

pub fn check(args: &RunCheckArgs, home: &Home, out: &Out) -> Result<(), Error> {
    let RunCheckArgs { run, name, file, attempts, raw } = args;
    if *raw && out.json {
        return Err(Error::request("option-conflict", "Give --raw or --json, not both."));
    }
    let run = run.find(home)?;
    let all = stage_events(&run)?.into_iter().filter_map(Recording::of);
    let (chosen, others): (Vec<_>, Vec<_>) = all.partition(|recording| {
        name.as_ref().is_none_or(|name| *name == recording.check)
            && file.as_ref().is_none_or(|file| recording.is_of_file(file))
            && attempts.select(&recording.at, Some(1))
    });
    if chosen.is_empty() {
        let others = offering("It has", others.into_iter().map(|recording| recording.check));
        return Err(Error::nothing_found(
            "selection-empty",
            format!("The run has no such check.{others}"),
        ));
    } else if *raw {
        return out::print_exact(the_one(chosen, attempts)?.open(&run)?);
    } else if out.json {
        let rows = chosen.iter().map(|recording| {
            let mut row = recording.row();
            if name.is_none() {
                row["check"] = json!(recording.check);
            }
            row
        });
        let data = json!({ "run": run.id, "check": name, "recordings": rows.collect::<Value>() });
        return out::print_json(&out.document(data));
    }
    let texts = chosen.iter().map(|recording| recording.text(&run));
    out::print(&texts.collect::<Result<Vec<_>, _>>()?.join("\n"))
}

/// Unless an attempt is named, only a check that passed is evidence.
fn the_one(mut chosen: Vec<Recording>, attempts: &AttemptFilter) -> Result<Recording, Error> {
    chosen.retain(|recording| attempts.retry.is_some() || recording.exit == Some(0));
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
    let marks = stage_events(&run)?.into_iter().filter_map(|(at, event)| match event {
        Event::ToolCall(mark) if mark.tool == "mark" && args.attempts.select(&at, None) => {
            Some((at, mark))
        }
        _ => None,
    });
    let marks: Vec<(Attempt, ToolDecision)> = marks.collect();
    if marks.is_empty() {
        return Err(Error::nothing_found(
            "selection-empty",
            "The run has no such checklist marks.",
        ));
    }
    let rows = marks.iter().map(|(at, mark)| {
        json!({
            "stage": at.stage,
            "repeat": at.repeat,
            "retry": at.retry,
            "item": mark.item,
            "decision": mark.decision,
            "evidence": mark.evidence,
            "reason": mark.reason,
        })
    });
    out.answer(json!({ "run": run.id, "marks": rows.collect::<Value>() }), || {
        marks.iter().flat_map(mark_lines).collect::<Vec<_>>().join("\n")
    })
}

fn mark_lines((at, mark): &(Attempt, ToolDecision)) -> impl Iterator<Item = String> {
    let item = mark.item.map_or("?".into(), |item| item.to_string());
    let heading = format!("{}, attempt {}: item {item} {}", at.identity(), at.retry, mark.decision);
    let notes = [("Evidence", &mark.evidence), ("Reason", &mark.reason)].into_iter();
    let notes =
        notes.filter_map(|(label, text)| Some(indented(&format!("{label}: {}", text.as_ref()?))));
    [one_line(&heading)].into_iter().chain(notes)
}
