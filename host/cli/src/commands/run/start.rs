//! `run start`.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;
use lockgate_assembly::{Purpose, RequestSource};
use lockgate_record::Run;
use lockgate_runtime::{Grants, Prepared, RunOptions, Runtime, StartError, Workflow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{changes, read, result};
use crate::commands::formats::not_an_assembly;
use crate::commands::job_args::{JobArgs, options_of, read_request};
use crate::commands::run_flags::{GrantFlags, LimitFlags};
use crate::error::Error;
use crate::out::{self, Out};
use crate::{describe, terminal, text};

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    new_run: NewRunFlags,
    #[command(flatten)]
    run_flags: RunFlags,
}

/// What only a new run can be given, in either format.
#[derive(Args)]
pub struct NewRunFlags {
    /// Put every agent on this intelligence, or on PROVIDER/MODEL. Either may end in :LEVEL, as in :high
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// Start from the view as this run left it. The new run's diff then holds the changes of both
    #[arg(long, value_name = "RUN")]
    on_top_of: Option<String>,
}

impl NewRunFlags {
    /// Adds these flags to `options`.
    pub fn over(self, options: RunOptions, runtime: &Runtime) -> Result<RunOptions, Error> {
        if self.model.is_some() && options.only_intelligence.is_some() {
            return Err(Error::request(
                "option-conflict",
                "--model and --only-intelligence do the same. Give one.",
            ));
        }
        let earlier = self.on_top_of.map(|run| read::find(&run, runtime.home())).transpose()?;
        let only_intelligence = self.model.or(options.only_intelligence.clone());
        Ok(RunOptions { on_top_of: earlier.map(|run| run.folder), only_intelligence, ..options })
    }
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
    grants: GrantFlags,
    #[command(flatten)]
    limits: LimitFlags,
}

fn correlation(text: &str) -> Result<String, &'static str> {
    (1..=256).contains(&text.len()).then(|| text.into()).ok_or("it must have 1 to 256 bytes")
}

/// Returns the run's exit code.
pub fn start(args: Box<StartArgs>, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let StartArgs { job, mut new_run, run_flags } = *args;
    not_an_assembly(&job.target, runtime, out).map_err(Error::run_refused)?;
    let mut invocation = job.into_invocation().map_err(Error::run_refused)?;
    let has_such_slot = |_: &mut String| {
        let job = runtime
            .check(RunOptions::default().invocation(invocation.target.clone()), Purpose::Plan);
        job.is_ok_and(|job| job.assembly.slots.iter().any(|slot| slot.name == "model"))
    };
    let slot = new_run.model.take_if(has_such_slot);
    invocation.flags.extend(slot.map(|path| ("model".into(), Some(path))));
    if invocation.request.is_none() {
        invocation.request = from_stdin().map_err(Error::io)?;
    }
    let workflow = Workflow::assembly(&invocation.target);
    let options = new_run.over(options_of(invocation), runtime)?;
    run_to_end(run_flags, options, runtime, out, async |options| {
        runtime.prepare(workflow, options).await
    })
}

/// Runs what `prepare` makes of `options` and `flags`, says how it went, and returns its exit code.
pub fn run_to_end(
    flags: RunFlags,
    options: RunOptions,
    runtime: &Runtime,
    out: &Out,
    prepare: impl AsyncFnOnce(RunOptions) -> Result<Prepared, StartError>,
) -> Result<u8, Error> {
    let RunFlags { script, id_file, correlation, apply, force, quiet, grants, limits } = flags;
    let grants = Grants { force, ..grants.into() };
    let options =
        RunOptions { grants, limits: limits.into(), script, correlation, id_file, ..options };
    let finished = terminal::following(out, quiet, |observer| {
        block_on(async {
            let prepared = prepare(RunOptions { observer: Some(observer), ..options }).await?;
            for note in prepared.notes().iter().filter(|_| !out.json) {
                out::note(&text::one_line(note));
            }
            // Until now a signal simply ends the process, which has nothing to leave half made.
            prepared.stop_handle().raise_on_signals()?;
            prepared.start().result().await
        })
    })?;
    if out.json {
        result::print_json(&finished)
    } else {
        result::print_text(&finished, runtime.home())
    }?;
    if !finished.summary.changes.is_empty() || !finished.summary.unlanded.is_empty() {
        let run = Run::read(&finished.folder);
        let report = if apply && finished.ending.is_success() {
            changes::apply_whole(&run, force, runtime.environment(), out)?
        } else {
            describe::pending_changes(&run).join("\n")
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
    Ok(lockgate_runtime::block_on(work).map_err(Error::io)??)
}

fn from_stdin() -> std::io::Result<Option<RequestSource>> {
    let stdin = std::io::stdin();
    let bytes = if stdin.is_terminal() { Vec::new() } else { read_request(stdin)? };
    Ok((!bytes.is_empty()).then_some(RequestSource::Bytes(bytes)))
}
