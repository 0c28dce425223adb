//! `run resume`.

use clap::Args;
use lockgate_record::{Cause, Ending, HostPaths, Run, Summary};
use lockgate_runtime::{Home, Runtime};

use super::start::{RunFlags, run_to_end};
use super::{RUN_HELP, read};
use crate::commands::job_args::{JobOptions, options_of};
use crate::error::Error;
use crate::out::Out;
use crate::text;

#[derive(Args)]
pub struct ResumeArgs {
    #[arg(help = RUN_HELP)]
    run: String,
    /// Do this stage or container again, and all after it. It must be a numbered entry of the flow's own folder
    #[arg(long, value_name = "STAGE")]
    from: Option<String>,
    #[command(flatten)]
    options: JobOptions,
    #[command(flatten)]
    run_flags: RunFlags,
}

/// Returns the new run's exit code.
pub fn resume(args: ResumeArgs, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let stored = read::find(&args.run, runtime.home())?;
    let invocation = args.options.invocation(String::new()).map_err(Error::run_refused)?;
    run_to_end(args.run_flags, options_of(invocation), runtime, out, async |options| {
        runtime.prepare_resume(&stored, args.from.as_deref(), options).await
    })
}

/// The command that resumes `run`, with the directories and the grants that it had.
pub fn resume_command(run: &Run, home: &Home) -> Option<String> {
    // Such a failure is the flow's own decision, which a resume refuses to meet again.
    if run.summary.is_of_flow_file() && is_rejected(run) {
        return None;
    }
    // A run from elsewhere may be a stranger's, who does not get to suggest paths or grants.
    let (name, flags) = if home.holds(run) {
        (run.id.clone(), flags_of(run))
    } else {
        (run.folder.to_string_lossy().into(), Vec::new())
    };
    let from = entry_to_redo(run).map(|entry| ["--from".into(), entry.into()]);
    let was_scripted = run.summary.start.iter().any(|start| start.model_source.is_some());
    let script = was_scripted.then(|| ["--script".into(), "FILE".into()]);
    let flags = flags
        .iter()
        .chain(&from)
        .chain(&script)
        .flatten()
        .map(String::as_str)
        .filter(|word| !word.is_empty());
    let argv = ["lockgate", "run", "resume", &name].into_iter().chain(flags);
    Some(text::one_line(&shlex::try_join(argv).ok()?))
}

fn flags_of(run: &Run) -> Vec<[String; 2]> {
    let paths = HostPaths::of(&run.folder).ok().flatten().into_iter().flat_map(HostPaths::flags);
    let grants =
        run.summary.start.iter().flat_map(|start| &start.given).flat_map(|given| &given.grants);
    let grants = grants.map(|grant| [grant.flag.to_string(), grant.value.clone()]);
    paths.map(Into::into).chain(grants).collect()
}

/// If a loop or a fan-out's list failed though every stage passed, the same stages would be carried
/// to the same end. This is the root entry to do again instead.
fn entry_to_redo(run: &Run) -> Option<&str> {
    let Summary { start, stages, calls, .. } = &run.summary;
    start.as_ref().filter(|start| !start.flow_file)?;
    let all_passed = stages.iter().all(|stage| stage.ending == Some(Ending::SUCCESS))
        && calls.iter().all(|(_, call)| call.via.is_none() || call.exit == Some(0));
    stages.last().filter(|_| all_passed && is_rejected(run))?.at.stage.split('/').next()
}

fn is_rejected(run: &Run) -> bool {
    run.summary.ending.as_ref().is_some_and(|ending| ending.cause == Cause::Rejected)
}
