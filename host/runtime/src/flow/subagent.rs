//! A subagent: a child run of one stage, in its caller's view.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockgate_assembly::Request;
use lockgate_flowfile::Agent;
use lockgate_record::{Child, Event, SubflowCall};
use lockgate_sandbox::fs::Journal;

use super::controls::Wanted;
use super::frame::Site;
use super::sandboxed::{Live, close, keep};
use super::turn::system;
use super::{Error, Worked, as_text, attempt_at};
use crate::agent::History;
use crate::exec::{Slots, Station, is_shared_path};
use crate::failure::ending_of;
use crate::log::{RunLog, StageLog};

/// A child run that has started. It gets an ending even if its caller is cut.
struct Delegation<'a> {
    caller: &'a Station,
    log: Arc<RunLog>,
    station: Option<Station>,
    /// Until it has ended.
    call: Option<SubflowCall>,
}

impl Live {
    pub(super) fn subagent<'a>(
        &'a self,
        caller: &'a Station,
        site: &'a Site,
        agent: &'a Agent,
        task: String,
        number: u32,
    ) -> BoxFuture<'a, Worked<String>> {
        Box::pin(async move {
            let (name, folder) = (&agent.name, caller.log.at.child_folder(number));
            let child =
                Child { flow: name.clone(), item: number.to_string(), folder: folder.clone() };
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
            let mut delegation = Delegation { caller, log, station: None, call: Some(call) };
            let working = async {
                let worked = self.delegate(&mut delegation, site, agent, &task).await;
                delegation.end(worked)
            };
            Ok(caller.wait_for(working).await?.map(|answer| as_text(&answer)))
        })
    }

    async fn delegate(
        &self,
        Delegation { caller, log, station, .. }: &mut Delegation<'_>,
        site: &Site<'_>,
        agent: &Agent,
        task: &str,
    ) -> Worked {
        let journal = Journal::under(caller.slots.journal.clone(), is_shared_path).into();
        let stage = StageLog { run: log.clone(), at: attempt_at(&agent.name), tape: None };
        let slots = |log: &StageLog| {
            let mut slots = Slots::new(&self.shared, log, caller.slots.view.clone(), journal);
            slots.copy = caller.slots.copy.clone();
            Ok(slots)
        };
        let station = station.insert(Station::open(&self.shared, stage, slots).await?);
        self.start_agent(station, agent, site, None, None)?;
        station.keep_prompt(&system(agent), task)?;
        let key = format!("{}/{}", caller.log.at.stage, agent.name);
        let speaker = self.speaker(agent, site, None, &[&key, &agent.name])?;
        self.attempt(station, &speaker, Wanted::Text, task, &mut History::default()).await
    }
}

impl Delegation<'_> {
    fn end(&mut self, worked: Worked) -> Worked {
        let Some(call) = self.call.take() else { return worked };
        let worked = match self.station.take() {
            Some(station) => close(station, worked),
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
        let _ = self.end(Ok(Err(Error::cancelled())));
    }
}
