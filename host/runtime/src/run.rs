//! A run's life: its directory is made, its workflow is executed, and its record is sealed.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lockgate_record::{
    Cause, Ending, Event, GIT_FILES, Given, PLAN_FILE, Plan, RunStart, RunWriter, SCRATCH_FOLDER,
    Summary, open_kept,
};
use lockgate_sandbox::Limit;
use lockgate_workspace::{Checkpoint, Keeping, keep_all};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::artifact::Artifact;
use crate::assembly::AssemblyExecutor;
use crate::budget::Budget;
use crate::context::{RunContext, RunIdentity};
use crate::error::StartError;
use crate::failure::{Failure, Outcome, ending_of};
use crate::files::SharedFiles;
use crate::flow;
use crate::log::RunLog;
use crate::observer::RunPreview;
use crate::prepare::Prepared;
use crate::workflow::LoadedWorkflow;

/// A run that started, however it ended.
pub struct RunResult {
    /// The run's directory, whose name is its id.
    pub folder: PathBuf,
    pub ending: Ending,
    /// The size of the text that the ending's reason quotes, whole or in part.
    pub reason_bytes: Option<usize>,
    /// What its record says. That has no ending if the record could not be closed.
    pub summary: Summary,
}

impl std::fmt::Debug for RunResult {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = formatter.debug_struct("RunResult");
        fields.field("folder", &self.folder).field("ending", &self.ending).finish_non_exhaustive()
    }
}

impl RunResult {
    /// Reads the run's sealed output. A run that did not succeed has none.
    pub fn read_output(&self) -> anyhow::Result<Option<Vec<u8>>> {
        let Some(output) = &self.summary.output else { return Ok(None) };
        let mut bytes = Vec::new();
        open_kept(&self.folder, output)?.read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }
}

/// A run that has its directory and its first event.
pub(crate) struct OpenRun {
    pub context: Arc<RunContext>,
    pub log: Arc<RunLog>,
    pub request: Artifact,
    id_file: Option<PathBuf>,
}

impl Prepared {
    /// Runs the workflow to its end. An error means that no run was left behind.
    pub(crate) async fn run(self) -> Result<RunResult, StartError> {
        let workflow = self.workflow.clone();
        let run = self.open()?;
        let context = run.context.clone();
        let log = run.log.clone();
        let request = run.request.clone();
        let work = async move {
            match workflow {
                LoadedWorkflow::Assembly(job) => {
                    AssemblyExecutor::run_root(job, context, log, request).await
                }
                LoadedWorkflow::Flow(job) => flow::run(job, context, log).await,
            }
        };
        Ok(run.complete(work).await)
    }

    /// What the run is to do, and what it can get at.
    pub fn preview(&self) -> RunPreview {
        RunPreview {
            plan: self.workflow.plan(),
            has_workspace: self.workflow.workspace().is_some(),
            asks_nobody: self.workflow.asks() && !self.observer.can_ask(),
            providers: self.models.providers(),
            allow_exec: self
                .natives
                .machine
                .as_ref()
                .map(|it| (it.programs.clone(), it.confinement.tier)),
            allow_tool: self
                .mcp
                .tools
                .iter()
                .map(|it| format!("{}/{}", it.listed.server, it.listed.name))
                .collect(),
            on_top_of: self.starting_point.as_ref().map(|start| start.recorded.run.clone()),
            unsafe_exec: self.granted.unconfined.lines(),
        }
    }

    /// Makes the run's directory, and records its start.
    pub(crate) fn open(self) -> Result<OpenRun, StartError> {
        self.home.create()?;
        let installation_id = self.home.installation_id()?;
        let runs = self.home.runs();
        let cannot_start = || format!("no run can be made in {}", runs.display());
        let writer = RunWriter::create(&runs).with_context(cannot_start)?;
        let preview = self.preview();
        self.observer.starting(&preview);
        let log = Arc::new(RunLog::new(writer, self.observer.clone()));
        let opened = self.fill_directory(log.clone(), &preview.plan, installation_id);
        if opened.is_err() {
            // The error that matters is the one that stopped the run.
            let _ = log.writer.abandon();
        }
        Ok(opened.with_context(cannot_start)?)
    }

