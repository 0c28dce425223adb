//! A real run of a flow: each leaf is a stage of the record, in the sandbox.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockgate_flowfile::ErrorKind;
use lockgate_record::{Event, Kept, StageOutput, ViewChange};
use lockgate_sandbox::fs::{File, Overlay};
use lockgate_workspace::{Keeping, LandError, RunBranch, keep_all};
use serde_json::Value;

use super::asking;
use super::error::{NodeError, NodeResult, failed};
use super::executor::FlowExecutor;
use super::frame::Frame;
use super::job::FlowJob;
use super::node_executor::{Leaf, LeafVisit, NodeExecutor, as_text, attempt_at};
use super::reuse::PriorVisits;
use crate::artifact::Artifact;
use crate::context::RunContext;
use crate::exec::{Slots, StageContext};
use crate::failure::{Failure, Outcome, StepError};
use crate::log::{RunLog, StageLog};

pub(super) struct SandboxExecutor {
    pub job: Arc<FlowJob>,
    pub context: Arc<RunContext>,
    pub log: Arc<RunLog>,
    /// The run's branch. This lock is held while a commit is made.
    pub branch: tokio::sync::Mutex<Option<RunBranch>>,
    prompts: Arc<tokio::sync::Mutex<()>>,
}

/// Executes the flow, and keeps its output.
pub(crate) async fn run(
    job: Arc<FlowJob>,
    context: Arc<RunContext>,
    log: Arc<RunLog>,
) -> Outcome<Artifact> {
    let mut frame = Frame::default();
    frame.view = Some(context.files.view.clone());
    if let Some(prior) = &job.prior {
        log.writer.continue_order(prior.last_order());
    }
    let branch = job.prior.as_ref().and_then(PriorVisits::branch).into();
    let nodes = SandboxExecutor { job: job.clone(), context, log, branch, prompts: Arc::default() };
    let result = FlowExecutor::new(&job.checked, &nodes).root(frame, job.input.clone()).await;
    let located =
        |error: NodeError| Failure { at: Some(attempt_at(error.path())), ..error.failure() };
    let output = result.map_err(|error| error.into_failure(located))?;
    keep(&nodes.context, &nodes.log, "output", &output.unwrap_or("".into()))
}

/// Keeps a text as `.txt`, and any other value as `.json`.
pub(super) fn keep(
    context: &RunContext,
    log: &RunLog,
    stem: &str,
    value: &Value,
) -> Outcome<Artifact> {
    let (extension, end) = if value.is_string() { ("txt", "") } else { ("json", "\n") };
    let file = File::from_bytes((as_text(value) + end).into_bytes().into());
    let kept = context.keep(log, &format!("{stem}.{extension}"), &file)?;
    Ok(Artifact { name: "output".into(), kept, file })
}

/// Ends a leaf's stage with how its work went.
pub(super) fn close(stage: StageContext, result: NodeResult) -> NodeResult {
    let keep_output = |value: &Value| {
        let stem = format!("{}/output", stage.log.at.folder());
        let output = keep(&stage.run, &stage.log.run, &stem, value)?;
        stage.record_check("output", 0, "").map(|()| output.kept)
    };
    let kept = match &result {
        Ok(value) => keep_output(value),
        Err(error) => Err(error.clone().into_failure(|error| error.failure())),
    };
    let sealed = |kept: &Kept| StageOutput { output: kept.clone(), sealed: true, judged: true };
    let output = kept.as_ref().ok().map(sealed);
    match (stage.end(kept, output), result) {
        (Ok(_), result) => result,
        // The stage's own error is one that the flow may go on from. Any other is the host's.
        (Err(failure), Err(StepError::Recoverable(own)))
            if failure.ending == own.failure().ending =>
        {
            Err(own.into())
        }
        (Err(failure), _) => Err(failure.into()),
    }
}

