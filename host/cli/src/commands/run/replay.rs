//! `run replay`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use lockgate_runtime::{ReplayDifference, Replayed, RunOptions, Runtime, StopHandle};

use super::{RUN_HELP, block_on, junit, read};
use crate::commands::job_args::Allowances;
use crate::error::Error;
use crate::json::run::ReplayRow;
use crate::out::{self, Out};
use crate::terminal::Notices;
use crate::text::{counted, indented, one_line};

#[derive(Args)]
pub struct ReplayArgs {
    #[arg(help = RUN_HELP, required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// Use this assembly or flow file in place of the run's own copy
    #[arg(long, value_name = "TARGET")]
    against: Option<String>,
    /// Write a JUnit report, with a case for each run
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// The directory that the run had a view of, as it was then
    #[arg(long = "in", value_name = "DIR")]
    workspace: Option<PathBuf>,
    #[command(flatten)]
    allowances: Allowances,
}

/// How the replay of one run went.
pub(super) struct ReplayCase {
    /// The run's name, as it was typed.
    pub run: String,
    pub outcome: Result<Replayed, Error>,
    pub time: Duration,
}

/// Returns the worst of the runs' exit codes.
pub fn replay(args: ReplayArgs, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let ReplayArgs { runs, against, junit, workspace, allowances } = args;
    let options = allowances.into_options(Vec::new()).map_err(Error::run_refused)?;
    let observer = Arc::new(Notices { json: out.json });
    let options = RunOptions { workspace, observer: Some(observer), ..options };
    let mut cases = Vec::new();
    let is_alone = runs.len() == 1;
    let signalled = block_on(async {
        for typed in runs {
            let stop = StopHandle::default();
            stop.raise_on_signals()?;
            let start = Instant::now();
            let outcome = match read::locate(&typed, runtime.home()) {
                Ok(run) => {
                    let replay =
                        runtime.replay(&run, against.as_deref(), options.clone(), stop.clone());
                    replay.await.map_err(Error::from)
                }
                Err(error) => Err(error),
            };
            if let Some(signal) = stop.signal() {
                return Ok(Some(128 + signal as u8));
            }
            let case = ReplayCase { run: typed, outcome, time: start.elapsed() };
            if !(out.json || is_alone && case.outcome.is_err()) {
                // The exit code still says how it went, if nobody is reading.
                let _ = out::print(&case.text());
            }
            cases.push(case);
        }
        Ok(None)
    })?;
    if let Some(code) = signalled {
        return Ok(code);
    }
    if let Some(path) = junit {
        let written = junit::report(&cases).and_then(|xml| std::fs::write(&path, xml));
        written.map_err(|error| {
            Error::dependency("io-failed", format!("{} cannot be written: {error}", path.display()))
        })?;
    }
    let exit = cases.iter().map(ReplayCase::exit).max();
    let lone_refusal = cases.pop_if(|case| is_alone && case.outcome.is_err());
    if let Some(ReplayCase { outcome: Err(error), .. }) = lone_refusal {
        return Err(error);
    } else if out.json {
        out.print_data(cases.iter().map(ReplayCase::row).collect::<Vec<_>>())?;
    }
    Ok(exit.unwrap_or(0))
}

impl ReplayCase {
    fn exit(&self) -> u8 {
        self.outcome.as_ref().map_or_else(
            |error| error.exit().max(2),
            |replayed| replayed.difference.is_some().into(),
        )
    }

    fn text(&self) -> String {
        let run = one_line(&self.run);
        match &self.outcome {
            Ok(Replayed { stages, difference: None }) => {
                format!("same     {run} ({})", counted(*stages, "stage"))
            }
            Ok(Replayed { difference: Some(found), .. }) => {
                let message = format!("{}\n{}", headline(found), indented(&found.detail));
                format!("differs  {run}\n{}", indented(&message))
            }
            Err(error) => format!("refused  {run}\n{}", indented(&error.message)),
        }
    }

    fn row(&self) -> ReplayRow<'_> {
        let difference =
            self.outcome.as_ref().ok().and_then(|replayed| replayed.difference.as_ref());
        let error = self.outcome.as_ref().err().map(|error| error.message.as_str());
        ReplayRow { run: &self.run, same: self.exit() == 0, difference, error }
    }
}

pub(super) fn headline(ReplayDifference { stage, sentence, .. }: &ReplayDifference) -> String {
    one_line(&format!("{}: {sentence}", stage.as_deref().unwrap_or("The run")))
}
