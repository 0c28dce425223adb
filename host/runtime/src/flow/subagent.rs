//! A subagent: a child run of one stage, in its caller's view.

use futures::future::BoxFuture;
use lockgate_assembly::Request;
use lockgate_flowfile::Agent;
use lockgate_record::{Event, SubflowCall};
use lockgate_sandbox::fs::Journal;

use super::controls::Wanted;
use super::error::{NodeError, NodeResult};
use super::executor::with_room;
use super::frame::Frame;
use super::node_executor::{as_text, attempt_at};
use super::sandboxed::{SandboxExecutor, close, keep};
use crate::agent::{Prompt, Transcript};
use crate::exec::{ActiveChild, ChildSpec, Slots, StageContext};
use crate::files::is_shared_path;
use crate::log::StageLog;

/// A subagent's child run. It gets an ending even if its caller is cut.
struct Delegation<'a> {
    caller: &'a StageContext,
    child: ActiveChild,
    stage: Option<StageContext>,
    /// The event for the caller's record; `None` once the child has ended.
    call: Option<SubflowCall>,
}

impl SandboxExecutor {
    /// Has `agent` do `task`, as the caller's call of this `number`, and returns its answer.
    pub(super) fn subagent<'a>(
        &'a self,
        caller: &'a StageContext,
        frame: &'a Frame,
        agent: &'a Agent,
        task: String,
        number: u32,
    ) -> BoxFuture<'a, NodeResult<String>> {
        Box::pin(with_room(async move {
            let mut call = SubflowCall {
                call: number,
                flow: agent.name.clone(),
                depth: caller.log.run.lineage.len() as u64 + 1,
                ..SubflowCall::default()
            };
            let request =
                Request { bytes: task.clone().into(), extension: "txt".into(), via: "subflow" };
            let spec =
                ChildSpec { flow: Some(agent.name.clone()), item: number.to_string(), request };
            let child = ActiveChild::start(&self.context, &caller.log, &mut call, spec)?;
            let mut delegation = Delegation { caller, child, stage: None, call: Some(call) };
            let working = async {
                let result = self.delegate(&mut delegation, frame, agent, &task).await;
                delegation.end(result)
            };
            Ok(as_text(&caller.wait_for(working).await?))
        }))
    }

    async fn delegate(
        &self,
        Delegation { caller, child, stage, .. }: &mut Delegation<'_>,
        frame: &Frame<'_>,
        agent: &Agent,
        task: &str,
    ) -> NodeResult {
        let journal = Journal::under(caller.slots.journal.clone(), is_shared_path).into();
        let mut slots = Slots::new(&self.context.files, caller.slots.view.clone(), journal);
        slots.copy = caller.slots.copy.clone();
        let log = StageLog { run: child.log.clone(), at: attempt_at(&agent.name) };
        let stage = stage.insert(StageContext::open(&self.context, log, || Ok(slots)).await?);
        let system = self.start_agent(stage, agent, frame, None, None)?;
        stage.keep_prompt(&system, task)?;
        let key = format!("{}/{}", caller.log.at.stage, agent.name);
        let mut active = self.active_agent(agent, frame, None, &[&key, &agent.name])?;
        active.system = system;
        self.attempt(stage, &active, Wanted::Text, Prompt::Task(task), &mut Transcript::default())
            .await
    }
}

impl Delegation<'_> {
    fn end(&mut self, result: NodeResult) -> NodeResult {
        let Some(mut call) = self.call.take() else { return result };
        let result = match self.stage.take() {
            Some(stage) => close(stage, result),
            None => result,
        };
        let outcome = match &result {
            Ok(value) => keep(&self.caller.run, &self.child.log, "output", value),
            Err(error) => Err(error.clone().into_failure(|error| error.failure())),
        };
        self.child.end(&outcome, &mut call)?;
        self.caller.log.record(Event::SubflowCall(call))?;
        result
    }
}

impl Drop for Delegation<'_> {
    fn drop(&mut self) {
        // If the record cannot be written, the caller's next event says so.
        let _ = self.end(Err(NodeError::cancelled().into()));
    }
}
