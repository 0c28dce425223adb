//! What is the same for every node that is given slots: its start, its agent, and its end.

use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::{Flows, Node, NodeId, Options, Rung};
use lockgate_record::{
    Change, Denial, Event, Files, Grant, Hashed, OptionValue, Received, SkillSource, StageOutput,
    StageStart, content_path,
};
use lockgate_sandbox::Call;
use lockgate_sandbox::fs::{self, Held};
use lockgate_sandbox::programs::Launcher;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::context::Surroundings;
use super::decisions::Decisions;
use super::launch::StageLauncher;
use super::slots::{Artifact, Role, Slots};
use super::tools::StageTools;
use super::{carried, prompt};
use crate::again::{Earlier, Tape};
use crate::agent::{Agent, Source, Stopped};
use crate::failure::{Failure, Outcome, ending_of};
use crate::log::StageLog;
use crate::models::Model;
use crate::script::Speaker;
use crate::walk::{FlowRun, Place};

const CARRY_ON: &str = "Your reply was cut off by the output limit. Carry on, in smaller steps.";

pub(super) struct Visit<'a> {
    pub flow: &'a Arc<FlowRun>,
    pub node: &'a Node,
    /// The flow's root step that the node is, or is inside, from 1.
    pub step: usize,
    pub options: Options,
    pub log: StageLog,
    pub slots: Slots,
    pub surroundings: Surroundings,
    /// The subflows that its agent can call.
    pub helpers: Flows,
    model: Option<Model>,
    /// Its place among the stages at work.
    seat: Mutex<Option<OwnedSemaphorePermit>>,
}

impl<'a> Visit<'a> {
    pub async fn begin(
        flow: &'a Arc<FlowRun>,
        id: NodeId,
        place: &Place,
        inputs: &[Artifact],
    ) -> Outcome<Self> {
        flow.log.within_budget(flow.log.budget.stages.spend(1))?;
        let seat = flow.log.budget.seat().await.into();
        flow.log.check_not_stopped()?;
        let (job, node) = (&flow.shared.job, flow.node(id));
        let options = job.options(node, flow.depth.calls == 0);
        let mut log = flow.log_at(id, place);
        if let Some(Earlier::Replayed(past)) = &flow.shared.earlier {
            let tape = past.stage(&flow.log.lineage, &log.at).map(Tape::of).transpose()?;
            log.tape = Some(tape.unwrap_or_default().into());
        }
        let inputs = &[inputs, carried::evidence(flow, id, place)?.as_slice()].concat();
        let mut helpers = job.assembly.scope(flow.flow_id, id, flow.depth);
        helpers.retain(|_, _| node.has_agent());
        let located = |failure| log.located(failure);
        let mut slots = Slots::bind(flow, node, inputs, !helpers.is_empty()).map_err(located)?;
        slots.run_id =
            log.tape.as_ref().and_then(|tape| tape.run_id.clone()).unwrap_or(slots.run_id);
        let surroundings = Surroundings::gather(flow, node, &options, &slots).map_err(located)?;
        let lineage = &flow.log.lineage;
        let speaker =
            Speaker { flow: &flow.flow().name, stage: &node.id, repeat: place.repeat, lineage };
        let model = flow.shared.models.for_agent(&options.intelligence.value, &speaker);
        let model = model.filter(|_| node.has_agent());
        let visit = Self {
            flow,
            node,
            step: place.step,
            options,
            log,
            slots,
            surroundings,
            helpers,
            model,
            seat,
        };
        visit.log.record(Event::StageStart(visit.start_event(inputs)))?;
        place.started.cancel();
        Ok(visit)
    }

    fn start_event(&self, inputs: &[Artifact]) -> StageStart {
        let Options { intelligence, timeout, retries, local_context } = &self.options;
        let of_model = self.model.iter().flat_map(|model| {
            let values =
                [&intelligence.value, &model.provider, &model.request.model, model.reasoning];
            let named = ["intelligence", "provider", "model", "reasoning"].into_iter().zip(values);
            named.map(|(name, value)| option(name, json!(value), intelligence.from))
        });
        let of_stage = [
            option("timeout", json!(timeout.value), timeout.from),
            option("retries", json!(retries.value), retries.from),
            option("local-context", json!(local_context.value), local_context.from),
        ];
        let received =
            |input: &Artifact| Received { name: input.file_name(), file: input.kept.clone() };
        let skills = self.surroundings.skills.iter();
        StageStart {
            order: self.log.run.writer.next_order(),
            received: inputs.iter().map(received).collect(),
            options: of_model.chain(of_stage).collect(),
            slots: self
                .slots
                .variables()
                .map(|(name, path)| (name.to_lowercase(), json!(path)))
                .collect(),
            skills: skills
                .map(|(name, skill)| SkillSource {
                    name: name.clone(),
                    source: skill.source.into(),
                })
                .collect(),
        }
    }

