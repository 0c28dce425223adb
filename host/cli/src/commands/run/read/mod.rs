//! The commands that read runs, and `run prune`.

mod checks;
mod files;
mod filter;
mod list;
mod prune;
mod search;
mod session;

pub(super) use checks::MAX_SHOWN_BYTES;

use clap::{Args, Subcommand};
use lockgate_record::{Entry, FindError, Run, RunState, find_run};
use lockgate_runtime::Home;

use super::RUN_HELP;
use crate::error::Error;
use crate::out::Out;
use crate::text;

const STAGE_HELP: &str = "A stage's path in the flow, such as 01-draft, or 02-loop/01-draft#2";
const RAW_HELP: &str = "Print the exact bytes on a terminal too";

#[derive(Subcommand)]
pub enum RunReadCommand {
    /// List runs, newest first
    List(list::ListArgs),
    /// Print a stage's conversation
    Session(session::SessionArgs),
    /// Print what a run's gates and other checks said
    Check(checks::RunCheckArgs),
    /// List the checklist items that agents marked, with their evidence
    Checklist(checks::ChecklistArgs),
    /// Print a run's or a stage's sealed output, after checking its hash
    Output {
        #[command(flatten)]
        run: RunSelector,
        #[arg(help = STAGE_HELP)]
        stage: Option<String>,
        #[arg(long, help = RAW_HELP)]
        raw: bool,
    },
    /// Print the request that a run was given, after checking its hash
    Request {
        #[command(flatten)]
        run: RunSelector,
        #[arg(long, help = RAW_HELP)]
        raw: bool,
    },
    /// Print every event of a run
    Events(RunSelector),
    /// Print a run's record as it is stored, even if it is damaged
    Record {
        #[command(flatten)]
        run: RunSelector,
        #[arg(long, help = RAW_HELP)]
        raw: bool,
    },
    /// Find text in the records and conversations of all runs
    Search(search::SearchArgs),
    /// Delete runs
    Prune(prune::PruneArgs),
}

pub fn dispatch(command: RunReadCommand, home: &Home, out: &Out) -> Result<(), Error> {
    match command {
        RunReadCommand::List(args) => list::list(&args, home, out),
        RunReadCommand::Session(args) => session::session(&args, home, out),
        RunReadCommand::Check(args) => checks::check(&args, home, out),
        RunReadCommand::Checklist(args) => checks::checklist(&args, home, out),
        RunReadCommand::Output { run, stage, raw } => files::output(&run, stage, raw, home, out),
        RunReadCommand::Request { run, raw } => files::request(&run, raw, home, out),
        RunReadCommand::Events(run) => files::events(&run, home, out),
        RunReadCommand::Record { run, raw } => files::record(&run, raw, home, out),
        RunReadCommand::Search(args) => search::search(&args, home, out),
        RunReadCommand::Prune(args) => prune::prune(&args, home, out),
    }
}

/// A run, or a child of it.
#[derive(Args)]
pub struct RunSelector {
    #[arg(help = RUN_HELP)]
    run: String,
    /// Read a child run instead, by the path that `run show` gives for it
    #[arg(long, value_name = "PATH")]
    child: Option<String>,
}

impl RunSelector {
    fn find(&self, home: &Home) -> Result<Run, Error> {
        readable(self.locate(home)?)
    }

    /// Finds the run or its child, whatever state its record is in. A child is given its root's id.
    fn locate(&self, home: &Home) -> Result<Run, Error> {
        let mut run = locate(&self.run, home)?;
        let Some(path) = &self.child else { return Ok(run) };
        let missing =
            || Error::nothing_found("child-missing", format!("The run has no child at {path}."));
        let mut rest = format!("{}/", path.trim_end_matches('/'));
        while !rest.is_empty() {
            run = readable(run)?;
            let children = run.children_with_carried().map_err(invalid_record)?;
            let mut folders = children.into_iter().map(|child| child.link.folder);
            let next =
                folders.find(|own| rest.starts_with(&format!("{own}/"))).ok_or_else(missing)?;
            rest.drain(..=next.len());
            run = Run {
                id: run.id.clone(),
                ..Run::read_alone(&run.folder_inside(&next).ok_or_else(missing)?)
            };
        }
        Ok(run)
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

/// The run's events, with each carried stage's own in its place.
fn entries_with_carried(run: &Run) -> Result<Vec<Entry>, Error> {
    run.entries_with_carried().map_err(invalid_record)
}

fn invalid_record(error: anyhow::Error) -> Error {
    Error::integrity("record-invalid", error)
}

/// The sentence ` LEAD: a, b.` to follow a message, or nothing if there are no `names`.
fn offering(lead: &str, names: impl IntoIterator<Item = String>) -> String {
    let names = std::collections::BTreeSet::from_iter(names);
    if names.is_empty() {
        String::new()
    } else {
        text::one_line(&format!(" {lead}: {}.", Vec::from_iter(names).join(", ")))
    }
}

fn refuse_json(what: &str, out: &Out) -> Result<(), Error> {
    if out.json {
        Err(Error::request("option-conflict", format!("{what} has no --json form.")))
    } else {
        Ok(())
    }
}
