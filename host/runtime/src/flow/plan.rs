//! The plan of a flow file.

use std::collections::HashMap;
use std::time::Duration;

use lockgate_flowfile::{Checked, DEFAULT_TURN_TIME, Flow, Items, Kind, Node};
use lockgate_record::{Plan, PlanShape, WorstCase};
use lockgate_source::with_stack;

use super::plan_notes;

pub fn flow_plan(checked: &Checked) -> Plan {
    let mut planner = FlowPlanner { checked, plan: Plan::default(), planned: HashMap::new() };
    let flows = vec![planner.flow(&checked.flow, None)];
    Plan { flows, has_paths: true, ..planner.plan }
}

/// The `timeout` of the nearest flow that has one.
type TurnTime = Option<Duration>;

struct FlowPlanner<'a> {
    checked: &'a Checked,
    plan: Plan,
    /// Each flow that is in the plan, by its file. Calls can multiply out to any number, so those that
    /// cost the same share one tree.
    planned: HashMap<(&'a str, TurnTime), usize>,
}

impl<'a> FlowPlanner<'a> {
    fn flow(&mut self, flow: &'a Flow, of_caller: TurnTime) -> usize {
        let time = flow.timeout.or(of_caller);
        if let Some(&id) = self.planned.get(&(&flow.file, time)) {
            return id;
        }
        let id = self.sequence(&flow.name, Some(&flow.name), &flow.nodes, time);
        self.plan.nodes[id].details = plan_notes::of_flow(flow);
        self.planned.insert((&flow.file, time), id);
        id
    }

    fn steps(&mut self, nodes: &'a [Node], time: TurnTime) -> Vec<usize> {
        nodes.iter().map(|node| with_stack(|| self.node(node, time))).collect()
    }

    fn sequence(
        &mut self,
        name: &str,
        key: Option<&str>,
        nodes: &'a [Node],
        time: TurnTime,
    ) -> usize {
        let steps = self.steps(nodes, time);
        self.plan.add(name, key, String::new(), PlanShape::Sequence, steps)
    }

    fn node(&mut self, node: &'a Node, time: TurnTime) -> usize {
        let stage = WorstCase { stage_runs: 1, ..WorstCase::default() };
        let work = |bound| (PlanShape::Work(bound), Vec::new());
        let (shape, children) = match &node.kind {
            Kind::Agent(turn) => {
                let agent_rounds = u64::from(turn.retry) + 1;
                let each = turn.timeout.or(time).unwrap_or(DEFAULT_TURN_TIME).as_secs();
                work(WorstCase {
                    agent_rounds,
                    seconds: each.saturating_mul(agent_rounds),
                    ..stage
                })
            }
            Kind::Check { timeout, .. } => work(WorstCase { seconds: timeout.as_secs(), ..stage }),
            Kind::Commit { .. } => work(stage),
            Kind::Ask(ask) => {
                let seconds = ask.timeout.unwrap_or_default().as_secs();
                work(WorstCase { seconds, waits: ask.timeout.is_none(), ..stage })
            }
            Kind::Choice { cases, default } => {
                let mut children = Vec::new();
                for (number, case) in (1..).zip(cases) {
                    let id = self.sequence(&format!("case {number}"), None, &case.nodes, time);
                    self.plan.nodes[id].details = vec![format!("when {}", case.when)];
                    self.plan.nodes[id].condition = Some(case.when.to_string());
                    children.push(id);
                }
                children.push(self.sequence("default", None, default, time));
                (PlanShape::Choice(WorstCase::default()), children)
            }
            Kind::Parallel { branches, .. } => {
                let children = branches
                    .iter()
                    .map(|one| self.sequence(&one.name, Some(&one.name), &one.nodes, time));
                (PlanShape::Parallel { width: branches.len() as u64 }, children.collect())
            }
            Kind::Map(map) => {
                let most = match &map.items {
                    Items::Written(items) => items.len() as u64,
                    Items::From { max, .. } => u64::from(*max),
                };
                (
                    PlanShape::Map { most, width: map.concurrency.into() },
                    self.steps(&map.nodes, time),
                )
            }
            Kind::Loop(body) => {
                (PlanShape::Repeat { times: body.max.into() }, self.steps(&body.nodes, time))
            }
            Kind::Call { flow, .. } => {
                (PlanShape::Call { flow: self.flow(flow, time) }, Vec::new())
            }
        };
        let id = self.plan.add(&node.id, Some(&node.id), plan_notes::note(node), shape, children);
        let added = &mut self.plan.nodes[id];
        added.continues = node.continues;
        added.details = plan_notes::details(node, self.checked, time);
        if let Kind::Loop(body) = &node.kind {
            added.condition = Some(body.until.to_string());
        }
        id
    }
}