    fn fill_directory(
        self,
        log: Arc<RunLog>,
        plan: &Plan,
        installation_id: String,
    ) -> anyhow::Result<OpenRun> {
        let workflow = &self.workflow;
        let scratch = log.writer.folder().join(SCRATCH_FOLDER);
        std::fs::create_dir(&scratch)?;
        let budget = Budget::new(
            self.limits,
            self.stop,
            &scratch,
            log.writer.bytes(),
            self.runtime.batch.clone(),
        );
        let files = SharedFiles {
            view: self.directories.view(&budget.disk),
            declared: self.directories.declared(&budget.disk)?.into(),
            checkpoint: Checkpoint::new(log.writer.folder()),
            disk: budget.disk.clone(),
            tmp_max_bytes: workflow.tmp_max_bytes(),
        };
        let workflow_hash = workflow.hash();
        let keep_sources = || workflow.keep_sources(&log.writer);
        match &self.runtime.batch {
            Some(batch) => batch.share_sources(
                workflow_hash.clone(),
                &log.writer.folder().join(workflow.sources_folder()),
                keep_sources,
            ),
            None => keep_sources(),
        }?;
        workflow.keep_host_paths(&log.writer, &self.granted.exec.own_readable)?;
        log.writer.append_to(PLAN_FILE, plan)?;
        for (name, text) in GIT_FILES {
            log.writer.write(name, text.as_bytes())?;
        }
        if let Some(start) = &self.starting_point {
            start.keep_in(&log.writer)?;
            start.put_into(&files.view)?;
            let paths = start.recorded.changes.iter().map(|change| change.path.clone());
            files.checkpoint.save(&files.view, None, paths)?;
        }
        let on_top_of = self.starting_point.map(|start| start.recorded);
        let given = Given { grants: self.granted.own.clone(), on_top_of, ..workflow.given() };
        let context = RunContext {
            runtime: self.runtime,
            observer: self.observer,
            identity: RunIdentity {
                run_id: log.writer.id(),
                installation_id,
                workflow_name: workflow.name(),
                workflow_hash,
                edition: workflow.edition(),
                is_flow_file: matches!(workflow, LoadedWorkflow::Flow(_)),
            },
            budget: budget.into(),
            granted: self.granted,
            natives: self.natives,
            mcp: self.mcp,
            keys: self.keys,
            files,
            workspace: workflow.workspace().map(Into::into),
            guests: self.guests,
            models: self.models,
            prior: self.prior,
        };
        let start = |request| RunStart {
            correlation: self.correlation,
            continued_from: self.continued_from,
            given: Some(given),
            ..context.start_event(workflow.flow_name(), request)
        };
        let request = log.open(start, self.request)?;
        Ok(OpenRun { context: context.into(), log, request, id_file: self.id_file })
    }
}

impl OpenRun {
    /// Does `work` within the run's deadline, keeps the changes to the view, and seals the record.
    pub async fn complete(self, work: impl Future<Output = Outcome<Artifact>>) -> RunResult {
        let Self { context, log, id_file, .. } = self;
        let span = tracing::info_span!("run", id = context.identity.run_id);
        tracing::info!(parent: &span, workflow = context.identity.workflow_name, "started");
        let _deadline = stop_at_deadline(context.budget.clone());
        let outcome = match id_file.map_or(Ok(()), |path| write_id(&path, &log.writer.id())) {
            Ok(()) => work.instrument(span.clone()).await,
            Err(failure) => Err(failure),
        };
        // A stop that came during a `failure` hook changed no stage's ending, but it ends the run.
        let outcome = match outcome {
            Err(failure) if !failure.is_stop => {
                context.budget.check_not_stopped().and(Err(failure))
            }
            outcome => outcome,
        };
        let machine = context.natives.machine.clone();
        let removing = machine.map(|machine| spawn_blocking(move || machine.copies.remove()));
        let ending = (context.clone(), log.clone());
        // This waits for the disk, which must not hold up other runs.
        let closing = spawn_blocking(move || close(&ending.0, &ending.1, outcome));
        let outcome = closing.await.map_err(Failure::from).flatten();
        context.mcp.close().await;
        if let Some(removing) = removing {
            // A later run removes what this one could not.
            let _ = removing.await;
        }
        let ending = ending_of(&outcome);
        tracing::info!(parent: &span, cause = %ending.cause, exit = ending.exit, "ended");
        RunResult {
            folder: log.writer.folder().into(),
            ending,
            reason_bytes: outcome.err().map(|failure| failure.reason_bytes),
            summary: std::mem::take(&mut *log.summary.lock()),
        }
    }
}

/// Keeps the changes to the view and seals the record. It blocks.
fn close(context: &RunContext, log: &RunLog, outcome: Outcome<Artifact>) -> Outcome<Artifact> {
    let outcome = keep_changes(context, log).and(outcome);
    // Whatever cannot be deleted now goes with the run's folder.
    let _ = std::fs::remove_dir_all(log.writer.folder().join(SCRATCH_FOLDER));
    match (log.close(&outcome, &context.budget.stop), outcome) {
        (Ok(()), outcome) => outcome,
        // An earlier fault says better why the writing failed.
        (Err(_), Err(failure)) if failure.ending.cause == Cause::Fault => Err(failure),
        // A run whose record cannot be ended is a fault, whatever its stages did.
        (Err(error), _) => Err(error.into()),
    }
}

fn stop_at_deadline(budget: Arc<Budget>) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        let deadline = budget.limits.deadline;
        tokio::time::sleep(deadline).await;
        budget.stop_at(Limit::seconds("time (--deadline)", deadline));
    }))
}

fn write_id(path: &Path, id: &str) -> Outcome<()> {
    let written = std::fs::write(path, format!("{id}\n"));
    written.map_err(|error| Failure::fault(format!("The --id-file cannot be written: {error}.")))
}

/// Records how the view differs from the user's directory.
fn keep_changes(context: &RunContext, log: &RunLog) -> Outcome<()> {
    let changes = keep_all(context.files.view.differences()?, &log.writer, Keeping::AtTheEnd)?;
    if !changes.is_empty() {
        log.record(None, Event::Changes { changes })?;
    }
    Ok(())
}
