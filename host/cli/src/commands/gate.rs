//! `gate try`.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};
use lockgate_record::Cause;
use lockgate_runtime::{GateTrial, Judged, RunOptions, Runtime, StopHandle};

use crate::commands::args::SLOT_HELP;
use crate::commands::job_args::Allowances;
use crate::commands::run::block_on;
use crate::error::Error;
use crate::json::run::GateTried;
use crate::out::{self, Out};
use crate::terminal::Notices;
use crate::{describe, text};

#[derive(Subcommand)]
pub enum GateCommand {
    /// Run one gate as a run would. Exits 0 for a pass, 1 for a reject, 75 for blocked, 2 if it broke
    #[command(after_help = SLOT_HELP)]
    Try(Box<TryArgs>),
}

#[derive(Args)]
pub struct TryArgs {
    /// The gate: a script or a .wasm file, in an assembly or not
    path: String,
    /// The file for it to judge
    output: PathBuf,
    /// A folder that holds what $INPUT should
    #[arg(long, value_name = "DIR")]
    input: Option<PathBuf>,
    /// The workspace, of which the gate gets a view as $PWD. What it writes there is thrown away
    #[arg(long = "in", value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// The time that it gets, in seconds or as in 10m or 1h
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    #[command(flatten)]
    allowances: Allowances,
}

/// Returns the exit code.
pub fn try_gate(args: TryArgs, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let TryArgs { path, output, input, workspace, timeout, allowances } = args;
    let timeout = timeout.map(|seconds| ("timeout".into(), Some(seconds)));
    let options = allowances.into_options(Vec::from_iter(timeout)).map_err(Error::run_refused)?;
    let observer = Arc::new(Notices { json: out.json });
    let options = RunOptions { workspace, observer: Some(observer), ..options };
    let trial = GateTrial { gate: path, output, input };
    let Judged { ending, text, summary } = block_on(async {
        let stop = StopHandle::default();
        stop.raise_on_signals()?;
        runtime.try_gate(trial, options, stop).await
    })?;
    let output = String::from_utf8_lossy(&text).into_owned();
    let (verdict, exit, text) = match ending.cause {
        Cause::Success => ("pass".into(), 0, output),
        Cause::Rejected => ("reject".into(), 1, output),
        Cause::Blocked => ("blocked".into(), 75, output),
        cause => (cause.to_string(), ending.exit, ending.reason.unwrap_or_default()),
    };
    if !out.json {
        describe::denied(&summary).iter().for_each(|line| out::note(line));
    }
    let data = GateTried { verdict: &verdict, text: &text, denials: &summary.denials };
    out.answer(data, || format!("{verdict}\n{}", text::indented(&text)).trim_end().into())?;
    Ok(exit)
}
