//! Laying out the rows: the plan's nodes, with each repeat, item and call that the run has made.

use std::cell::Cell;
use std::collections::HashSet;

use lockgate_record::{ChildRun, Plan, PlanNode, PlanShape};

use super::place::{PlanPosition, numbered};
use super::{Outline, OutlineRow, RowKind, RowState};
use crate::describe;
use crate::outline::{Trace, Visit};

/// A small record and a small plan can multiply out to any size.
const MAX_ROWS: usize = 100_000;
const MAX_LOOKS: usize = 1_000_000;

/// What is still to be laid out. They wait in a list, so that depth costs no stack.
enum PendingRow<'a> {
    Run {
        name: String,
        trace: &'a Trace,
        flow: Option<usize>,
    },
    Node {
        id: usize,
        place: PlanPosition,
    },
    /// One repeat of the loop `id`, or one item of the map. `place` is that of `id` itself.
    Round {
        id: usize,
        number: u32,
        place: PlanPosition,
    },
    /// A row with nothing inside it.
    Leaf {
        name: String,
        kind: RowKind,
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
    let name = trace.summary.start.as_ref().map(describe::target).unwrap_or_default();
    let mut ahead =
        vec![(PendingRow::Run { name, trace, flow: plan.flows.first().copied() }, trace, 0)];
    let (mut unroller, mut rows) =
        (Unroller { plan, placed: HashSet::new(), looks: Cell::new(0) }, Vec::new());
    while rows.len() < MAX_ROWS
        && unroller.looks.get() < MAX_LOOKS
        && let Some((step, trace, depth)) = ahead.pop()
    {
        let Some((row, steps)) = unroller.take(step, trace) else { continue };
        ahead.extend(steps.into_iter().rev().map(|step| (step, row.trace, depth + 1)));
        rows.push(OutlineRow { depth, ..row });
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
    fn take(
        &mut self,
        step: PendingRow<'a>,
        trace: &'a Trace,
    ) -> Option<(OutlineRow<'a>, Vec<PendingRow<'a>>)> {
        Some(match step {
            PendingRow::Run { name, trace, flow } => {
                let top = PlanPosition::top(self.plan);
                let mut steps = flow.map(|flow| self.contents(flow, &top)).unwrap_or_default();
                steps.extend(trace.visits.iter().map(PendingRow::Stray));
                (row(name, RowKind::Run, trace, None), steps)
            }
            PendingRow::Node { id, place } => self.node(id, &place, trace),
            PendingRow::Round { id, number, place } => {
                let node = self.plan.node(id);
                let (place, number) = (place.round(node, number), numbered(node, number));
                if let (&[only], false) = (&node.children[..], self.plan.has_paths) {
                    let (row, steps) = self.node(only, &place, trace);
                    return Some((OutlineRow { name: row.name + &number, ..row }, steps));
                }
                let name = if self.plan.has_paths { node.name.clone() + &number } else { number };
                let is_item = matches!(node.shape, PlanShape::Map { .. });
                let kind = if is_item { RowKind::Branch } else { RowKind::Sequence };
                let visit = place.own_attempt().and_then(|at| trace.visit(&at));
                (row(name, kind, trace, visit), self.contents(id, &place))
            }
            PendingRow::Leaf { name, kind } => (row(name, kind, trace, None), Vec::new()),
            PendingRow::Stray(visit) if self.placed.contains(&std::ptr::from_ref(visit)) => {
                return None;
            }
            PendingRow::Stray(visit) => {
                let kind = match trace.summary.stage(&visit.at) {
                    Some(_) => RowKind::Stage,
                    None if visit.calls.is_empty() && visit.failure.is_none() => return None,
                    None => RowKind::Each,
                };
                (row(visit.at.identity(), kind, trace, Some(visit)), self.calls(visit, None, trace))
            }
        })
    }

    fn node(
        &mut self,
        id: usize,
        place: &PlanPosition,
        trace: &'a Trace,
    ) -> (OutlineRow<'a>, Vec<PendingRow<'a>>) {
        let node = self.plan.node(id);
        let visit = visit_of(node, place, trace).filter(|&visit| self.placed.insert(visit));
        let own =
            OutlineRow { node: Some(node), ..row(node.name.clone(), RowKind::Stage, trace, visit) };
        let calls = |flow| visit.map(|visit| self.calls(visit, flow, trace)).unwrap_or_default();
        let inside = place.inside(node);
        let (kind, steps) = match node.shape {
            PlanShape::Work(_) => (RowKind::Stage, calls(None)),
            PlanShape::Each { flow, .. } => (RowKind::Each, calls(Some(flow))),
            PlanShape::Map { .. } => (RowKind::Each, self.rounds(id, place, &own)),
            PlanShape::Call { flow } if visit.is_some() => {
                (RowKind::Sequence, self.contents(flow, &inside))
            }
            PlanShape::Call { .. } => (RowKind::Sequence, Vec::new()),
            PlanShape::Parallel { .. } => (RowKind::Parallel, self.contents(id, &inside)),
            // An event has one repeat number, so a loop inside a loop cannot be told apart.
            PlanShape::Repeat { .. } if matches!(place, PlanPosition::Repeat(Some(_))) => {
                (RowKind::Sequence, self.contents(id, place))
            }
            PlanShape::Repeat { .. } => (RowKind::Loop, self.rounds(id, place, &own)),
            PlanShape::Sequence if node.key.is_some() => {
                (RowKind::Branch, self.contents(id, &inside))
            }
            PlanShape::Sequence => (RowKind::Sequence, self.contents(id, &inside)),
            PlanShape::Choice(_) => {
                let mut steps = calls(None);
                steps.extend(self.alternatives(node, &inside, &own));
                (RowKind::Choice, steps)
            }
        };
        (OutlineRow { kind, ..own }, steps)
    }

    fn contents(&self, id: usize, place: &PlanPosition) -> Vec<PendingRow<'a>> {
        let children = &self.plan.node(id).children;
        self.looks.update(|looks| looks + children.len());
        children.iter().map(|&id| PendingRow::Node { id, place: place.clone() }).collect()
    }

    /// A loop or a map that has not begun shows its body once.
    fn rounds(&self, id: usize, place: &PlanPosition, own: &OutlineRow) -> Vec<PendingRow<'a>> {
        let node = self.plan.node(id);
        let has_begun = |&n: &u32| self.has_begun(&node.children, &place.round(node, n), own.trace);
        let count = match (&node.shape, own.flow_visit) {
            (PlanShape::Map { .. }, Some(visit)) => visit.items.min(MAX_ROWS),
            (_, visit) => match (1..).take_while(has_begun).count() {
                0 if visit.is_none() => return self.contents(id, &place.round(node, 1)),
                begun => begun.max(1),
            },
        };
        (1..)
            .take(count)
            .map(|number| PendingRow::Round { id, number, place: place.clone() })
            .collect()
    }

    fn alternatives(
        &self,
        choice: &PlanNode,
        place: &PlanPosition,
        own: &OutlineRow,
    ) -> Vec<PendingRow<'a>> {
        let (taken, others): (Vec<usize>, Vec<usize>) =
            choice.children.iter().partition(|&&id| self.has_begun(&[id], place, own.trace));
        // A case with no nodes is known to be taken only from the choice's ending.
        let case = own.flow_visit.and_then(|visit| describe::case(visit.end.as_ref()?));
        let names = others.iter().map(|&id| self.plan.node(id).name.as_str());
        let names: Vec<&str> = names.filter(|&name| Some(name) != case.as_deref()).collect();
        let heading = if taken.is_empty() && case.is_none() { "one of" } else { "not taken" };
        let name = format!("{heading}: {}", describe::quote(&names.join(", ")));
        let others =
            (!names.is_empty()).then_some(PendingRow::Leaf { name, kind: RowKind::Untaken });
        taken
            .into_iter()
            .map(|id| PendingRow::Node { id, place: place.clone() })
            .chain(others)
            .collect()
    }

    /// The runs that `visit` has started, and the items that it has yet to, in the order of the calls.
    fn calls(&self, visit: &Visit, flow: Option<usize>, trace: &'a Trace) -> Vec<PendingRow<'a>> {
        let run = |call: &ChildRun| {
            let name = format!("{}[{}]", call.flow, call.item);
            // A subagent is no flow, whatever it is called.
            let flow =
                flow.or_else(|| self.flow_named(&call.flow).filter(|_| !self.plan.has_paths));
            Some((call.call, PendingRow::Run { name, trace: trace.child(call)?, flow }))
        };
        let items = visit.items.iter();
        let mut steps: Vec<_> = visit.calls.iter().filter_map(run).collect();
        steps.extend(items.map(|(call, name)| {
            (*call, PendingRow::Leaf { name: name.clone(), kind: RowKind::Sequence })
        }));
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

    fn has_begun(&self, nodes: &[usize], place: &PlanPosition, trace: &Trace) -> bool {
        let mut ahead = nodes.to_vec();
        self.looks.update(|looks| looks + nodes.len());
        while let Some(node) = ahead.pop().map(|id| self.plan.node(id))
            && self.looks.get() < MAX_LOOKS
        {
            self.looks.update(|looks| looks + 1 + node.children.len());
            if visit_of(node, place, trace).is_some() {
                return true;
            }
            // Where there are paths, a container is visited before anything in it.
            if !self.plan.has_paths || node.key.is_none() {
                ahead.extend(&node.children);
            }
        }
        false
    }
}

fn visit_of<'a>(node: &PlanNode, place: &PlanPosition, trace: &'a Trace) -> Option<&'a Visit> {
    trace.visit(&place.attempt(node)?)
}

fn row<'a>(
    name: String,
    kind: RowKind,
    trace: &'a Trace,
    visit: Option<&'a Visit>,
) -> OutlineRow<'a> {
    let stage = visit.and_then(|visit| trace.summary.stage(&visit.at));
    let flow_visit = visit.and_then(|visit| trace.summary.visits.get(&visit.at.stage));
    let (note, depth, inside, span, tokens, send_backs, node) = Default::default();
    let state = RowState::Waiting;
    OutlineRow {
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
        flow_visit,
        node,
    }
}
