//! Child runs, for an agent's subflow calls and for a fan-out's items.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockgate_assembly::{FlowId, Request};
use lockgate_record::{CallInput, Kept, SubflowCall};
use tokio_util::sync::CancellationToken;

use super::executor::Inherited;
use super::{AssemblyExecutor, pool};
use crate::artifact::Artifact;
use crate::exec::{ActiveChild, ChildSpec};
use crate::failure::{Failure, Outcome, ending_of};
use crate::log::StageLog;

pub(crate) struct ChildCall {
    pub flow: FlowId,
    pub number: u32,
    /// What a script's key calls it.
    pub item: String,
    pub request: Request,
}

pub(crate) struct ChildEnd {
    /// The event for the parent's record.
    pub event: SubflowCall,
    /// The output's path is relative to the parent.
    pub outcome: Outcome<Artifact>,
}

/// Runs the calls, `width` at once. A failure stops no sibling.
/// Returns how each ended, in order, and the most that ran at once.
pub(crate) async fn run_children(
    parent: &Arc<AssemblyExecutor>,
    caller: &StageLog,
    inherited: &Inherited,
    calls: Vec<ChildCall>,
    width: usize,
) -> Outcome<(Vec<ChildEnd>, usize)> {
    // Each child has a record of its own, so none has to wait for another to start.
    let started = CancellationToken::new();
    started.cancel();
    let jobs = calls.into_iter().map(|call| {
        (started.clone(), run(parent.clone(), caller.clone(), inherited.clone(), call))
    });
    pool::run(width, jobs.collect(), |_| false).await
}

fn run(
    parent: Arc<AssemblyExecutor>,
    caller: StageLog,
    inherited: Inherited,
    call: ChildCall,
) -> BoxFuture<'static, ChildEnd> {
    Box::pin(async move {
        let ChildCall { flow, number, item, request } = call;
        let AssemblyExecutor { job, context, .. } = &*parent;
        let folder = caller.at.child_folder(number);
        let from_parent = |kept: Kept| Kept { path: format!("{folder}/{}", kept.path), ..kept };
        let depth = parent.depth.below(parent.flow_id, flow);
        let mut event = SubflowCall {
            call: number,
            flow: job.assembly[flow].name.clone(),
            depth: depth.calls.max(depth.own),
            ..SubflowCall::default()
        };
        let child_run = async {
            context.budget.check_not_stopped()?;
            let spec = ChildSpec { flow: job.flow_name(flow), item, request };
            let child = ActiveChild::start(context, &caller, &mut event, spec)?;
            let Kept { path, sha256, bytes } = from_parent(child.request.kept.clone());
            event.input = Some(CallInput { text: None, path: Some(path), sha256, bytes });
            let log = child.log.clone();
            let executor =
                AssemblyExecutor::new(job.clone(), context.clone(), log, flow, depth, inherited);
            let outcome = executor.run(child.request.clone()).await;
            child.end(&outcome, &mut event)?;
            outcome
        };
        let outcome = match child_run.await {
            Ok(output) => Ok(Artifact { kept: from_parent(output.kept), ..output }),
            // The stage that failed is the child's, and means nothing in the parent's record.
            Err(failure) => Err(Failure { at: None, ..failure }),
        };
        event.reason = ending_of(&outcome).reason;
        event.output = outcome.as_ref().ok().map(|output| output.kept.clone());
        ChildEnd { event, outcome }
    })
}
