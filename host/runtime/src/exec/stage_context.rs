//! What a stage is in either format: a permit, slots, guests that are called on them, and its part of the record.

use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::{ConfigSource, Setting};
use lockgate_record::{
    Change, Denial, Event, Files, Grant, Hashed, OptionValue, Received, SkillSource, StageOutput,
    StageStart, content_path,
};
use lockgate_sandbox::Call;
use lockgate_sandbox::fs::{self, Look, PathContent};
use lockgate_sandbox::programs::Launcher;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::launcher::StageLauncher;
use super::slots::{Artifact, Role, Slots, written};
use crate::agent::{Agent, ReplySource};
use crate::failure::{Outcome, ending_of};
use crate::history::{InputHashes, PriorRun, ReplayLog};
use crate::log::StageLog;
use crate::models::BoundModel;
use crate::run::RunContext;

pub(crate) struct StageContext {
    pub shared: Arc<RunContext>,
    pub log: StageLog,
    pub slots: Slots,
    /// Its place among the stages at work.
    permit: Mutex<Option<OwnedSemaphorePermit>>,
}

impl StageContext {
    /// Counts a stage against the budget, and waits for its turn.
    pub async fn open(
        shared: &Arc<RunContext>,
        mut log: StageLog,
        slots: impl FnOnce(&StageLog) -> Outcome<Slots>,
    ) -> Outcome<Self> {
        log.run.within_budget(log.run.budget.stages.spend(1))?;
        let permit = log.run.budget.permit().await.into();
        log.run.check_not_stopped()?;
        if let Some(PriorRun::Replayed(past)) = &shared.earlier {
            let replay = past.stage(&log.run.lineage, &log.at).map(ReplayLog::of).transpose()?;
            log.replay = Some(replay.unwrap_or_default().into());
        }
        let slots = slots(&log).map_err(|failure| log.located(failure))?;
        Ok(Self { shared: shared.clone(), log, slots, permit })
    }

