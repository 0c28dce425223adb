//! `flow run` and `flow dry-run`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use lockgate_assembly::RequestSource;
use lockgate_flowfile::Answers;
use lockgate_record::Event;
use lockgate_runtime::{DryRun, DryRunEvent, RunOptions, Runtime, Workflow};

use super::SearchFlags;
use crate::commands::job_args::{AgentOptions, read_request};
use crate::commands::run::{NewRunFlags, RunFlags, block_on, run_to_end};
use crate::error::Error;
use crate::out::Out;
use crate::text::{self, counted, one_line};

#[derive(Args)]
pub struct RunArgs {
    /// A flow's name, or the path of its file
    #[arg(value_name = "NAME|FILE")]
    flow: String,
    /// Its input, or @FILE; JSON if the input is typed [default: standard input]
    input: Option<String>,
    #[command(flatten)]
    search: SearchFlags,
    /// Start the flow's `diff` where HEAD branched off from this branch, tag or commit
    #[arg(long, value_name = "REF", requires = "workspace")]
    base: Option<String>,
    #[command(flatten)]
    agents: AgentOptions,
    #[command(flatten)]
    new_run: NewRunFlags,
    #[command(flatten)]
    run_flags: RunFlags,
}

#[derive(Args)]
pub struct DryRunArgs {
    /// A flow's name, or the path of its file
    #[arg(value_name = "NAME|FILE")]
    flow: String,
    /// Its input, or @FILE [default: none]
    input: Option<String>,
    /// What each agent, check, ask and commit gives, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    answers: PathBuf,
    #[command(flatten)]
    search: SearchFlags,
}

/// Returns the run's exit code.
pub fn run(args: RunArgs, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let RunArgs { flow, input, search, base, agents, new_run, run_flags } = args;
    let checked = search.check(&flow, runtime, out)?;
    let (only_intelligence, flags) = agents.into_parts();
    let input = match input {
        Some(argument) => input_of(argument)?,
        None if io::stdin().is_terminal() => {
            return Err(Error::request(
                "value-missing",
                "There is no input. Give one as an argument, as @FILE, or on stdin.",
            ));
        }
        None => read_request(io::stdin()).map_err(Error::io)?,
    };
    let options = RunOptions {
        request: Some(RequestSource::Bytes(input)),
        workspace: search.workspace,
        base,
        only_intelligence,
        flags,
        ..RunOptions::default()
    };
    let options = new_run.over(options, runtime)?;
    let workflow = Workflow::CheckedFlow(checked.into());
    run_to_end(run_flags, options, runtime, out, async |options| {
        runtime.prepare(workflow, options).await
    })
}

/// Returns 0 if the flow ends well, 1 if it fails, and 2 if the answers leave a visit out.
pub fn dry_run(args: DryRunArgs, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let checked = args.search.check(&args.flow, runtime, out)?;
    let answers = Answers::check(&checked, &args.answers.to_string_lossy(), &read(&args.answers)?);
    let answers = answers.map_err(Error::flow_invalid)?;
    let input = args.input.map(input_of).transpose()?;
    let run = block_on(lockgate_runtime::dry_run(&checked, &input.unwrap_or_default(), answers))?;
    out.answer(&run, || dry_run_text(&run))?;
    Ok(if run.unscripted.is_some() { 2 } else { u8::from(!run.ok) })
}

fn dry_run_text(DryRun { output, error, path, unscripted, turns, journal, .. }: &DryRun) -> String {
    let visits = journal.iter().filter_map(|DryRunEvent { event, path }| {
        let Event::VisitEnd(end) = event else { return None };
        let kind = end.error.as_ref().map(|error| error.kind.to_string()).unwrap_or_default();
        Some(one_line(&if end.ok { format!("✓ {path}") } else { format!("✗ {path}  {kind}") }))
    });
    let ending = match (unscripted, error.as_ref().zip(path.as_ref())) {
        (Some(path), _) => one_line(&format!("The answers have nothing for {path}.")),
        (_, Some((error, path))) => {
            one_line(&format!("It failed at {path}: {}: {}", error.kind, error.message))
        }
        _ => {
            let shown = output
                .as_ref()
                .map(|output| output.as_str().map_or_else(|| format!("{output:#}"), Into::into));
            format!(
                "It ended well, after {}.\n{}",
                counted(*turns, "agent round"),
                text::indented(&shown.unwrap_or_default())
            )
        }
    };
    visits.chain([ending.trim_end().into()]).collect::<Vec<_>>().join("\n")
}

fn input_of(argument: String) -> Result<Vec<u8>, Error> {
    argument.strip_prefix('@').map_or(Ok(argument.clone().into()), |path| read(path.as_ref()))
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let unreadable = |error| {
        Error::request("path-missing", format!("{} cannot be read: {error}.", path.display()))
    };
    File::open(path).and_then(read_request).map_err(unreadable)
}
