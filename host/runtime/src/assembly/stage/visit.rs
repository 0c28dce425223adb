//! A visit to a node of an assembly that is given slots: its start, and its agent.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::{Flows, Node, NodeId, Options};
use lockgate_record::{SkillSource, StageOutput};
use lockgate_sandbox::fs::{File, Overlay};
use serde_json::json;

use super::decisions::{Decisions, StageControls};
use super::{prompt, reuse};
use crate::agent::{AgentLoop, Prompt, Transcript, TurnEnd};
use crate::artifact::Artifact;
use crate::assembly::AssemblyExecutor;
use crate::assembly::executor::Position;
use crate::exec::{Slots, StageContext, model_options, option};
use crate::failure::{Failure, Outcome};
use crate::models::{BoundModel, ScriptKeys};
use crate::surroundings::Surroundings;
use crate::tools::Toolbox;

const CARRY_ON: &str = "Your reply was cut off by the output limit. Carry on, in smaller steps.";

pub(super) struct StageVisit<'a> {
    pub executor: &'a Arc<AssemblyExecutor>,
    pub node: &'a Node,
    /// The flow's root step that the node is, or is inside, from 1.
    pub step: usize,
    pub options: Options,
    pub surroundings: Surroundings,
    /// The subflows that its agent can call.
    pub helpers: Flows,
    model: Option<BoundModel>,
    stage_context: StageContext,
}

impl<'a> StageVisit<'a> {
    pub async fn begin(
        executor: &'a Arc<AssemblyExecutor>,
        id: NodeId,
        position: &Position,
        inputs: &[Artifact],
    ) -> Outcome<Self> {
        let job = &executor.job;
        let node = executor.node(id);
        let options = job.options(node, executor.depth.calls == 0);
        let mut helpers = job.assembly.scope(executor.flow_id, id, executor.depth);
        helpers.retain(|_, _| node.has_agent());
        let inputs = &[inputs, reuse::evidence(executor, id, position)?.as_slice()].concat();
        let slots = || bind_slots(executor, node, inputs, !helpers.is_empty());
        let stage_context =
            StageContext::open(&executor.context, executor.log_at(id, position), slots).await?;
        let surroundings = surroundings_of(executor, node, &options, &stage_context.slots);
        let surroundings = surroundings.map_err(|failure| stage_context.log.located(failure))?;
        let lineage = &executor.log.lineage;
        let keys = ScriptKeys {
            flow: &executor.flow().name,
            stage: &node.id,
            repeat: position.repeat,
            lineage,
        };
        let model = executor.context.models.for_agent(&options.intelligence.value, || keys.keys());
        let model = model.filter(|_| node.has_agent());
        let visit = Self {
            executor,
            node,
            step: position.step,
            options,
            surroundings,
            helpers,
            model,
            stage_context,
        };
        visit.record_options(inputs)?;
        visit.surroundings.record_skipped(&visit.log)?;
        position.started.cancel();
        Ok(visit)
    }

    fn record_options(&self, inputs: &[Artifact]) -> Outcome<()> {
        let Options { intelligence, timeout, retries, local_context } = &self.options;
        let of_model = self.model.iter().flat_map(|model| model_options(model, intelligence));
        let of_stage = [
            option("timeout", json!(timeout.value), timeout.from),
            option("retries", json!(retries.value), retries.from),
            option("local-context", json!(local_context.value), local_context.from),
        ];
        let skills = self.surroundings.skills.iter();
        let skills = skills
            .map(|(name, skill)| SkillSource { name: name.clone(), source: skill.source.into() });
        self.record_start(inputs, None, of_model.chain(of_stage).collect(), skills.collect())
    }

    /// The length of the agent's clock, and of each gate's and hook's.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.options.timeout.value)
    }

    /// A fresh agent, and the first thing to say to it.
    pub fn start_agent(&mut self) -> Outcome<(AgentLoop, String)> {
        let model = self.model.take().ok_or_else(|| Failure::fault("The stage has no model."))?;
        let system = prompt::system(self);
        let first_turn = prompt::first_turn(self)?;
        self.keep_prompt(&system, &first_turn)?;
        let intelligence = self.options.intelligence.clone();
        let agent =
            AgentLoop::new(model, intelligence, system, Transcript::default(), self.timeout());
        Ok((agent, first_turn))
    }

    /// Says `prompt` to the agent, and returns when it has stopped of its own accord.
    pub async fn ask(
        &self,
        agent: &mut AgentLoop,
        mut prompt: Prompt<'_>,
        decisions: &mut Decisions,
    ) -> Outcome<()> {
        let mut tools =
            Toolbox::new(self, StageControls { visit: self, decisions }, self.timeout(), None)
                .await?;
        while agent.ask(self, prompt, &mut tools).await? == TurnEnd::CutOff {
            prompt = Prompt::Aside(CARRY_ON);
        }
        decisions.ended.take().map_or(Ok(()), Err)
    }

    pub fn end<T>(self, outcome: Outcome<T>, output: Option<StageOutput>) -> Outcome<T> {
        self.stage_context.end(outcome, output)
    }
}

/// The slots of an assembly's node.
fn bind_slots(
    executor: &AssemblyExecutor,
    node: &Node,
    inputs: &[Artifact],
    has_subflows: bool,
) -> Outcome<Slots> {
    let files = &executor.context.files;
    let mut slots = Slots::new(files, files.view.clone(), executor.journal());
    for input in inputs {
        slots.input.add(&input.file_name(), &input.file)?;
    }
    let own_workdir = node.stage().and_then(|stage| stage.workdir.as_deref());
    let names = own_workdir.unwrap_or(&executor.inherited.workdir).split('/');
    slots.workdir = names.filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
    if !slots.view.is_folder(&slots.workdir) {
        return Err(Failure::fault(format!(
            "{} works in {}, which is not in the workspace's view.",
            node.id, slots.workdir
        )));
    }
    slots.tmp = executor.tmp();
    slots.shares_tmp = executor.flow().shares_tmp;
    slots.subflows = has_subflows.then(|| Overlay::empty(&files.disk));
    let output = node.stage().map(|stage| format!("{}.{}", node.name, stage.extension()));
    slots.output = output.map(|name| (name.clone(), Overlay::for_one_file(&name, &files.disk)));
    Ok(slots)
}

impl Deref for StageVisit<'_> {
    type Target = StageContext;

    fn deref(&self) -> &StageContext {
        &self.stage_context
    }
}

impl DerefMut for StageVisit<'_> {
    fn deref_mut(&mut self) -> &mut StageContext {
        &mut self.stage_context
    }
}

/// Fills `$SKILLS`, the narrowest scope winning.
fn surroundings_of(
    executor: &AssemblyExecutor,
    node: &Node,
    options: &Options,
    slots: &Slots,
) -> Outcome<Surroundings> {
    let job = &executor.job;
    for (name, skill) in node.skills.iter() {
        for (path, file) in job.assembly.snapshot.files_under(&skill.path) {
            let inside = &path[skill.path.len()..];
            slots.skills.add(
                &format!("{name}{inside}"),
                &File::of_skill(file.bytes.clone(), file.executable),
            )?;
        }
    }
    let mut surroundings = Surroundings::gather(
        (*node.skills).clone(),
        options.local_context.value,
        slots,
        job.edition,
    )?;
    if job.workspace.is_none() {
        surroundings
            .workspace
            .insert(0, "No directory was shared, so `$PWD` started empty.".into());
    }
    Ok(surroundings)
}
