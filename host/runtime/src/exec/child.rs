//! The one way that a child run starts and ends: for a subflow call, a fan-out's item or a subagent.

use std::sync::Arc;

use lockgate_assembly::Request;
use lockgate_record::{ChildLink, Event, SubflowCall};

use crate::artifact::Artifact;
use crate::context::RunContext;
use crate::failure::{Outcome, ending_of};
use crate::log::{RunLog, StageLog};

/// What a new child run is to do.
pub(crate) struct ChildSpec {
    /// The `flow` of its own first event, which an assembly's own agent does not have.
    pub flow: Option<String>,
    /// A fan-out's item, or else the call's number.
    pub item: String,
    pub request: Request,
}

/// A child run that has started and not yet ended.
pub(crate) struct ActiveChild {
    pub log: Arc<RunLog>,
    /// The request, as the first stage's input.
    pub request: Artifact,
    caller: StageLog,
    context: Arc<RunContext>,
}

impl ActiveChild {
    /// Makes the child run for `call`, which is the event that the caller will record for it, and
    /// notes there that it has started.
    pub fn start(
        context: &Arc<RunContext>,
        caller: &StageLog,
        call: &mut SubflowCall,
        ChildSpec { flow, item, request }: ChildSpec,
    ) -> Outcome<Self> {
        let folder = caller.at.child_folder(call.call);
        let link =
            ChildLink { flow: call.flow.clone(), item: item.clone(), folder: folder.clone() };
        let log = Arc::new(caller.run.child(link)?);
        caller.record(Event::ChildStart { call: call.call, flow: call.flow.clone(), item })?;
        let request = log.open(|request| context.start_event(flow, request), request)?;
        call.started = true;
        call.child = Some(folder);
        Ok(Self { log, request, caller: caller.clone(), context: context.clone() })
    }

    /// Closes the child's record, counts it into its caller's summary, and notes its ending in `call`.
    pub fn end(&self, outcome: &Outcome<Artifact>, call: &mut SubflowCall) -> Outcome<()> {
        let closed = self.log.close(outcome, &self.context.budget.stop);
        self.caller.run.summary.lock().add_child(&self.caller.at, &self.log.summary.lock());
        closed?;
        let ending = ending_of(outcome);
        call.exit = Some(ending.exit);
        call.cause = Some(ending.cause);
        call.reason = ending.reason;
        Ok(())
    }
}