    /// Gives up its seat while it waits, so that waiting parents never keep their children out.
    pub async fn wait_for<T>(&self, children: impl Future<Output = T>) -> T {
        self.seat.lock().take();
        let ended = children.await;
        let seat = self.log.run.budget.seat().await;
        *self.seat.lock() = seat;
        ended
    }

    /// The length of the agent's clock, and of each gate's and hook's.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.options.timeout.value)
    }

    /// A new call of `guest`, with the rights of `role`.
    pub fn call(&self, guest: &str, timeout: Duration, role: Role) -> Outcome<Call> {
        let call = self.slots.grant(self.log.new_call(guest, timeout)?, role);
        Ok(Call { launcher: self.launcher(role), ..call })
    }

    pub fn launcher(&self, role: Role) -> Option<Arc<dyn Launcher>> {
        Some(Arc::new(StageLauncher {
            shared: self.flow.shared.clone(),
            log: self.log.clone(),
            role,
        }))
    }

    /// A fresh agent, and the first thing to say to it.
    pub fn start_agent(&mut self) -> Outcome<(Agent, String)> {
        let model = self.model.take().ok_or_else(|| Failure::fault("The stage has no model."))?;
        let (system, first_turn) = (prompt::system(self), prompt::first_turn(self)?);
        let keep = |name: &str, text: &str| {
            let path = format!("{}/{name}", self.log.at.stage_folder());
            self.log.run.writer.write(&path, text.as_bytes()).map(|()| path)
        };
        let (system_file, first_file) =
            (keep("system.txt", &system)?, keep("first-turn.txt", &first_turn)?);
        self.log.record(Event::Prompt { system: system_file, first_turn: first_file })?;
        let source = match &self.log.tape {
            Some(tape) => Source::Record(tape.clone()),
            None => Source::Provider(self.flow.shared.guests.provider(&model.plugin)?.clone()),
        };
        Ok((
            Agent::new(
                model,
                self.options.intelligence.clone(),
                source,
                self.slots.journal.clone(),
                system,
                self.timeout(),
            ),
            first_turn,
        ))
    }

    /// Says `message` to the agent, and returns when it has stopped of its own accord.
    pub async fn ask(
        &self,
        agent: &mut Agent,
        message: &str,
        decisions: &mut Decisions,
    ) -> Outcome<()> {
        let mut tools = StageTools::new(self, decisions).await?;
        let mut message = message;
        while agent.ask(&self.log, message, &mut tools).await? == Stopped::CutOff {
            message = CARRY_ON;
        }
        decisions.ended.take().map_or(Ok(()), Err)
    }

    /// Records what the stage touched and how it ended. Its `$TMP` goes with it.
    pub fn end<T>(self, outcome: Outcome<T>, output: Option<StageOutput>) -> Outcome<T> {
        let recorded = self.record_access();
        let outcome = outcome.and_then(|value| recorded.map(|()| value));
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
            if let (Held::File { sha256 }, Some(file)) = (&write.after, &write.file) {
                let path = content_path(sha256);
                if kept.is_ok() && !run.writer.has(&path) {
                    kept = run.keep(&path, file).map(drop);
                }
            }
            changed.push(Change {
                path: write.path,
                before: spelt(write.before),
                after: spelt(write.after),
                mode: write.mode,
            });
        }
        let read: Vec<_> =
            journal.reads().into_iter().map(|(path, sha256)| Hashed { path, sha256 }).collect();
        let (mut looked, noticed) = (journal.looks(), journal.noticed());
        looked.retain(|path, _| {
            !path.starts_with("/input/")
                && changed.binary_search_by(|change| change.path.cmp(path)).is_err()
        });
        if !read.is_empty() || !noticed.is_empty() || !changed.is_empty() || !looked.is_empty() {
            self.log.record(Event::Files(Files { read, changed, looked, noticed }))?;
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
        kept
    }
}

fn option(name: &str, value: Value, rung: Rung) -> OptionValue {
    OptionValue { name: name.into(), value, rung: rung.to_string() }
}

fn worded(fs::Denial { target, why, allow }: fs::Denial) -> Denial {
    let allow = allow.and_then(|(flag, value)| {
        let between = if value.starts_with('-') { '=' } else { ' ' };
        Some(format!("{flag}{between}{}", shlex::try_quote(&value).ok()?))
    });
    Denial { target, why: why.into(), allow }
}

pub(crate) fn spelt(held: Held) -> Option<String> {
    match held {
        Held::Nothing => None,
        Held::Folder => Some("folder".into()),
        Held::Link => Some("link".into()),
        Held::File { sha256 } => Some(sha256),
    }
}
