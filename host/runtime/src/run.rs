//! A run's life: its directory is made, its flow is walked, its record is closed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lockgate_assembly::{FlowId, Job};
use lockgate_record::{Cause, Ending, RequestFile, RunStart, RunWriter, Summary};
use lockgate_sandbox::fs::{Space, Tree};
use serde_json::json;
use tempfile::TempDir;

use crate::directories::Declared;
use crate::failure::{Failure, Outcome, ending_of};
use crate::guests::Guests;
use crate::log::RunLog;
use crate::models::Models;
use crate::prepare::{Prepared, StartError};
use crate::stage::Artifact;
use crate::stop::Stop;
use crate::walk::FlowRun;

const MAX_DISK_BYTES: u64 = 4 << 30;

/// What all of a run's stages share.
pub(crate) struct Shared {
    pub job: Job,
    pub guests: Guests,
    pub models: Models,
    /// The copy-on-write view that `$PWD` is in.
    pub view: Arc<Tree>,
    pub declared: Arc<[Declared]>,
    pub space: Arc<Space>,
    pub run_id: String,
    assembly_hash: String,
    installation_id: String,
}

/// A run that started, however it ended.
pub struct Finished {
    pub folder: PathBuf,
    pub ending: Ending,
    /// The size of the text that the ending's reason quotes, whole or in part.
    pub reason_bytes: Option<usize>,
    /// It has no ending of its own if the record could not be closed.
    pub summary: Summary,
}

impl Prepared {
    /// Runs to the end, or until `stop` is raised. An error means that no run was left behind.
    pub async fn run(self, stop: Stop) -> Result<Finished, StartError> {
        let Self {
            job,
            request,
            guests,
            models,
            directories,
            home,
            correlation,
            id_file,
            observer,
        } = self;
        home.create()?;
        let installation_id = home.installation_id()?;
        let cannot_start = || format!("no run can be made in {}", home.runs().display());
        let writer = RunWriter::create(&home.runs()).with_context(cannot_start)?;
        let log = Arc::new(RunLog::new(writer, observer, stop));

        let begin = || -> anyhow::Result<(TempDir, Shared, Artifact)> {
            let scratch = TempDir::with_prefix_in("scratch-", log.writer.folder())?;
            let space = Space::new(scratch.path(), "the files that guests write", MAX_DISK_BYTES);
            let (view, declared) = (directories.view(&space), directories.declared(&space)?.into());
            keep_sources(&job, &log.writer)?;
            let (run_id, assembly_hash) = (log.writer.id(), job.assembly.snapshot.hash());
            let shared = Shared {
                job,
                guests,
                models,
                view,
                declared,
                space,
                run_id,
                assembly_hash,
                installation_id,
            };
            let start =
                |request| RunStart { correlation, ..shared.start_event(shared.job.flow, request) };
            let request = log.open(start, request)?;
            Ok((scratch, shared, request))
        };
        let (scratch, shared, request) = begin().with_context(cannot_start).inspect_err(|_| {
            // The error that matters is the one that stopped the run.
            let _ = log.writer.abandon();
        })?;

        let outcome = async {
            id_file.iter().try_for_each(|path| write_id(path, &log.writer.id()))?;
            FlowRun::root(Arc::new(shared), log.clone()).walk(request).await
        };
        // A signal that came during a `failure` hook changed no stage's ending, but it ends the run.
        let outcome = outcome.await.or_else(|failure| match failure.is_signal() {
            true => Err(failure),
            false => log.check_not_stopped().and(Err(failure)),
        });
        drop(scratch);
        let outcome = close(&log, outcome);
        let ending = ending_of(&outcome);
        let reason_bytes = outcome.err().map(|failure| failure.reason_bytes);
        let summary = std::mem::take(&mut *log.summary.lock());
        Ok(Finished { folder: log.writer.folder().into(), ending, reason_bytes, summary })
    }
}

impl Shared {
    /// The first event of a run of `flow`. Children carry the root run's id.
    pub fn start_event(&self, flow: FlowId, request: RequestFile) -> RunStart {
        let Job { assembly, name, .. } = &self.job;
        RunStart {
            runtime: env!("CARGO_PKG_VERSION").into(),
            run: self.run_id.clone(),
            assembly: name.clone(),
            assembly_hash: self.assembly_hash.clone(),
            flow: (flow != assembly.agent).then(|| assembly[flow].name.clone()),
            correlation: None,
            installation_id: self.installation_id.clone(),
            request,
            model_source: matches!(self.models, Models::Scripted(_)).then(|| "scripted".into()),
        }
    }
}

/// Copies the assembly into the run, and notes the host's paths apart from the record.
fn keep_sources(job: &Job, writer: &RunWriter) -> anyhow::Result<()> {
    let copy = writer.folder().join("assembly");
    std::fs::create_dir(&copy)?;
    job.assembly.snapshot.write_to(&copy)?;
    let real =
        |path: &Path| json!(path.canonicalize().unwrap_or_else(|_| path.into()).to_string_lossy());
    let slots = job.slots.iter().map(|(slot, path)| (slot.name.clone(), real(path)));
    let paths = json!({
        "assembly": real(&job.root),
        "workspace": job.workspace.as_deref().map(real),
        "slots": slots.collect::<serde_json::Map<_, _>>(),
    });
    Ok(writer.append_to("host.json", &paths)?)
}

fn write_id(path: &Path, id: &str) -> Outcome<()> {
    let written = std::fs::write(path, format!("{id}\n"));
    written.map_err(|error| Failure::fault(format!("The --id-file cannot be written: {error}.")))
}

/// Ends the record. A run whose record cannot be ended is a fault, whatever its stages did.
fn close(log: &RunLog, outcome: Outcome<Artifact>) -> Outcome<Artifact> {
    match (log.close(&outcome).and_then(|()| log.writer.sync()), outcome) {
        // An earlier fault says better why the writing failed.
        (Err(_), Err(failure)) if failure.ending.cause == Cause::Fault => Err(failure),
        (Err(error), _) => Err(error.into()),
        (Ok(()), outcome) => outcome,
    }
}
