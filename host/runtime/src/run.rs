//! A run's life: its directory is made, its flow is walked, its record is closed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lockgate_assembly::{FlowId, Job};
use lockgate_record::{
    Cause, Ending, GIT_FILES, Given, HostPaths, PLAN_FILE, RequestFile, RunStart, RunWriter,
    SCRATCH_FOLDER, Summary,
};
use lockgate_sandbox::Limit;
use lockgate_sandbox::fs::{Space, Tree};
use tokio_util::task::AbortOnDropHandle;

use crate::again::{Donor, Earlier};
use crate::changes;
use crate::directories::{Declared, real};
use crate::failure::{Failure, Outcome, ending_of};
use crate::grants::Granted;
use crate::guests::Guests;
use crate::log::{Reach, RunLog};
use crate::models::Models;
use crate::plan::Plan;
use crate::prepare::{Prepared, StartError};
use crate::stage::Artifact;
use crate::stop::{Reason, Stop};
use crate::walk::FlowRun;

/// What all of a run's stages share.
pub(crate) struct Shared {
    pub job: Job,
    pub guests: Guests,
    pub models: Models,
    /// The copy-on-write view that `$PWD` is in.
    pub view: Arc<Tree>,
    pub declared: Arc<[Declared]>,
    pub granted: Granted,
    pub run_id: String,
    pub earlier: Option<Earlier>,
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
        self.run_with(stop, async |root, request| root.walk(request).await).await
    }

    /// Makes a run in which `work` is done on the request.
    pub(crate) async fn run_with(
        self,
        stop: Stop,
        work: impl AsyncFnOnce(Arc<FlowRun>, Artifact) -> Outcome<Artifact>,
    ) -> Result<Finished, StartError> {
        let Self {
            job,
            request,
            guests,
            models,
            directories,
            granted,
            budget,
            home,
            correlation,
            id_file,
            observer,
            earlier,
        } = self;
        home.create()?;
        let installation_id = home.installation_id()?;
        let cannot_start = || format!("no run can be made in {}", home.runs().display());
        let writer = RunWriter::create(&home.runs()).with_context(cannot_start)?;
        let reach = Reach {
            plan: Plan::of_assembly(&job),
            has_workspace: job.workspace.is_some(),
            providers: models.providers(),
            unsafe_exec: granted.native.lines(),
        };
        observer.starting(&reach);
        let scratch = writer.folder().join(SCRATCH_FOLDER);
        let space = Space::new(&scratch, budget.disk_bytes, writer.bytes());
        let log = Arc::new(RunLog::new(writer, observer, stop, budget.into(), space));

        let begin = || -> anyhow::Result<(Arc<Shared>, Artifact)> {
            std::fs::create_dir(&scratch)?;
            let (view, declared) =
                (directories.view(&log.space), directories.declared(&log.space)?.into());
            keep_sources(&job, &reach.plan, &log.writer)?;
            let (run_id, assembly_hash) = (log.writer.id(), job.assembly.snapshot.hash());
            let shared = Shared {
                job,
                guests,
                models,
                view,
                declared,
                granted,
                run_id,
                earlier,
                assembly_hash,
                installation_id,
            };
            let (continued_from, given) =
                (shared.donor().map(|donor| donor.past.id.clone()), Some(shared.given()));
            let start = |request| RunStart {
                correlation,
                continued_from,
                given,
                ..shared.start_event(shared.job.flow, request)
            };
            let request = log.open(start, request)?;
            Ok((shared.into(), request))
        };
        let (shared, request) = begin().with_context(cannot_start).inspect_err(|_| {
            // The error that matters is the one that stopped the run.
            let _ = log.writer.abandon();
        })?;

        let _deadline = stop_after(log.budget.deadline, log.stop.clone());
        let outcome = async {
            id_file.iter().try_for_each(|path| write_id(path, &log.writer.id()))?;
            shared.donor().map_or(Ok(()), |donor| donor.carry_ahead(&shared, &log))?;
            work(FlowRun::root(shared.clone(), log.clone()), request).await
        };
        // A stop that came during a `failure` hook changed no stage's ending, but it ends the run.
        let outcome = outcome.await.or_else(|failure| match failure.is_stop {
            true => Err(failure),
            false => log.check_not_stopped().and(Err(failure)),
        });
        let outcome = changes::keep(&shared.view, &log).map_err(Failure::from).and(outcome);
        // Whatever cannot be deleted now goes with the run's folder.
        let _ = std::fs::remove_dir_all(&scratch);
        let outcome = close(&log, outcome);
        let ending = ending_of(&outcome);
        let reason_bytes = outcome.err().map(|failure| failure.reason_bytes);
        let summary = std::mem::take(&mut *log.summary.lock());
        Ok(Finished { folder: log.writer.folder().into(), ending, reason_bytes, summary })
    }
}

impl Shared {
    pub fn donor(&self) -> Option<&Donor> {
        self.earlier.as_ref()?.donor()
    }

    pub fn new_tmp(&self, log: &RunLog) -> Arc<Tree> {
        Tree::empty(&log.space.part("$TMP (tmp-max-bytes)", self.job.assembly.tmp_max_bytes))
    }

    fn given(&self) -> Given {
        let Job { overrides, config, only_intelligence, workspace, root, .. } = &self.job;
        let inside =
            |top: &PathBuf| Some(real(root).strip_prefix(real(top)).ok()?.to_str()?.to_owned());
        Given {
            options: overrides.by_name(),
            home_options: config.defaults.by_name(),
            only_intelligence: only_intelligence.clone(),
            grants: self.granted.flags.clone(),
            workspace: workspace.is_some(),
            assembly_in_workspace: workspace
                .as_ref()
                .and_then(inside)
                .filter(|path| !path.is_empty()),
        }
    }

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
            plugins: self.guests.pins.clone(),
            unsafe_exec: self.granted.native.lines(),
            flow_file: false,
            continued_from: None,
            given: None,
        }
    }
}

fn stop_after(deadline: Duration, stop: Stop) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(deadline).await;
        stop.because(Reason::Budget(Limit::seconds("time (--deadline)", deadline)));
    }))
}

/// Copies the assembly into the run, and notes the host's paths apart from the record.
fn keep_sources(job: &Job, plan: &Plan, writer: &RunWriter) -> anyhow::Result<()> {
    let copy = writer.folder().join("assembly");
    std::fs::create_dir(&copy)?;
    job.assembly.snapshot.write_to(&copy)?;
    writer.append_to(PLAN_FILE, plan)?;
    GIT_FILES.iter().try_for_each(|(name, text)| writer.write(name, text.as_bytes()))?;
    let real = |path: &Path| real(path).to_string_lossy().into_owned();
    let paths = HostPaths {
        assembly: real(&job.root),
        workspace: job.workspace.as_deref().map(real),
        slots: job.slots.iter().map(|(slot, path)| (slot.name.clone(), real(path))).collect(),
    };
    Ok(writer.append_to(HostPaths::FILE, &paths)?)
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
