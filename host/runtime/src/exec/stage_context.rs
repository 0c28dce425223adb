//! One stage at work: its slots, its calls of guests, and its part of the record.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lockgate_assembly::{ConfigSource, Edition, Setting};
use lockgate_record::{Event, Kept, OptionValue, Received, SkillSource, StageOutput, StageStart};
use lockgate_sandbox::fs::{File, Permission};
use lockgate_sandbox::programs::Launcher;
use lockgate_sandbox::{Call, Entropy};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::launcher::StageLauncher;
use super::native::{NativeCaller, StageNatives};
use super::slots::{Role, Slots};
use crate::artifact::Artifact;
use crate::context::RunContext;
use crate::failure::{Outcome, ending_of};
use crate::history::{InputHashes, PriorRun, ReplayLog};
use crate::log::StageLog;
use crate::models::BoundModel;

pub(crate) struct StageContext {
    pub run: Arc<RunContext>,
    pub log: StageLog,
    pub slots: Slots,
    /// The recorded replies for this stage; `None` unless the run is a replay.
    pub replay: Option<ReplayLog>,
    natives: Arc<StageNatives>,
    /// The stage's place among those at work, which it gives up while it waits for children.
    permit: Mutex<Option<OwnedSemaphorePermit>>,
}

impl StageContext {
    /// Counts a stage against the budget, waits for its turn, and then binds its slots.
    pub async fn open(
        run: &Arc<RunContext>,
        log: StageLog,
        bind_slots: impl FnOnce() -> Outcome<Slots>,
    ) -> Outcome<Self> {
        run.budget.spend_stage()?;
        let permit = run.budget.stage_permit().await.into();
        run.budget.check_not_stopped()?;
        let recorded = match &run.prior {
            Some(PriorRun::Replayed(history)) => Some(history.stage(&log.run.lineage, &log.at)),
            _ => None,
        };
        let replay = recorded.map(|stage| stage.map_or(Ok(ReplayLog::default()), ReplayLog::of));
        let replay = replay.transpose()?;
        let slots = bind_slots().map_err(|failure| log.located(failure))?;
        let natives = match run.natives.names.is_empty() {
            true => Arc::default(),
            false => StageNatives::new(&slots, recorded.flatten()).into(),
        };
        Ok(Self { run: run.clone(), log, slots, replay, natives, permit })
    }

    /// Whether this replays a stage that ran under the first edition's rules for agents.
    pub fn replays_first_edition(&self) -> bool {
        self.replay.as_ref().is_some_and(|log| log.is_first_edition)
    }

    pub fn record_start(
        &self,
        inputs: &[Artifact],
        values: Option<InputHashes>,
        options: Vec<OptionValue>,
        skills: Vec<SkillSource>,
    ) -> Outcome<()> {
        tracing::debug!(stage = self.log.name(), "a stage started");
        let received =
            |input: &Artifact| Received { name: input.file_name(), file: input.kept.clone() };
        let slots = self.slots.variables().map(|(name, path)| (name.to_lowercase(), json!(path)));
        Ok(self.log.record(Event::StageStart(StageStart {
            order: self.log.run.writer.next_order(),
            received: inputs.iter().map(received).collect(),
            values,
            options,
            slots: slots.collect(),
            skills,
        }))?)
    }

    /// Gives up the stage's permit while it waits, so that parents never keep their children out.
    pub async fn wait_for<T>(&self, children: impl Future<Output = T>) -> T {
        self.permit.lock().take();
        let ended = children.await;
        let permit = self.run.budget.stage_permit().await;
        *self.permit.lock() = permit;
        ended
    }

    /// A call of `guest` with nothing in it yet but a clock and a seed, which are recorded.
    pub fn bare_call(&self, guest: &str, timeout: Duration) -> Outcome<Call> {
        let budget = &self.run.budget;
        budget.check_not_stopped()?;
        let entropy = self.replay.as_ref().map_or_else(Entropy::fresh, |log| log.entropy(guest));
        self.log.record(Event::GuestCall {
            guest: guest.into(),
            clock_ms: entropy.clock_ms,
            seed: hex::encode(entropy.seed),
        })?;
        let call = Call::bare(entropy, timeout, budget.stop.token.clone());
        Ok(Call { memory: budget.memory.clone(), ..call })
    }

