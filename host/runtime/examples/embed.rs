//! Runs an assembly from a program of your own:
//!
//!     cargo run --example embed -- ./examples/access-log/report @examples/access-log/sample/access.log

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use lockgate_assembly::{Invocation, RequestSource};
use lockgate_record::{ChildLink, Entry, Event, Summary, open_kept};
use lockgate_runtime::{
    Home, Observer, Prepared, RunOptions, StartError, StopHandle, serve_as_helper,
};

struct Progress;

impl Observer for Progress {
    fn recorded(&self, _: &[ChildLink], entry: &Entry, _: &Summary) {
        if let (Some(at), Event::StageEnd { ending, .. }) = (&entry.at, &entry.event) {
            // Debug formatting spells out any control characters in a stranger's names.
            eprintln!("{:?}: {:?}", at.stage, ending.cause);
        }
    }
}

fn main() -> Result<ExitCode> {
    // The runtime starts this same program to compile a workflow's wasm.
    if let Some(code) = serve_as_helper() {
        return Ok(code);
    }
    let Ok([_, target, request]) = <[String; 3]>::try_from(Vec::from_iter(std::env::args())) else {
        bail!("usage: embed TARGET REQUEST");
    };
    tokio::runtime::Runtime::new()?.block_on(run(target, request))
}

async fn run(target: String, request: String) -> Result<ExitCode> {
    let invocation = Invocation {
        target,
        request: Some(RequestSource::Argument(request)),
        flags: Vec::new(),
        workspace: None,
        only_intelligence: None,
    };
    let start = RunOptions {
        home: Home::locate(None)?,
        grants: Default::default(),
        limits: Default::default(),
        script: None,
        correlation: None,
        id_file: None,
    };
    let prepared = Prepared::new(invocation, start, Arc::new(Progress)).await;
    let prepared = prepared.map_err(|error| match error {
        StartError::Refused(faults) => anyhow!("the run is refused: {faults:#?}"),
        error => error.into(),
    })?;
    let finished = prepared.run(StopHandle::default()).await?;
    if let Some(output) = &finished.summary.output {
        std::io::copy(&mut open_kept(&finished.folder, output)?, &mut std::io::stdout())?;
    }
    Ok(finished.ending.exit.into())
}
