//! A run's life: its directory is made, its flow is walked, its record is closed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lockgate_record::{
    Cause, Ending, Event, GIT_FILES, Given, PLAN_FILE, RequestFile, RunStart, RunWriter,
    SCRATCH_FOLDER, Summary,
};
use lockgate_sandbox::Limit;
use lockgate_sandbox::fs::{DiskQuota, Overlay};
use lockgate_workspace::{Checkpoint, Keeping, keep_all};
use tokio_util::task::AbortOnDropHandle;

use crate::assembly::AssemblyExecutor;
use crate::directories::DeclaredSlot;
use crate::exec::Artifact;
use crate::failure::{Failure, Outcome, ending_of};
use crate::flow;
use crate::grants::Granted;
use crate::guests::Guests;
use crate::history::{PriorRun, ResumedRun};
use crate::log::{RunLog, RunPreview};
use crate::models::Models;
use crate::prepare::{Prepared, StartError};
use crate::stop::{StopHandle, StopReason};
use crate::workflow::LoadedWorkflow;

/// What all of a run's stages share.
pub(crate) struct RunContext {
    pub workspace: Option<PathBuf>,
    pub guests: Guests,
    pub models: Models,
    /// The copy-on-write view that `$PWD` is in.
    pub view: Arc<Overlay>,
    pub checkpoint: Checkpoint,
    pub declared: Arc<[DeclaredSlot]>,
    pub granted: Granted,
    pub run_id: String,
    pub earlier: Option<PriorRun>,
    workflow: LoadedWorkflow,
    hash: String,
    installation_id: String,
}

/// A run that started, however it ended.
pub struct RunResult {
    pub folder: PathBuf,
    pub ending: Ending,
    /// The size of the text that the ending's reason quotes, whole or in part.
    pub reason_bytes: Option<usize>,
    /// It has no ending of its own if the record could not be closed.
    pub summary: Summary,
}

impl Prepared {
    /// Runs to the end, or until `stop` is raised. An error means that no run was left behind.
    pub async fn run(self, stop: StopHandle) -> Result<RunResult, StartError> {
        let workflow = self.workflow.clone();
        let walk = async |shared: Arc<RunContext>, log: Arc<RunLog>, request| match workflow {
            LoadedWorkflow::Assembly(job) => {
                shared.donor().map_or(Ok(()), |donor| donor.reuse_ahead(&shared, &log))?;
                AssemblyExecutor::root(job, shared, log).walk(request).await
            }
            LoadedWorkflow::Flow(job) => flow::run(job, shared, log).await,
        };
        self.run_with(stop, walk).await
    }

