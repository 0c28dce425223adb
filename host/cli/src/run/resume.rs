//! `run resume`.

use clap::Args;
use lockgate_record::{HostPaths, Run};
use lockgate_runtime::{Home, Resume};

use super::start::{Conduct, conduct};
use super::{RUN_HELP, read};
use crate::error::Error;
use crate::job_args::JobOptions;
use crate::out::{self, Out};

#[derive(Args)]
pub struct ResumeArgs {
    #[arg(help = RUN_HELP)]
    run: String,
    /// Do this root entry of the flow again, and all after it
    #[arg(long, value_name = "STAGE")]
    from: Option<String>,
    #[command(flatten)]
    options: JobOptions,
    #[command(flatten)]
    conduct: Conduct,
}

/// Returns the new run's exit code.
pub fn resume(args: ResumeArgs, home: Home, out: &Out) -> Result<u8, Error> {
    let donor = read::find(&args.run, &home)?;
    let invocation = args.options.invocation(String::new()).map_err(Error::run_refused)?;
    conduct(invocation, args.conduct, home, out, async |start, observer| {
        let (prepared, notes) = Resume { donor, from: args.from, start }.prepare(observer).await?;
        notes.iter().filter(|_| !out.json).for_each(|note| out::note(&out::one_line(note)));
        Ok(prepared)
    })
}

/// The command that resumes `run`, with the directories and the grants that it had.
pub fn resume_command(run: &Run) -> String {
    let is_in_a_home =
        run.folder.parent().is_some_and(|runs| runs.with_file_name("installation.json").exists());
    let name = if is_in_a_home { run.id.clone() } else { run.folder.to_string_lossy().into() };
    let mut words: Vec<String> = ["lockgate", "run", "resume", &name].map(Into::into).into();
    if let Ok(Some(HostPaths { workspace, slots, .. })) = HostPaths::of(&run.folder) {
        let paths = workspace.map(|path| ("in".into(), path)).into_iter().chain(slots);
        words.extend(paths.flat_map(|(name, path)| [format!("--{name}"), path]));
    }
    // A stranger's run does not get to suggest grants.
    let given = run.summary.start.iter().filter(|_| is_in_a_home).flat_map(|start| &start.given);
    words.extend(
        given
            .flat_map(|given| &given.grants)
            .flat_map(|grant| [grant.flag.clone(), grant.value.clone()]),
    );
    // Every stage passed, so the same stages would be carried to the same end.
    let all_passed = run
        .summary
        .stages
        .iter()
        .all(|stage| stage.ending.as_ref().is_some_and(|ending| ending.exit == 0));
    let is_rejected = run
        .summary
        .ending
        .as_ref()
        .is_some_and(|ending| ending.cause == lockgate_record::Cause::Rejected);
    if let Some(last) = run.summary.stages.last().filter(|_| {
        all_passed && is_rejected && run.summary.calls.iter().all(|(_, call)| call.exit == Some(0))
    }) {
        words.extend(
            ["--from", last.at.stage.split('/').next().unwrap_or_default()].map(Into::into),
        );
    }
    out::one_line(&shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default())
}
