//! Laying out the rows: the plan's nodes, with each repeat, item and call that the run has made.

use std::cell::Cell;
use std::collections::HashSet;

use lockgate_record::{Attempt, ChildRun};
use lockgate_runtime::plan::{Plan, PlanNode, Shape};

use super::{Kind, Outline, Row, State};
use crate::run::view::trace::{Trace, Visit};
use crate::run::words;

/// A small record and a small plan can multiply out to any size.
const MAX_ROWS: usize = 100_000;
const MAX_LOOKS: usize = 1_000_000;

/// What is still to be laid out. They wait in a list, so that depth costs no stack.
enum Step<'a> {
    Run {
        name: String,
        trace: &'a Trace,
        flow: Option<usize>,
    },
    Node {
        id: usize,
        repeat: Option<u32>,
    },
    /// One repeat of the loop `id`.
    Round {
        id: usize,
        repeat: u32,
    },
    /// A row with nothing inside it.
    Leaf {
        name: String,
        kind: Kind,
    },
    /// A visit that the plan has no place for, as when the plan is lost.
    Stray(&'a Visit),
}

struct Unroller<'a> {
    plan: &'a Plan,
    placed: HashSet<*const Visit>,
    /// How many nodes have been searched for a visit.
    looks: Cell<usize>,
}

pub fn unroll<'a>(plan: &'a Plan, trace: &'a Trace) -> Outline<'a> {
    let name = trace.summary.start.as_ref().map(words::target).unwrap_or_default();
    let mut ahead = vec![(Step::Run { name, trace, flow: plan.flows.first().copied() }, trace, 0)];
    let (mut unroller, mut rows) =
        (Unroller { plan, placed: HashSet::new(), looks: Cell::new(0) }, Vec::new());
    while rows.len() < MAX_ROWS
        && unroller.looks.get() < MAX_LOOKS
        && let Some((step, trace, depth)) = ahead.pop()
    {
        let Some((row, steps)) = unroller.take(step, trace) else { continue };
        ahead.extend(steps.into_iter().rev().map(|step| (step, row.trace, depth + 1)));
        rows.push(Row { depth, ..row });
    }
    // From the back, each row can step over its children, whose ends are known by then.
    for at in (0..rows.len()).rev() {
        let mut end = at + 1;
        while let Some(child) = rows.get(end).filter(|next| next.depth > rows[at].depth) {
            end = child.inside.end;
        }
        rows[at].inside = at + 1..end;
    }
    Outline { rows, is_cut: !ahead.is_empty() }
}

impl<'a> Unroller<'a> {
    /// The step's row, and the steps inside it.
    fn take(&mut self, step: Step<'a>, trace: &'a Trace) -> Option<(Row<'a>, Vec<Step<'a>>)> {
        Some(match step {
            Step::Run { name, trace, flow } => {
                let mut steps = flow.map(|flow| self.contents(flow, None)).unwrap_or_default();
                steps.extend(trace.visits.iter().map(Step::Stray));
                (row(name, Kind::Run, trace, None), steps)
            }
            Step::Node { id, repeat } => self.node(id, repeat, trace),
            Step::Round { id, repeat } => match self.plan.node(id).children[..] {
                [only] => {
                    let (row, steps) = self.node(only, Some(repeat), trace);
                    (Row { name: format!("{}#{repeat}", row.name), ..row }, steps)
                }
                _ => {
                    let row = row(format!("#{repeat}"), Kind::Sequence, trace, None);
                    (row, self.contents(id, Some(repeat)))
                }
            },
            Step::Leaf { name, kind } => (row(name, kind, trace, None), Vec::new()),
            Step::Stray(visit) if self.placed.contains(&std::ptr::from_ref(visit)) => return None,
            Step::Stray(visit) => {
                let kind = match trace.summary.stage(&visit.at) {
                    Some(_) => Kind::Stage,
                    None if visit.calls.is_empty() && visit.failure.is_none() => return None,
                    None => Kind::Each,
                };
                (row(visit.at.identity(), kind, trace, Some(visit)), self.calls(visit, None, trace))
            }
        })
    }

