//! A run's life: its directory is made, its flow is walked, its record is closed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lockgate_assembly::{Depth, Job, Request};
use lockgate_record::{Ending, Event, RequestFile, RunStart, RunWriter, Summary};
use lockgate_sandbox::fs::{Base, File, Space, Tree};
use serde_json::json;
use tempfile::TempDir;

use crate::failure::{Failure, Outcome, ending_of};
use crate::guests::Guests;
use crate::home::Home;
use crate::log::RunLog;
use crate::models::Models;
use crate::prepare::{Prepared, StartError};
use crate::stage::{Artifact, Declared};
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
    pub declared: Vec<Declared>,
    pub space: Arc<Space>,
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
        let Self { job, request, guests, models, home, correlation, id_file, observer } = self;
        home.create()?;
        let installation_id = home.installation_id()?;
        let cannot_start = || format!("no run can be made in {}", home.runs().display());
        let writer = RunWriter::create(&home.runs()).with_context(cannot_start)?;
        let log = Arc::new(RunLog::new(writer, observer, stop));

        let begin = || -> anyhow::Result<(TempDir, Shared, Artifact)> {
            let scratch = TempDir::with_prefix_in("scratch-", log.writer.folder())?;
            let shared = Shared::new(job, guests, models, &home, scratch.path())?;
            keep_sources(&shared.job, &log.writer)?;
            let (request, request_file) = keep_request(request, &log.writer)?;
            let Job { assembly, name, flow, .. } = &shared.job;
            let start = RunStart {
                runtime: env!("CARGO_PKG_VERSION").into(),
                run: log.writer.id(),
                assembly: name.clone(),
                assembly_hash: assembly.snapshot.hash(),
                flow: (*flow != assembly.agent).then(|| assembly[*flow].name.clone()),
                correlation,
                installation_id,
                request: request_file,
                model_source: matches!(shared.models, Models::Scripted(_))
                    .then(|| "scripted".into()),
            };
            log.record(None, Event::RunStart(start))?;
            Ok((scratch, shared, request))
        };
        let (scratch, shared, request) = begin().with_context(cannot_start).inspect_err(|_| {
            // The error that matters is the one that stopped the run.
            let _ = log.writer.abandon();
        })?;

        let outcome = async {
            id_file.iter().try_for_each(|path| write_id(path, &log.writer.id()))?;
            let flow = shared.job.flow;
            FlowRun::new(Arc::new(shared), log.clone(), flow, Depth::ROOT).walk(request).await
        };
        let outcome = outcome.await;
        drop(scratch);
        let outcome = close(&log, outcome);
        let ending = ending_of(&outcome);
        let reason_bytes = outcome.err().map(|failure| failure.reason_bytes);
        let summary = std::mem::take(&mut *log.summary.lock());
        Ok(Finished { folder: log.writer.folder().into(), ending, reason_bytes, summary })
    }
}

impl Shared {
    fn new(
        job: Job,
        guests: Guests,
        models: Models,
        home: &Home,
        scratch: &Path,
    ) -> anyhow::Result<Self> {
        let space = Space::new(scratch, "the files that guests write", MAX_DISK_BYTES);
        // The entries are listed too, for a directory that is itself the assembly or the home.
        let of_assembly =
            ["", "ASSEMBLY.md", "flows", "skills", "subflows"].map(|name| job.root.join(name));
        let of_home = ["", "assemblies", "runs", "config.yaml", "lockgate.yaml"]
            .map(|name| home.root.join(name));
        let absent = [of_assembly.as_slice(), &of_home, std::slice::from_ref(&home.cache)].concat();
        let unreadable = |path: &Path| format!("{} cannot be read", path.display());
        let view = match &job.workspace {
            Some(path) => {
                Tree::over(Base::open(path, &absent).with_context(|| unreadable(path))?, &space)
            }
            None => Tree::empty(&space),
        };
        let declared = job.slots.iter().map(|(slot, path)| {
            Declared::new(slot, path, &absent, &space).with_context(|| unreadable(path))
        });
        let declared = declared.collect::<anyhow::Result<_>>()?;
        Ok(Self { job, guests, models, view, declared, space })
    }
}

/// Copies the assembly into the run, and notes the host's paths apart from the record.
fn keep_sources(job: &Job, writer: &RunWriter) -> anyhow::Result<()> {
    for (path, file) in job.assembly.snapshot.files() {
        writer.write(&format!("assembly/{path}"), &file.bytes, file.executable)?;
    }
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

fn keep_request(request: Request, writer: &RunWriter) -> std::io::Result<(Artifact, RequestFile)> {
    let kept = writer.keep(&format!("request.{}", request.extension), request.bytes.as_slice())?;
    let recorded = RequestFile { file: kept.clone(), via: request.via.into() };
    Ok((
        Artifact { name: "request".into(), kept, file: File::from_bytes(request.bytes.into()) },
        recorded,
    ))
}

fn write_id(path: &Path, id: &str) -> Outcome<()> {
    let written = std::fs::write(path, format!("{id}\n"));
    written.map_err(|error| Failure::fault(format!("The --id-file cannot be written: {error}.")))
}

/// Ends the record. A run whose record cannot be ended is a fault, whatever its stages did.
fn close(log: &RunLog, outcome: Outcome<Artifact>) -> Outcome<Artifact> {
    let failure = outcome.as_ref().err();
    let end = || {
        if let Some(signal) = log.stop.signal().filter(|_| failure.is_some_and(Failure::is_signal))
        {
            log.record(None, Event::Signal { signal: signal as u8, name: signal.name().into() })?;
        }
        let output = outcome.as_ref().ok().map(|output| output.kept.clone());
        let at = failure.and_then(|failure| failure.at.as_ref());
        log.record(at, Event::RunEnd { ending: ending_of(&outcome), output })?;
        log.writer.sync()
    };
    match (end(), failure) {
        // The first fault says why the writing failed.
        (Err(error), failure) if failure.is_none_or(|failure| failure.ending.exit != 2) => {
            Err(error.into())
        }
        _ => outcome,
    }
}
