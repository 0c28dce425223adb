//! Going through the nodes of one flow in order.
//!
//! What a container holds runs as a task of its own. So branches use every core, and nesting of any
//! depth takes no stack.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockgate_assembly::{Depth, Flow, FlowId, Job, Kind, Node, NodeId};
use lockgate_record::Attempt;
use lockgate_sandbox::fs::{Journal, Overlay};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{containers, fanout, stage};
use crate::artifact::Artifact;
use crate::context::RunContext;
use crate::failure::{Failure, Outcome};
use crate::files::is_shared_path;
use crate::log::{RunLog, StageLog};

/// Executes one run of one flow, which is the root run or a child.
pub(crate) struct AssemblyExecutor {
    pub job: Arc<Job>,
    pub context: Arc<RunContext>,
    pub log: Arc<RunLog>,
    pub flow_id: FlowId,
    pub depth: Depth,
    pub inherited: Inherited,
    /// The `$TMP` that its stages share, under `tmp: flow`.
    tmp: Option<Arc<Overlay>>,
}

/// What a child takes from its caller.
#[derive(Clone, Default)]
pub(crate) struct Inherited {
    /// The `$PWD` of a stage that names none, as a path inside the view.
    pub workdir: String,
    /// The journal of the nearest agent whose subflow call led here.
    pub journal: Option<Arc<Journal>>,
}

/// Where in its flow the executor is.
#[derive(Clone, Default)]
pub(crate) struct Position {
    /// The flow's root step that it is at or inside, from 1.
    pub step: usize,
    pub repeat: Option<u32>,
    /// This is cancelled once a stage here has started, which lets the next branch start.
    pub started: CancellationToken,
}

impl AssemblyExecutor {
    /// Runs the flow that `job` names, as the root run.
    pub async fn run_root(
        job: Arc<Job>,
        context: Arc<RunContext>,
        log: Arc<RunLog>,
        request: Artifact,
    ) -> Outcome<Artifact> {
        if let Some(resumed) = context.resumed() {
            resumed.reuse_ahead(&context.files, &log.writer, &context.budget)?;
        }
        let flow_id = job.flow;
        Self::new(job, context, log, flow_id, Depth::ROOT, Inherited::default()).run(request).await
    }

    pub(super) fn new(
        job: Arc<Job>,
        context: Arc<RunContext>,
        log: Arc<RunLog>,
        flow_id: FlowId,
        depth: Depth,
        inherited: Inherited,
    ) -> Arc<Self> {
        let reused = || context.resumed()?.tmp(&log.lineage);
        let shares_tmp = job.assembly[flow_id].shares_tmp;
        let tmp = shares_tmp.then(|| reused().unwrap_or_else(|| context.files.new_tmp()));
        Arc::new(Self { job, context, log, flow_id, depth, inherited, tmp })
    }

    /// The journal for one stage.
    pub fn journal(&self) -> Arc<Journal> {
        let under = |caller| Journal::under(caller, is_shared_path);
        self.inherited.journal.clone().map(under).unwrap_or_default().into()
    }

    pub fn flow(&self) -> &Flow {
        &self.job.assembly[self.flow_id]
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.job.assembly[id]
    }

    /// The record, for the first attempt of a node.
    pub fn log_at(&self, id: NodeId, position: &Position) -> StageLog {
        let at = Attempt { stage: self.node(id).id.clone(), repeat: position.repeat, retry: 1 };
        StageLog { run: self.log.clone(), at }
    }

    /// The `$TMP` for one stage.
    pub fn tmp(&self) -> Arc<Overlay> {
        self.tmp.clone().unwrap_or_else(|| self.context.files.new_tmp())
    }

    /// Runs the flow, and returns its last stage's output.
    pub async fn run(self: Arc<Self>, request: Artifact) -> Outcome<Artifact> {
        let mut passed = vec![request];
        for (step, &id) in (1..).zip(&self.flow().steps) {
            passed = self.visit(id, &Position { step, ..Position::default() }, passed).await?;
        }
        only(passed)
    }

    /// Runs one node, and returns the files that it passes on.
    async fn visit(
        self: &Arc<Self>,
        id: NodeId,
        position: &Position,
        inputs: Vec<Artifact>,
    ) -> Outcome<Vec<Artifact>> {
        self.context.budget.check_not_stopped()?;
        let log = self.log_at(id, position);
        let passed = match &self.node(id).kind {
            Kind::Stage(stage) => stage::run(self, id, stage, position, &inputs, None)
                .await
                .map(|(output, _)| vec![output]),
            Kind::Loop { repeat, question, steps } => {
                let last = containers::repeat(
                    self,
                    &log,
                    *repeat,
                    question.as_deref(),
                    steps,
                    position,
                    inputs,
                )
                .await;
                last.map(|output| vec![output.named(&self.node(id).name)])
            }
            Kind::Choose { alternatives, .. } => {
                let branch = stage::choose(self, id, alternatives, position, &inputs).await?;
                containers::branch(self, branch, position.clone(), inputs)
                    .await
                    .map(|output| vec![output])
            }
            Kind::Parallel { width, branches } => {
                containers::parallel(self, &log, *width, branches, position, inputs).await
            }
            Kind::Fanout(fanout) => fanout::run(self, id, &log, fanout, only(inputs)?).await,
        };
        passed.map_err(|failure| log.located(failure))
    }

    /// Runs `steps` in order, as a task of their own.
    pub(super) fn sequence(
        self: &Arc<Self>,
        steps: &[NodeId],
        position: Position,
        mut passed: Vec<Artifact>,
    ) -> BoxFuture<'static, Outcome<Vec<Artifact>>> {
        let executor = self.clone();
        let steps = steps.to_vec();
        Box::pin(async move {
            let task = tokio::spawn(
                async move {
                    for id in steps {
                        passed = executor.visit(id, &position, passed).await?;
                    }
                    Ok(passed)
                }
                .in_current_span(),
            );
            AbortOnDropHandle::new(task).await?
        })
    }
}

/// The one file that a stage, a loop or a choice passes on.
pub(super) fn only(mut passed: Vec<Artifact>) -> Outcome<Artifact> {
    let output = passed.pop().filter(|_| passed.is_empty());
    output.ok_or_else(|| Failure::fault("One output was expected. This is a bug in Lockgate."))
}
