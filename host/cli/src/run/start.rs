//! `run start`.

use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use lockgate_assembly::{MAX_REQUEST_BYTES, RequestSource};
use lockgate_record::{Kept, Run, Summary, open_kept};
use lockgate_runtime::{
    Finished, Grants, Home, Limits, Observer, Prepared, Signal, Start, StartError, Stop,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::resume::resume_command;
use super::{changes, view, words};
use crate::error::Error;
use crate::job_args::JobArgs;
use crate::out::{self, Out};

const MAX_RESULT_BYTES: usize = 65_536;
/// Few enough to leave the result within its size. `run show` has them all.
const MAX_DENIALS: usize = 5;

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    job: JobArgs,
    #[command(flatten)]
    conduct: Conduct,
}

/// How a run is to go, whether it is new or resumed.
#[derive(Args)]
pub struct Conduct {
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
    conduct: Conduct,
    home: Home,
    out: &Out,
    prepare: impl AsyncFnOnce(Start, Arc<dyn Observer>) -> Result<Prepared, StartError>,
) -> Result<u8, Error> {
    let Conduct { script, id_file, correlation, apply, quiet, grants, limits } = conduct;
    let start = Start { home: home.clone(), grants, limits, script, correlation, id_file };
    let finished = view::following(out, quiet, |observer| {
        block_on(async {
            let prepared = prepare(start, observer).await?;
            // Until now a signal simply ends the process, which has nothing to leave half made.
            prepared.run(stop_on_signals()?).await
        })
    })?;
    if out.json { out::print_json(&result(&finished)?) } else { report(&finished, &home) }?;
    if !finished.summary.changes.is_empty() {
        let run = Run::read(&finished.folder);
        let report = match apply && finished.ending.exit == 0 {
            true => changes::apply_run(&run, false)?.1,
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
    let mut bytes = Vec::new();
    if !std::io::stdin().is_terminal() {
        // One byte past the limit is enough to be refused.
        std::io::stdin().take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    Ok((!bytes.is_empty()).then_some(RequestSource::Stdin(bytes)))
}

pub fn stop_on_signals() -> anyhow::Result<Stop> {
    let stop = Stop::default();
    for which in [Signal::Hangup, Signal::Interrupt, Signal::Terminate] {
        let (mut arrivals, stop) = (signal(SignalKind::from_raw(which as i32))?, stop.clone());
        tokio::spawn(async move { arrivals.recv().await.map(|()| stop.raise(which)) });
    }
    Ok(stop)
}

fn report(finished: &Finished, home: &Home) -> Result<(), Error> {
    let Finished { ending, summary, .. } = finished;
    words::denied(summary).iter().for_each(|line| out::note(line));
    if let Some(output) = summary.output.as_ref().filter(|_| ending.exit == 0) {
        return out::print_output(open(finished, output)?);
    }
    out::note(&words::ending(ending));
    let run = Run::read_alone(&finished.folder);
    out::note(&format!("See:    lockgate run show {}", run.id));
    resume_command(&run, home).inspect(|command| out::note(&format!("Resume: {command}")));
    Ok(())
}

fn open(finished: &Finished, output: &Kept) -> Result<std::fs::File, Error> {
    open_kept(&finished.folder, output).map_err(|error| Error::integrity("output-altered", error))
}

/// The root run's carried stages. Their names are left out if they would crowd the result.
fn carried(summary: &Summary) -> Value {
    let stages = summary.stages.iter().filter(|stage| stage.carried_from.is_some());
    let identities: Vec<String> = stages.map(|stage| stage.at.identity()).collect();
    let fit = json!(identities).to_string().len() <= MAX_RESULT_BYTES / 2;
    let mut carried = json!({ "count": identities.len(), "identitiesIncluded": fit });
    if fit {
        carried["identities"] = identities.into();
    }
    carried
}

/// The format's `bot.run.result`.
fn result(finished: &Finished) -> Result<Value, Error> {
    let Finished { ending, summary, .. } = finished;
    let start = summary.start.as_ref();
    let reason = ending.reason.as_ref().map(|text| {
        let bytes = finished.reason_bytes.unwrap_or(text.len());
        json!({ "text": text, "bytes": bytes, "truncated": bytes != text.len() })
    });
    let mut data = json!({
        "run": start.map(|start| &start.run),
        "startedAt": summary.started_at,
        "installationId": start.map(|start| &start.installation_id),
        "complete": summary.ending.is_some(),
        "exit": ending.exit,
        "cause": ending.cause,
        "endedAt": summary.ended_at,
        "reason": reason,
        "terminalStage": summary.failed_at,
        "denials": Some(words::denials(summary).take(MAX_DENIALS).collect::<Vec<_>>()).filter(|some| !some.is_empty()),
        "changedPaths": Some(summary.changes.len()).filter(|count| *count > 0),
        "donor": start.and_then(|start| start.continued_from.as_ref()),
        "carried": start.and_then(|start| start.continued_from.as_ref()).map(|_| carried(summary)),
        "correlation": start.and_then(|start| start.correlation.as_ref()),
    });
    data.as_object_mut().into_iter().for_each(|facts| facts.retain(|_, fact| !fact.is_null()));
    let mut document = json!({ "schemaVersion": 1, "kind": "bot.run.result", "data": data });
    let Some(output) = summary.output.as_ref().filter(|_| ending.exit == 0) else {
        return Ok(document);
    };
    document["data"]["output"] = json!({
        "path": output.path,
        "extension": output.extension(),
        "bytes": output.bytes,
        "sha256": output.sha256,
        "contentIncluded": false,
    });
    if output.bytes > MAX_RESULT_BYTES as u64 {
        return Ok(document);
    }
    let mut bytes = Vec::new();
    open(finished, output)?.read_to_end(&mut bytes).map_err(Error::io)?;
    let (encoding, content) = match String::from_utf8(bytes) {
        Ok(text) => ("utf8", text),
        Err(error) => ("base64", BASE64_STANDARD.encode(error.as_bytes())),
    };
    let mut whole = document.clone();
    let inline = &mut whole["data"]["output"];
    (inline["contentIncluded"], inline["encoding"], inline["content"]) =
        (true.into(), encoding.into(), content.into());
    Ok(if out::json_line(&whole).len() <= MAX_RESULT_BYTES { whole } else { document })
}