    fn node(
        &mut self,
        id: usize,
        repeat: Option<u32>,
        trace: &'a Trace,
    ) -> (Row<'a>, Vec<Step<'a>>) {
        let node = self.plan.node(id);
        let visit = visit_of(node, repeat, trace).filter(|&visit| self.placed.insert(visit));
        let calls = |flow| visit.map(|visit| self.calls(visit, flow, trace)).unwrap_or_default();
        let (kind, steps) = match node.shape {
            Shape::Work(_) => (Kind::Stage, calls(None)),
            Shape::Each { flow, .. } => (Kind::Each, calls(Some(flow))),
            Shape::Parallel { .. } => (Kind::Parallel, self.contents(id, repeat)),
            Shape::Repeat { .. } if repeat.is_none() => (Kind::Loop, self.rounds(id, trace)),
            // An event has one repeat number, so a loop inside a loop cannot be told apart.
            Shape::Repeat { .. } | Shape::Sequence => (Kind::Sequence, self.contents(id, repeat)),
            Shape::Choice(_) => {
                let mut steps = calls(None);
                steps.extend(self.alternatives(node, repeat, trace));
                (Kind::Choice, steps)
            }
        };
        (Row { node: Some(node), ..row(node.name.clone(), kind, trace, visit) }, steps)
    }

    fn contents(&self, id: usize, repeat: Option<u32>) -> Vec<Step<'a>> {
        self.plan.node(id).children.iter().map(|&id| Step::Node { id, repeat }).collect()
    }

    fn rounds(&self, id: usize, trace: &Trace) -> Vec<Step<'a>> {
        let children = &self.plan.node(id).children;
        let begun = (1..).take_while(|&repeat| self.has_begun(children, Some(repeat), trace));
        let rounds: Vec<_> = begun.map(|repeat| Step::Round { id, repeat }).collect();
        if rounds.is_empty() { self.contents(id, Some(1)) } else { rounds }
    }

    fn alternatives(&self, choice: &PlanNode, repeat: Option<u32>, trace: &Trace) -> Vec<Step<'a>> {
        let (taken, others): (Vec<usize>, Vec<usize>) =
            choice.children.iter().partition(|&&id| self.has_begun(&[id], repeat, trace));
        let names: Vec<&str> = others.iter().map(|&id| self.plan.node(id).name.as_str()).collect();
        let heading = if taken.is_empty() { "one of" } else { "not taken" };
        let name = format!("{heading}: {}", words::quote(&names.join(", ")));
        let others = (!names.is_empty()).then_some(Step::Leaf { name, kind: Kind::Untaken });
        taken.into_iter().map(|id| Step::Node { id, repeat }).chain(others).collect()
    }

    /// The runs that `visit` has started, and the items that it has yet to, in the order of the calls.
    fn calls(&self, visit: &Visit, flow: Option<usize>, trace: &'a Trace) -> Vec<Step<'a>> {
        let run = |call: &ChildRun| {
            let name = format!("{}[{}]", call.flow, call.item);
            let flow = flow.or_else(|| self.flow_named(&call.flow));
            Some((call.call, Step::Run { name, trace: trace.child(call)?, flow }))
        };
        let items = visit.items.iter();
        let mut steps: Vec<_> = visit.calls.iter().filter_map(run).collect();
        steps.extend(
            items.map(|(call, name)| {
                (*call, Step::Leaf { name: name.clone(), kind: Kind::Sequence })
            }),
        );
        steps.sort_by_key(|(call, _)| *call);
        steps.dedup_by_key(|(call, _)| *call);
        steps.into_iter().map(|(_, step)| step).collect()
    }

    /// Where two flows share the name, the child is drawn from its record alone.
    fn flow_named(&self, name: &str) -> Option<usize> {
        let flows = self.plan.flows.iter().copied();
        let mut named = flows.filter(|&flow| self.plan.node(flow).key.as_deref() == Some(name));
        named.next().filter(|_| named.next().is_none())
    }

    fn has_begun(&self, nodes: &[usize], repeat: Option<u32>, trace: &Trace) -> bool {
        let mut ahead = nodes.to_vec();
        self.looks.update(|looks| looks + nodes.len());
        while let Some(node) = ahead.pop().map(|id| self.plan.node(id))
            && self.looks.get() < MAX_LOOKS
        {
            self.looks.update(|looks| looks + 1 + node.children.len());
            if visit_of(node, repeat, trace).is_some() {
                return true;
            }
            ahead.extend(&node.children);
        }
        false
    }
}

fn visit_of<'a>(node: &PlanNode, repeat: Option<u32>, trace: &'a Trace) -> Option<&'a Visit> {
    trace.visit(&Attempt { stage: node.key.clone()?, repeat, retry: 1 })
}

fn row<'a>(name: String, kind: Kind, trace: &'a Trace, visit: Option<&'a Visit>) -> Row<'a> {
    let stage = visit.and_then(|visit| trace.summary.stage(&visit.at));
    let (note, depth, inside, span, tokens, send_backs, node) = Default::default();
    let state = State::Waiting;
    Row {
        name,
        kind,
        state,
        note,
        depth,
        inside,
        span,
        tokens,
        send_backs,
        trace,
        visit,
        stage,
        node,
    }
}
