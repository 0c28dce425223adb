//! The plan of a folder graph.

use std::collections::HashMap;

use lockgate_assembly::{Branch, Depth, FlowId, Job, Kind, Node, NodeId, Stage};
use lockgate_record::{Plan, PlanShape, WorstCase};
use lockgate_source::with_stack;

pub fn assembly_plan(job: &Job) -> Plan {
    let mut planner = AssemblyPlanner { job, plan: Plan::default(), planned: HashMap::new() };
    let mut called: Vec<_> = job.children.iter().filter(|(flow, _)| **flow != job.flow).collect();
    called.sort_by_key(|(flow, _)| &job.assembly[**flow].path);
    let called = called.into_iter().filter_map(|(&flow, depths)| Some((flow, *depths.first()?)));
    let flows = [(job.flow, Depth::ROOT)].into_iter().chain(called);
    let flows = flows.map(|(flow, depth)| planner.flow(FlowAtDepth { flow, depth })).collect();
    Plan { flows, ..planner.plan }
}

/// One flow at one depth. What it can call, and so what it can cost, depends on both.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FlowAtDepth {
    flow: FlowId,
    depth: Depth,
}

struct AssemblyPlanner<'a> {
    job: &'a Job,
    plan: Plan,
    planned: HashMap<FlowAtDepth, usize>,
}

impl AssemblyPlanner<'_> {
    fn flow(&mut self, run: FlowAtDepth) -> usize {
        if let Some(&id) = self.planned.get(&run) {
            return id;
        }
        let flow = &self.job.assembly[run.flow];
        let name = if flow.path.is_empty() { &self.job.name } else { &flow.path };
        let note =
            flow.max_depth.map(|depth| format!("descends to depth {depth}")).unwrap_or_default();
        let steps = self.steps(run, &flow.steps);
        let id = self.plan.add(name, Some(&flow.name), note, PlanShape::Sequence, steps);
        self.planned.insert(run, id);
        id
    }

    fn steps(&mut self, run: FlowAtDepth, steps: &[NodeId]) -> Vec<usize> {
        steps.iter().map(|&id| with_stack(|| self.node(run, id))).collect()
    }

    fn branches(&mut self, run: FlowAtDepth, container: &Node, branches: &[Branch]) -> Vec<usize> {
        let branch = |branch: &Branch| match (self.steps(run, &branch.steps), &branch.steps[..]) {
            // The branch is itself a stage or a container, not a folder of them.
            (steps, &[only])
                if !self.job.assembly[only].id[container.id.len() + 1..].contains('/') =>
            {
                steps[0]
            }
            (steps, _) => {
                self.plan.add(&branch.name, None, String::new(), PlanShape::Sequence, steps)
            }
        };
        branches.iter().map(branch).collect()
    }

    fn node(&mut self, run: FlowAtDepth, id: NodeId) -> usize {
        let node = &self.job.assembly[id];
        let (note, shape, children) = match &node.kind {
            Kind::Stage(stage) => {
                (describe(stage), PlanShape::Work(self.work(run, id)), Vec::new())
            }
            Kind::Loop { repeat, question, steps } => {
                let note = format!(
                    "loop, {}{repeat} times",
                    if question.is_some() { "up to " } else { "" }
                );
                (note, PlanShape::Repeat { times: *repeat }, self.steps(run, steps))
            }
            Kind::Choose { alternatives, .. } => (
                "choose one".into(),
                PlanShape::Choice(self.work(run, id)),
                self.branches(run, node, alternatives),
            ),
            Kind::Parallel { width, branches } => (
                format!("parallel, {width} at once"),
                PlanShape::Parallel { width: *width },
                self.branches(run, node, branches),
            ),
            Kind::Fanout(fanout) => {
                let most = fanout.max_items;
                let width = fanout.width;
                let callee = self.job.assembly.callee(run.flow, id, run.depth, &fanout.subflow);
                let called = callee.map(|flow| {
                    self.flow(FlowAtDepth { flow, depth: run.depth.below(run.flow, flow) })
                });
                let shape = called.map_or(PlanShape::Work(WorstCase::default()), |flow| {
                    PlanShape::Each { flow, most, width }
                });
                (
                    format!("fan-out, up to {most} of {}, {width} at once", fanout.subflow),
                    shape,
                    Vec::new(),
                )
            }
        };
        let name = node.id.rsplit('/').next().unwrap_or_default();
        self.plan.add(name, Some(&node.id), note, shape, children)
    }

    /// The worst case of a stage, or of a choice's own agent.
    fn work(&self, run: FlowAtDepth, id: NodeId) -> WorstCase {
        let node = &self.job.assembly[id];
        let options = self.job.options(node, run.depth.calls == 0);
        let agent_rounds = if node.has_agent() { options.retries.value + 1 } else { 0 };
        // The agent or program has one clock. Each hook has another, and each gate in each round.
        let other_clocks = node.stage().map_or(0, |stage| {
            let hooks =
                [&stage.before, &stage.success, &stage.failure].into_iter().flatten().count();
            hooks as u64 + stage.gates.len() as u64 * agent_rounds.max(1)
        });
        WorstCase {
            stage_runs: 1,
            agent_rounds,
            seconds: options.timeout.value.saturating_mul(1 + other_clocks),
            plus_calls: node.has_agent() && self.job.assembly.can_call_any(run.flow, id, run.depth),
            waits: false,
        }
    }
}

fn describe(stage: &Stage) -> String {
    let parts = [
        Some(if stage.program.is_some() { "program" } else { "agent" }.into()),
        (!stage.checklist.is_empty()).then(|| "checklist".into()),
        stage.schema.as_ref().map(|schema| schema.file_name().into()),
        match stage.gates.len() {
            0 => None,
            1 => Some("gate".into()),
            gates => Some(format!("{gates} gates")),
        },
    ];
    parts.into_iter().flatten().collect::<Vec<String>>().join(", ")
}