impl SandboxExecutor {
    /// Does a leaf's work as a stage, unless a prior run's stands.
    async fn run_leaf(&self, visit: LeafVisit<'_>, leaf: Leaf<'_>) -> NodeResult {
        let log = StageLog { run: self.log.clone(), at: attempt_at(visit.path) };
        let files = &self.context.files;
        let view = visit.frame.view.clone().unwrap_or(files.view.clone());
        let prior = self.job.prior.as_ref();
        if let Some(prior) = prior
            && let Some(value) =
                prior.reuse(&visit, &leaf, &view, &self.job, &self.context, &log)?
        {
            return Ok(value);
        }
        let conversation = match &leaf {
            Leaf::Agent(task) => task.conversation.clone(),
            _ => None,
        };
        // The conversation is taken before a permit, so that a visit that waits for it keeps none.
        let mut transcript = match &conversation {
            Some(conversation) => Some(conversation.transcript.lock().await),
            None => None,
        };
        let mut slots = Slots::new(files, view, Arc::default());
        slots.copy = visit.frame.copy.clone();
        let mut stage = StageContext::open(&self.context, log, || Ok(slots)).await?;
        let recorded = prior.and_then(|prior| prior.repeat(&visit, &leaf));
        let values = Some(visit.shown.hashes());
        let system = match &leaf {
            Leaf::Agent(task) => {
                self.start_agent(&mut stage, task.agent, visit.frame, Some(task.turn), values)?
            }
            _ => stage.record_start(&[], values, Vec::new(), Vec::new()).map(|()| String::new())?,
        };
        let working = async {
            match (recorded, leaf) {
                (Some(recorded), _) => recorded,
                (_, Leaf::Agent(task)) => {
                    self.turn(&mut stage, &visit, &task, system, transcript.as_deref_mut()).await
                }
                (_, Leaf::Check { script, timeout }) => self.check(&stage, script, timeout).await,
                (_, Leaf::Ask { ask, prompt }) => {
                    stage.wait_for(asking::put(ask, prompt, &self.context, &self.prompts)).await
                }
                (_, Leaf::Commit { message }) => self.commit(&stage, message).await,
            }
        };
        // Which branch a failure cuts is a matter of timing, so a replay cuts what the record did.
        let result = if prior.is_some_and(|prior| prior.is_replayed) {
            working.await
        } else {
            let ended = visit.frame.cut.run_until_cancelled(working).await;
            ended.unwrap_or_else(|| Err(NodeError::cancelled().into()))
        };
        close(stage, result)
    }
}

impl NodeExecutor for SandboxExecutor {
    fn record(&self, path: &str, event: Event) -> Outcome<()> {
        if let Event::VisitStart(_) = event {
            self.context.budget.check_not_stopped()?;
        }
        Ok(self.log.record(Some(&attempt_at(path)), event)?)
    }

    fn work<'a>(&'a self, visit: LeafVisit<'a>, leaf: Leaf<'a>) -> BoxFuture<'a, NodeResult> {
        Box::pin(self.run_leaf(visit, leaf))
    }

    fn prior(&self) -> Option<&PriorVisits> {
        self.job.prior.as_ref()
    }

    fn diff(&self, view: Option<Arc<Overlay>>) -> BoxFuture<'_, NodeResult<String>> {
        let job = self.job.clone();
        let view = view.unwrap_or(self.context.files.view.clone());
        Box::pin(async move {
            let diff = tokio::task::spawn_blocking(move || job.repository()?.diff(&view)).await?;
            diff.or_else(|error| failed(ErrorKind::Unavailable, error))
        })
    }

    fn land<'a>(
        &'a self,
        copy: &'a Frame,
        frame: &'a Frame,
    ) -> BoxFuture<'a, Outcome<Option<String>>> {
        let context = self.context.clone();
        let outer = frame.copy.clone();
        let trees = frame.view.clone().zip(copy.copy.clone()).zip(copy.view.clone());
        let land = move || {
            let Some(((view, origin), copy)) = trees else { return Ok(None) };
            let conflict = match lockgate_workspace::land(&view, &origin.start, &copy) {
                Ok(()) => None,
                Err(LandError::Conflict(why)) => Some(why),
                Err(LandError::Failed(error)) => return Err(error.into()),
            };
            let changes = copy.differences_from(&origin.start)?;
            let paths = changes.into_iter().map(|change| change.path);
            context.files.checkpoint.save(&view, outer.as_deref(), paths)?;
            Ok(conflict)
        };
        Box::pin(async { tokio::task::spawn_blocking(land).await? })
    }

    fn set_aside(&self, copy: &Frame) -> Outcome<Vec<ViewChange>> {
        let Some((view, origin)) = copy.view.as_ref().zip(copy.copy.as_ref()) else {
            return Ok(Vec::new());
        };
        let differences = view.differences_from(&origin.start)?;
        Ok(keep_all(differences, &self.log.writer, Keeping::WhileRunning)?)
    }
}