    pub fn start(
        &self,
        inputs: &[Artifact],
        values: Option<InputHashes>,
        options: Vec<OptionValue>,
        skills: Vec<SkillSource>,
    ) -> Outcome<()> {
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

    /// Gives up its permit while it waits, so that waiting parents never keep their children out.
    pub async fn wait_for<T>(&self, children: impl Future<Output = T>) -> T {
        self.permit.lock().take();
        let ended = children.await;
        let permit = self.log.run.budget.permit().await;
        *self.permit.lock() = permit;
        ended
    }

    /// A new call of `guest`, with the rights of `role`.
    pub fn call(&self, guest: &str, timeout: Duration, role: Role) -> Outcome<Call> {
        let call = self.slots.grant(self.log.new_call(guest, timeout)?, role);
        Ok(Call { launcher: self.launcher(role), ..call })
    }

    pub fn launcher(&self, role: Role) -> Option<Arc<dyn Launcher>> {
        Some(Arc::new(StageLauncher { shared: self.shared.clone(), log: self.log.clone(), role }))
    }

    /// As [`Self::call`], with the grants that the workflow's own programs get.
    pub fn program_call(&self, guest: &str, timeout: Duration, role: Role) -> Outcome<Call> {
        let (mut call, granted) = (self.call(guest, timeout, role)?, &self.shared.granted);
        call.env.extend(granted.env.iter().cloned());
        granted.env.iter().for_each(|(name, _)| call.journal.note_grant("--env", name.clone()));
        call.hosts = (role != Role::Worker).then(|| granted.hosts.clone());
        Ok(call)
    }

    pub fn keep_prompt(&self, system: &str, first_turn: &str) -> Outcome<()> {
        let keep = |name: &str, text: &str| {
            let path = format!("{}/{name}", self.log.at.stage_folder());
            self.log.run.writer.write(&path, text.as_bytes()).map(|()| path)
        };
        let (system, first_turn) =
            (keep("system.txt", system)?, keep("first-turn.txt", first_turn)?);
        Ok(self.log.record(Event::Prompt { system, first_turn })?)
    }

    /// An agent with a full clock and no conversation yet.
    pub fn agent(
        &self,
        model: BoundModel,
        intelligence: Setting<String>,
        system: String,
        timeout: Duration,
    ) -> Outcome<Agent> {
        let source = match &self.log.replay {
            Some(replay) => ReplySource::Record(replay.clone()),
            None => ReplySource::Provider(self.shared.guests.provider(&model.plugin)?.clone()),
        };
        Ok(Agent::new(model, intelligence, source, self.slots.journal.clone(), system, timeout))
    }

    /// Records a check of the host's own, which said `text`.
    pub fn record_check(&self, check: &str, exit: u8, text: &str) -> Outcome<()> {
        let name = if check == "output" && exit != 0 { "output-missing" } else { check };
        let capture = self.log.capture(&format!("checks/{name}"), text.as_bytes())?;
        let (check, exit) = (check.into(), Some(exit));
        Ok(self.log.record(Event::Check { check, file: None, exit, capture, sha256: None })?)
    }

    /// Saves what a tool call wrote to the view, so that it outlasts a crash.
    pub fn save_progress(&self) -> Outcome<()> {
        let Slots { view, copy, journal, .. } = &self.slots;
        Ok(self.shared.checkpoint.save(view, copy.as_deref(), written(journal))?)
    }

    /// Records what the stage touched and how it ended. Its `$TMP` goes with it.
    pub fn end<T>(self, outcome: Outcome<T>, output: Option<StageOutput>) -> Outcome<T> {
        let recorded = self.record_access();
        // Writes that are not in the record could not be carried, however the stage ended.
        let outcome = match (outcome, recorded) {
            (Err(failure), _) if failure.is_stop => Err(failure),
            (outcome, recorded) => recorded.and(outcome),
        };
        let output = output.map(|kept| StageOutput { sealed: outcome.is_ok(), ..kept });
        let recorded = self.log.record(Event::StageEnd {
            ending: ending_of(&outcome),
            output,
            order: self.log.run.writer.next_order(),
        });
        let outcome = outcome.and_then(|value| Ok(recorded.map(|()| value)?));
        outcome.map_err(|failure| self.log.located(failure))
    }

    fn record_access(&self) -> Outcome<()> {
        let (journal, run) = (&self.slots.journal, &self.log.run);
        let (mut changed, mut kept) = (Vec::<Change>::new(), Ok(()));
        for write in journal.take_writes()? {
            if let (PathContent::File { sha256 }, Some(file)) = (&write.after, &write.file) {
                let path = content_path(sha256);
                if kept.is_ok() && !run.writer.has(&path) {
                    kept = run.keep(&path, file).map(drop);
                }
            }
            changed.push(Change {
                path: write.path,
                before: to_record(write.before),
                after: to_record(write.after),
                mode: write.mode,
            });
        }
        let (view, copy) = (&self.slots.view, self.slots.copy.as_deref());
        let saved = self.shared.checkpoint.save(view, copy, written(journal));
        let read: Vec<_> =
            journal.reads().into_iter().map(|(path, sha256)| Hashed { path, sha256 }).collect();
        let (mut looked, noticed) = (journal.looks(), journal.noticed());
        looked.retain(|path, _| {
            !path.starts_with("/input/")
                && changed.binary_search_by(|change| change.path.cmp(path)).is_err()
        });
        if !read.is_empty() || !noticed.is_empty() || !changed.is_empty() || !looked.is_empty() {
            let in_view =
                |(path, look): (&String, &Look)| Some((path.clone(), look.in_view.clone()?));
            let found = looked.iter().filter_map(in_view).collect();
            let looked = looked.into_iter().map(|(path, look)| (path, look.in_base)).collect();
            self.log.record(Event::Files(Files { read, changed, looked, found, noticed }))?;
        }
        let grants =
            journal.grants().into_iter().map(|(flag, value)| Grant { flag: flag.into(), value });
        if let grants @ [_, ..] = &*grants.collect::<Vec<_>>() {
            self.log.record(Event::Granted { grants: grants.into() })?;
        }
        let (denials, left_out) = journal.denials();
        if !denials.is_empty() {
            let denials = denials.into_iter().map(worded).collect();
            self.log.record(Event::Denied { denials, left_out })?;
        }
        kept.and(saved.map_err(Into::into))
    }
}

pub(crate) fn model_options(
    model: &BoundModel,
    intelligence: &Setting<String>,
) -> Vec<OptionValue> {
    let values = [&intelligence.value, &model.provider, &model.request.model, model.reasoning];
    let named = ["intelligence", "provider", "model", "reasoning"].into_iter().zip(values);
    named.map(|(name, value)| option(name, json!(value), intelligence.from)).collect()
}

pub(crate) fn option(name: &str, value: Value, rung: ConfigSource) -> OptionValue {
    OptionValue { name: name.into(), value, rung: rung.to_string() }
}

fn worded(fs::Denial { target, why, allow }: fs::Denial) -> Denial {
    let allow = allow.and_then(|(flag, value)| {
        let between = if value.starts_with('-') { '=' } else { ' ' };
        Some(format!("{flag}{between}{}", shlex::try_quote(&value).ok()?))
    });
    Denial { target, why: why.into(), allow }
}

pub(crate) fn to_record(held: PathContent) -> Option<String> {
    match held {
        PathContent::Nothing => None,
        PathContent::Folder => Some("folder".into()),
        PathContent::Link => Some("link".into()),
        PathContent::File { sha256 } => Some(sha256),
    }
}