    /// Makes a run in which `work` is done on the request.
    pub(crate) async fn run_with(
        self,
        stop: StopHandle,
        work: impl AsyncFnOnce(Arc<RunContext>, Arc<RunLog>, Artifact) -> Outcome<Artifact>,
    ) -> Result<RunResult, StartError> {
        let Self { workflow, models, directories, granted, budget, home, observer, .. } = self;
        home.create()?;
        let installation_id = home.installation_id()?;
        let cannot_start = || format!("no run can be made in {}", home.runs().display());
        let writer = RunWriter::create(&home.runs()).with_context(cannot_start)?;
        let reach = RunPreview {
            plan: workflow.plan(),
            has_workspace: workflow.workspace().is_some(),
            asks_nobody: workflow.asks() && !observer.can_ask(),
            providers: models.providers(),
            unsafe_exec: granted.native.lines(),
        };
        observer.starting(&reach);
        let scratch = writer.folder().join(SCRATCH_FOLDER);
        let space = DiskQuota::new(&scratch, budget.disk_bytes, writer.bytes());
        let log = Arc::new(RunLog::new(writer, observer, stop, budget.into(), space));

        let begin = || -> anyhow::Result<(Arc<RunContext>, Artifact)> {
            std::fs::create_dir(&scratch)?;
            let (view, declared) =
                (directories.view(&log.space), directories.declared(&log.space)?.into());
            workflow.keep_sources(&log.writer)?;
            log.writer.append_to(PLAN_FILE, &reach.plan)?;
            GIT_FILES
                .iter()
                .try_for_each(|(name, text)| log.writer.write(name, text.as_bytes()))?;
            let given = Some(Given { grants: granted.flags.clone(), ..workflow.given() });
            let shared = RunContext {
                workspace: workflow.workspace().map(Into::into),
                guests: self.guests,
                models,
                view,
                checkpoint: Checkpoint::new(log.writer.folder()),
                declared,
                granted,
                run_id: log.writer.id(),
                earlier: self.earlier,
                hash: workflow.hash(),
                workflow,
                installation_id,
            };
            let start = |request| RunStart {
                correlation: self.correlation,
                continued_from: self.continued_from,
                given,
                ..shared.start_event(shared.workflow.names().1, request)
            };
            let request = log.open(start, self.request)?;
            Ok((shared.into(), request))
        };
        let (shared, request) = begin().with_context(cannot_start).inspect_err(|_| {
            // The error that matters is the one that stopped the run.
            let _ = log.writer.abandon();
        })?;

        let _deadline = stop_after(log.budget.deadline, log.stop.clone());
        let outcome = async {
            self.id_file.iter().try_for_each(|path| write_id(path, &log.writer.id()))?;
            work(shared.clone(), log.clone(), request).await
        };
        // A stop that came during a `failure` hook changed no stage's ending, but it ends the run.
        let outcome = outcome.await.or_else(|failure| match failure.is_stop {
            true => Err(failure),
            false => log.check_not_stopped().and(Err(failure)),
        });
        let outcome = keep_changes(&shared.view, &log).map_err(Failure::from).and(outcome);
        // Whatever cannot be deleted now goes with the run's folder.
        let _ = std::fs::remove_dir_all(&scratch);
        let outcome = close(&log, outcome);
        let ending = ending_of(&outcome);
        let reason_bytes = outcome.err().map(|failure| failure.reason_bytes);
        let summary = std::mem::take(&mut *log.summary.lock());
        Ok(RunResult { folder: log.writer.folder().into(), ending, reason_bytes, summary })
    }
}

impl RunContext {
    pub fn donor(&self) -> Option<&ResumedRun> {
        self.earlier.as_ref()?.donor()
    }

    pub fn new_tmp(&self, log: &RunLog) -> Arc<Overlay> {
        Overlay::empty(&log.space.part("$TMP (tmp-max-bytes)", self.workflow.tmp_max_bytes()))
    }

    /// The first event of a run of `flow`. Children carry the root run's id.
    pub fn start_event(&self, flow: Option<String>, request: RequestFile) -> RunStart {
        RunStart {
            runtime: env!("CARGO_PKG_VERSION").into(),
            edition: Some(self.workflow.edition().0),
            run: self.run_id.clone(),
            assembly: self.workflow.names().0,
            assembly_hash: self.hash.clone(),
            flow,
            correlation: None,
            installation_id: self.installation_id.clone(),
            request,
            model_source: matches!(self.models, Models::Scripted(_)).then(|| "scripted".into()),
            plugins: self.guests.pins.clone(),
            unsafe_exec: self.granted.native.lines(),
            flow_file: matches!(self.workflow, LoadedWorkflow::Flow(_)),
            continued_from: None,
            given: None,
        }
    }
}

fn stop_after(deadline: Duration, stop: StopHandle) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(deadline).await;
        stop.because(StopReason::Budget(Limit::seconds("time (--deadline)", deadline)));
    }))
}

fn write_id(path: &Path, id: &str) -> Outcome<()> {
    let written = std::fs::write(path, format!("{id}\n"));
    written.map_err(|error| Failure::fault(format!("The --id-file cannot be written: {error}.")))
}

/// Ends the record. A run whose record cannot be ended is a fault, whatever its stages did.
fn close(log: &RunLog, outcome: Outcome<Artifact>) -> Outcome<Artifact> {
    match (log.close(&outcome), outcome) {
        // An earlier fault says better why the writing failed.
        (Err(_), Err(failure)) if failure.ending.cause == Cause::Fault => Err(failure),
        (Err(error), _) => Err(error.into()),
        (Ok(()), outcome) => outcome,
    }
}

/// Records how `view` differs from the user's directory.
fn keep_changes(view: &Overlay, log: &RunLog) -> std::io::Result<()> {
    let changes = keep_all(view.differences()?, &log.writer, Keeping::AtTheEnd)?;
    if changes.is_empty() { Ok(()) } else { log.record(None, Event::Changes { changes }) }
}
