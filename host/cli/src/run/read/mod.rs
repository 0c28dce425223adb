//! `run list`, `run events` and `run output`.

use clap::Subcommand;
use lockgate_record::{FindError, Run, RunState, StageSummary, find_run, open_kept, run_ids};
use lockgate_runtime::Home;
use serde_json::{Value, json};

use super::{RUN_HELP, words};
use crate::error::Error;
use crate::out::{self, Out};
use crate::page::Paging;

#[derive(Subcommand)]
pub enum ReadCommand {
    /// List runs, newest first
    List(Paging),
    /// Print every event of a run
    Events {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Those of a child run instead, by the path that `run show` gives for it
        #[arg(long, value_name = "PATH")]
        child: Option<String>,
    },
    /// Print a run's or a stage's sealed output, after checking its hash
    Output {
        #[arg(help = RUN_HELP)]
        run: String,
        /// A stage's path in the flow, such as 01-draft
        stage: Option<String>,
        /// Print the exact bytes on a terminal too
        #[arg(long)]
        raw: bool,
    },
}

pub fn dispatch(command: ReadCommand, home: &Home, out: &Out) -> Result<(), Error> {
    match command {
        ReadCommand::List(paging) => list(&paging, home, out),
        ReadCommand::Events { run, child } => events(&run, child, home, out),
        ReadCommand::Output { run, stage, raw } => output(&run, stage, raw, home, out),
    }
}

/// The run that `prefix` names, with a record that can be read whole.
pub(super) fn find(prefix: &str, home: &Home) -> Result<Run, Error> {
    readable(locate(prefix, home)?)
}

/// The run that `prefix` names, whatever state its record is in.
pub(super) fn locate(prefix: &str, home: &Home) -> Result<Run, Error> {
    find_run(&home.runs(), prefix).map_err(|error| match error {
        FindError::Missing(_) => Error::nothing_found("run-missing", error),
        FindError::Ambiguous(..) => Error::nothing_found("run-ambiguous", error),
        FindError::Io(error) => Error::io(error),
    })
}

fn readable(run: Run) -> Result<Run, Error> {
    let Some(problem) = &run.problem else { return Ok(run) };
    let message = format!("the run {} cannot be shown: {problem}", run.id);
    Err(match run.state {
        RunState::NoRecord => Error::nothing_found("record-missing", message),
        _ => Error::integrity("record-invalid", message),
    })
}

pub fn list(paging: &Paging, home: &Home, out: &Out) -> Result<(), Error> {
    let ids = run_ids(&home.runs()).map_err(Error::io)?;
    if ids.is_empty() && !out.json {
        out::note(&format!("There are no runs in {}.", home.root.display()));
        return Ok(());
    }
    let page = paging.of(&ids, String::clone)?;
    let runs = page.rows.iter().map(|id| Run::read(&home.runs().join(id)));
    let (rows, cells): (Vec<Value>, Vec<_>) = runs.map(|run| (row(&run), cells(&run))).unzip();
    let heading = ["RUN", "TARGET", "ENDING", "TIME", "TOKENS"].map(String::from);
    page.print(out, rows.into(), || out::table([heading].into_iter().chain(cells)))
}

fn row(Run { id, state, summary, .. }: &Run) -> Value {
    let (start, ending) = (summary.start.as_ref(), summary.ending.as_ref());
    let is_complete = ending.is_some() && !summary.tokens.partial;
    json!({
        "id": id,
        "assembly": start.map(|start| &start.assembly),
        "flow": start.map(|start| &start.flow),
        "startedAt": summary.started_at,
        "endedAt": summary.ended_at,
        "duration": words::milliseconds(summary.started_at, summary.ended_at),
        "state": state,
        "exit": ending.map(|ending| ending.exit),
        "cause": ending.map(|ending| ending.cause),
        "tokens": start.map(|_| summary.tokens.total),
        "tokensStatus": if is_complete { "complete" } else { "partial" },
    })
}

/// A run on one line: its id, what ran, how it ended, its time and its tokens.
pub(super) fn cells(Run { id, state, summary, .. }: &Run) -> [String; 5] {
    let target = summary.start.as_ref().map_or("-".into(), |start| match &start.flow {
        Some(flow) => format!("{}/{flow}", start.assembly),
        None => start.assembly.clone(),
    });
    let ending =
        summary.ending.as_ref().map_or(state.to_string(), |ending| ending.cause.to_string());
    let time = words::duration(summary.started_at, summary.ended_at);
    [id.clone(), target, ending, time, words::tokens(summary.tokens)]
}

pub fn events(prefix: &str, child: Option<String>, home: &Home, out: &Out) -> Result<(), Error> {
    let run = find(prefix, home)?;
    let id = run.id.clone();
    let lines = match &child {
        None => run.lines,
        Some(path) => {
            let missing = || {
                Error::nothing_found("child-missing", format!("The run has no child at {path}."))
            };
            readable(run.child(path).ok_or_else(missing)?)?.lines
        }
    };
    if out.json {
        return out::print_json(
            &out.document(json!({ "run": id, "child": child, "events": lines })),
        );
    }
    out::print(&out::table(lines.into_iter().map(|mut line| {
        let mut take = |key| match line.as_object_mut().and_then(|line| line.shift_remove(key)) {
            Some(Value::String(text)) => text,
            _ => "-".into(),
        };
        [take("ts"), take("stage"), take("event"), line.to_string()]
    })))
}

pub fn output(
    prefix: &str,
    stage: Option<String>,
    raw: bool,
    home: &Home,
    out: &Out,
) -> Result<(), Error> {
    if out.json {
        return Err(Error::request(
            "option-conflict",
            "An output is bytes, so it has no --json form.",
        ));
    }
    let run = find(prefix, home)?;
    let sealed = |stage: &StageSummary| stage.output.clone().filter(|output| output.sealed);
    let kept = match &stage {
        None => run.summary.output.clone(),
        // In a loop, the bare path means the last repeat.
        Some(name) => {
            let named = run
                .summary
                .stages
                .iter()
                .filter(|s| s.at.stage == *name || s.at.identity() == *name);
            named.rev().find_map(sealed).map(|output| output.output)
        }
    };
    let kept = kept.ok_or_else(|| {
        let stages = run.summary.stages.iter().filter(|stage| sealed(stage).is_some());
        let names: Vec<String> = stages.map(|stage| stage.at.identity()).collect();
        let others = if names.is_empty() {
            String::new()
        } else {
            format!(" These have: {}.", names.join(", "))
        };
        let what = stage.as_deref().unwrap_or("The run");
        Error::nothing_found("output-missing", format!("{what} has no sealed output.{others}"))
    })?;
    let file =
        open_kept(&run.folder, &kept).map_err(|error| Error::integrity("output-altered", error))?;
    if raw { out::print_exact(file) } else { out::print_output(file) }
}
