//! A subagent: a child run of one stage, in its caller's view.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockgate_assembly::Request;
use lockgate_flowfile::Agent;
use lockgate_record::{ChildLink, Event, SubflowCall};
use lockgate_sandbox::fs::Journal;

use super::controls::Wanted;
use super::frame::Frame;
use super::sandboxed::{SandboxExecutor, close, keep};
use super::turn::system;
use super::{NodeError, Worked, as_text, attempt_at};
use crate::agent::Transcript;
use crate::exec::{Slots, StageContext, is_shared_path};
use crate::failure::ending_of;
use crate::log::{RunLog, StageLog};

/// A child run that has started. It gets an ending even if its caller is cut.
struct Delegation<'a> {
    caller: &'a StageContext,
    log: Arc<RunLog>,
    stage_context: Option<StageContext>,
    /// Until it has ended.
    call: Option<SubflowCall>,
}

impl SandboxExecutor {
    pub(super) fn subagent<'a>(
        &'a self,
        caller: &'a StageContext,
        frame: &'a Frame,
        agent: &'a Agent,
        task: String,
        number: u32,
    ) -> BoxFuture<'a, Worked<String>> {
        Box::pin(async move {
            let (name, folder) = (&agent.name, caller.log.at.child_folder(number));
            let child =
                ChildLink { flow: name.clone(), item: number.to_string(), folder: folder.clone() };
            let log = Arc::new(caller.log.begin_child(number, child)?);
            let request =
                Request { bytes: task.clone().into(), extension: "txt".into(), via: "subflow" };
            log.open(|request| self.shared.start_event(Some(name.clone()), request), request)?;
            let call = SubflowCall {
                call: number,
                flow: name.clone(),
                child: Some(folder),
                depth: log.lineage.len() as u64,
                started: true,
                ..SubflowCall::default()
            };
            let mut delegation = Delegation { caller, log, stage_context: None, call: Some(call) };
            let working = async {
                let worked = self.delegate(&mut delegation, frame, agent, &task).await;
                delegation.end(worked)
            };
            Ok(caller.wait_for(working).await?.map(|answer| as_text(&answer)))
        })
    }

    async fn delegate(
        &self,
        Delegation { caller, log, stage_context, .. }: &mut Delegation<'_>,
        frame: &Frame<'_>,
        agent: &Agent,
        task: &str,
    ) -> Worked {
        let journal = Journal::under(caller.slots.journal.clone(), is_shared_path).into();
        let stage = StageLog { run: log.clone(), at: attempt_at(&agent.name), replay: None };
        let slots = |log: &StageLog| {
            let mut slots = Slots::new(&self.shared, log, caller.slots.view.clone(), journal);
            slots.copy = caller.slots.copy.clone();
            Ok(slots)
        };
        let stage_context =
            stage_context.insert(StageContext::open(&self.shared, stage, slots).await?);
        self.start_agent(stage_context, agent, frame, None, None)?;
        stage_context.keep_prompt(&system(agent), task)?;
        let key = format!("{}/{}", caller.log.at.stage, agent.name);
        let speaker = self.speaker(agent, frame, None, &[&key, &agent.name])?;
        self.attempt(stage_context, &speaker, Wanted::Text, task, &mut Transcript::default()).await
    }
}

impl Delegation<'_> {
    fn end(&mut self, worked: Worked) -> Worked {
        let Some(call) = self.call.take() else { return worked };
        let worked = match self.stage_context.take() {
            Some(stage_context) => close(stage_context, worked),
            None => worked,
        };
        let outcome = worked
            .clone()
            .and_then(|worked| keep(&self.log, "output", &worked.map_err(|it| it.failure())?));
        self.log.close(&outcome)?;
        let (caller, ending) = (&self.caller.log, ending_of(&outcome));
        caller.run.summary.lock().add_child(&caller.at, &self.log.summary.lock());
        let (exit, cause, reason) = (Some(ending.exit), Some(ending.cause), ending.reason);
        caller.record(Event::SubflowCall(SubflowCall { exit, cause, reason, ..call }))?;
        worked
    }
}

impl Drop for Delegation<'_> {
    fn drop(&mut self) {
        // If the record cannot be written, the caller's next event says so.
        let _ = self.end(Ok(Err(NodeError::cancelled())));
    }
}