    /// A call of `guest` that has the slots, with the rights of `role`.
    pub fn call(&self, guest: &str, timeout: Duration, role: Role) -> Outcome<Call> {
        let mut call = self.slots.grant(self.bare_call(guest, timeout)?, role);
        let recorded_id = self.replay.as_ref().and_then(|log| log.run_id.as_ref());
        let run_id = recorded_id.unwrap_or(&self.run.identity.run_id);
        call.env.push(("BOT_RUN_ID".into(), run_id.clone()));
        Ok(Call { launcher: Some(self.launcher(role)), ..call })
    }

    /// As [`Self::call`], with the grants that the workflow's own programs get.
    pub fn program_call(&self, guest: &str, timeout: Duration, role: Role) -> Outcome<Call> {
        let mut call = self.call(guest, timeout, role)?;
        let granted = &self.run.granted;
        for (name, value) in &granted.env {
            call.env.push((name.clone(), value.clone()));
            call.journal.note_grant(Permission::Variable, name.clone());
        }
        call.hosts = (role != Role::Worker).then(|| granted.hosts.clone());
        Ok(Call { launcher: Some(self.launcher_with(role, !granted.env.is_empty())), ..call })
    }

    pub fn launcher(&self, role: Role) -> Arc<dyn Launcher> {
        self.launcher_with(role, false)
    }

    fn launcher_with(&self, role: Role, has_variables: bool) -> Arc<dyn Launcher> {
        let caller = NativeCaller {
            run: self.run.clone(),
            log: self.log.clone(),
            role,
            has_variables,
            stage: self.natives.clone(),
            own_copy: OnceLock::new(),
        };
        Arc::new(StageLauncher(caller.into()))
    }

    /// Copies a guest's file into the run, if the budget has room for it.
    pub fn keep(&self, path: &str, file: &File) -> Outcome<Kept> {
        self.run.keep(&self.log.run, path, file)
    }

    /// Records what the agent is first told.
    pub fn keep_prompt(&self, system: &str, first_turn: &str) -> Outcome<()> {
        let keep = |name: &str, text: &str| {
            let path = format!("{}/{name}", self.log.at.stage_folder());
            self.log.run.writer.write(&path, text.as_bytes()).map(|()| path)
        };
        let system = keep("system.txt", system)?;
        let first_turn = keep("first-turn.txt", first_turn)?;
        let edition = Some(Edition::CURRENT.0);
        Ok(self.log.record(Event::Prompt { system, first_turn, edition })?)
    }

    /// Records a check of the host's own, which said `text`.
    pub fn record_check(&self, check: &str, exit: u8, text: &str) -> Outcome<()> {
        let name = if check == "output" && exit != 0 { "output-missing" } else { check };
        let capture = self.log.capture(&format!("checks/{name}"), text.as_bytes())?;
        let event = Event::Check {
            check: check.into(),
            file: None,
            exit: Some(exit),
            capture,
            sha256: None,
        };
        Ok(self.log.record(event)?)
    }

    /// Saves what has been written to the view, so that it outlasts a crash.
    pub fn save_progress(&self) -> Outcome<()> {
        let Slots { view, copy, journal, .. } = &self.slots;
        Ok(self.run.files.save_progress(view, copy.as_deref(), journal)?)
    }

    /// Records what the stage touched and how it ended. Its `$TMP` goes with it.
    pub fn end<T>(self, outcome: Outcome<T>, output: Option<StageOutput>) -> Outcome<T> {
        // Writes that are not in the record could not be reused, however the stage ended.
        let outcome = match (outcome, self.record_access()) {
            (Err(failure), _) if failure.is_stop => Err(failure),
            (outcome, recorded) => recorded.and(outcome),
        };
        let ending = ending_of(&outcome);
        tracing::debug!(stage = self.log.name(), cause = %ending.cause, "a stage ended");
        let recorded = self.log.record(Event::StageEnd {
            ending,
            output: output.map(|kept| StageOutput { sealed: outcome.is_ok(), ..kept }),
            order: self.log.run.writer.next_order(),
        });
        let outcome = outcome.and_then(|value| Ok(recorded.map(|()| value)?));
        outcome.map_err(|failure| self.log.located(failure))
    }
}

/// What `stage_start` says of the stage's model.
pub(crate) fn model_options(
    model: &BoundModel,
    intelligence: &Setting<String>,
) -> Vec<OptionValue> {
    let values =
        [&intelligence.value, &model.provider, &model.request.model, &model.reasoning_used()];
    let named = ["intelligence", "provider", "model", "reasoning"].into_iter().zip(values);
    named.map(|(name, value)| option(name, json!(value), intelligence.from)).collect()
}

pub(crate) fn option(name: &str, value: Value, source: ConfigSource) -> OptionValue {
    OptionValue { name: name.into(), value, rung: source.to_string() }
}
