//! `run start`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use lockgate_assembly::RequestSource;
use lockgate_record::Run;
use lockgate_runtime::{
    Grants, Home, Limits, Observer, Prepared, RunOptions, RunResult, Signal, StartError, StopHandle,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::result::{open_output, result};
use super::resume::resume_command;
use super::{changes, view, words};
use crate::error::Error;
use crate::job_args::{JobArgs, read_request};
use crate::out::{self, Out};

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    conduct: RunFlags,
}

/// How a run is to go, whether it is new or resumed.
#[derive(Args)]
pub struct RunFlags {
    /// Take every model reply from this JSON file
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Write the run's id to this file as soon as it has one
    #[arg(long, value_name = "FILE")]
    id_file: Option<PathBuf>,
    /// Your own tag for the run, kept in its record
    #[arg(long, value_name = "TEXT", value_parser = correlation)]
    correlation: Option<String>,
    /// If the run succeeds, put its changes into the directory of --in
    #[arg(long, requires = "workspace")]
    apply: bool,
    /// Let --apply and a flow's `commit` take changes to CI, editor, git-hook or agent configuration
    #[arg(long)]
    force: bool,
    /// Show nothing on stderr while it goes
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    grants: Grants,
    #[command(flatten)]
    limits: Limits,
}

fn correlation(text: &str) -> Result<String, &'static str> {
    (1..=256).contains(&text.len()).then(|| text.into()).ok_or("it must have 1 to 256 bytes")
}

/// Returns the run's exit code.
pub fn start(args: Box<StartArgs>, home: Home, out: &Out) -> Result<u8, Error> {
    let mut invocation = args.job.into_invocation().map_err(Error::run_refused)?;
    if invocation.request.is_none() {
        invocation.request = from_stdin().map_err(Error::io)?;
    }
    conduct(args.conduct, home, out, async |start, observer| {
        Prepared::new(invocation, start, observer).await
    })
}

/// Runs what `prepare` makes, says how it went, and returns its exit code.
pub fn conduct(
    conduct: RunFlags,
    home: Home,
    out: &Out,
    prepare: impl AsyncFnOnce(RunOptions, Arc<dyn Observer>) -> Result<Prepared, StartError>,
) -> Result<u8, Error> {
    let RunFlags { script, id_file, correlation, apply, force, quiet, mut grants, limits } =
        conduct;
    grants.force = force;
    let start = RunOptions { home: home.clone(), grants, limits, script, correlation, id_file };
    let finished = view::following(out, quiet, |observer| {
        block_on(async {
            let prepared = prepare(start, observer).await?;
            // Until now a signal simply ends the process, which has nothing to leave half made.
            prepared.run(stop_on_signals()?).await
        })
    })?;
    if out.json { out::print_json(&result(&finished)?) } else { report(&finished, &home) }?;
    if !finished.summary.changes.is_empty() || !finished.summary.unlanded.is_empty() {
        let run = Run::read(&finished.folder);
        let report = match apply && finished.ending.exit == 0 {
            true => changes::apply_whole(&run, force, out)?,
            false => words::left(&run).join("\n"),
        };
        if !out.json {
            out::note(&report);
        }
    }
    Ok(finished.ending.exit)
}

/// Does the work of a run.
pub fn block_on<T>(work: impl Future<Output = Result<T, StartError>>) -> Result<T, Error> {
    // Each child run keeps its record open, and the usual soft limit is below `--max-stages`.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum });
    let runtime = tokio::runtime::Runtime::new().map_err(Error::io)?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(outcome?)
}

fn from_stdin() -> std::io::Result<Option<RequestSource>> {
    let stdin = std::io::stdin();
    let bytes = if stdin.is_terminal() { Vec::new() } else { read_request(stdin)? };
    Ok((!bytes.is_empty()).then_some(RequestSource::Stdin(bytes)))
}

pub fn stop_on_signals() -> anyhow::Result<StopHandle> {
    let stop = StopHandle::default();
    for which in [Signal::Hangup, Signal::Interrupt, Signal::Terminate] {
        let (mut arrivals, stop) = (signal(SignalKind::from_raw(which as i32))?, stop.clone());
        tokio::spawn(async move { arrivals.recv().await.map(|()| stop.raise(which)) });
    }
    Ok(stop)
}

fn report(finished: &RunResult, home: &Home) -> Result<(), Error> {
    let RunResult { ending, summary, .. } = finished;
    words::denied(summary).iter().for_each(|line| out::note(line));
    if let Some(output) = summary.output.as_ref().filter(|_| ending.exit == 0) {
        return out::print_output(open_output(finished, output)?);
    }
    out::note(&words::ending(ending));
    let run = Run::read_alone(&finished.folder);
    out::note(&format!("See:    lockgate run show {}", run.id));
    resume_command(&run, home).inspect(|command| out::note(&format!("Resume: {command}")));
    Ok(())
}
