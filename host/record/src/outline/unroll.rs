//! Laying out the rows: the plan's nodes, with each repeat, item and call that the run has made.

use std::cell::Cell;
use std::collections::HashSet;

use super::position::{PlanPosition, numbered};
use super::{Outline, OutlineRow, RowKind, RowState};
use crate::event::{RunStart, TokenCounts};
use crate::lineage::ChildRun;
use crate::plan::{Plan, PlanNode, PlanShape};
use crate::summary::VisitSummary;
use crate::tree::RunTree;

/// The rows and the search are bounded, since a small record and a small plan can multiply out to any
/// size.
const MAX_ROWS: usize = 100_000;
const MAX_LOOKS: usize = 1_000_000;

/// A row that is still to be laid out. Such rows wait in a list, so that depth costs no stack.
enum PendingRow<'a> {
    Run {
        name: String,
        tree: &'a RunTree,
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
    Stray(&'a VisitSummary),
}

struct Unroller<'a> {
    plan: &'a Plan,
    placed: HashSet<*const VisitSummary>,
    /// How many nodes have been searched for a visit.
    looks: Cell<usize>,
}

pub(super) fn unroll<'a>(plan: &'a Plan, tree: &'a RunTree) -> Outline<'a> {
    let name = tree.summary.start.as_ref().map(RunStart::target).unwrap_or_default();
    let mut ahead =
        vec![(PendingRow::Run { name, tree, flow: plan.flows.first().copied() }, tree, 0)];
    let mut unroller = Unroller { plan, placed: HashSet::new(), looks: Cell::new(0) };
    let mut rows = Vec::new();
    while rows.len() < MAX_ROWS
        && unroller.looks.get() < MAX_LOOKS
        && let Some((step, tree, depth)) = ahead.pop()
    {
        let Some((row, steps)) = unroller.take(step, tree) else { continue };
        ahead.extend(steps.into_iter().rev().map(|step| (step, row.run, depth + 1)));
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
        tree: &'a RunTree,
    ) -> Option<(OutlineRow<'a>, Vec<PendingRow<'a>>)> {
        Some(match step {
            PendingRow::Run { name, tree, flow } => {
                let top = PlanPosition::top(self.plan);
                let mut steps = flow.map(|flow| self.contents(flow, &top)).unwrap_or_default();
                steps.extend(tree.summary.visits.iter().map(PendingRow::Stray));
                (row(name, RowKind::Run, tree, None), steps)
            }
            PendingRow::Node { id, place } => self.node(id, &place, tree),
            PendingRow::Round { id, number, place } => {
                let node = self.plan.node(id);
                let place = place.round(node, number);
                let number = numbered(node, number);
                if let [only] = node.children[..]
                    && !self.plan.has_paths
                {
                    let (row, steps) = self.node(only, &place, tree);
                    return Some((OutlineRow { name: row.name + &number, ..row }, steps));
                }
                let name = if self.plan.has_paths { node.name.clone() + &number } else { number };
                let is_item = matches!(node.shape, PlanShape::Map { .. });
                let kind = if is_item { RowKind::Branch } else { RowKind::Sequence };
                let visit = place.own_attempt().and_then(|at| tree.summary.visits.get(&at));
                (row(name, kind, tree, visit), self.contents(id, &place))
            }
            PendingRow::Leaf { name, kind } => (row(name, kind, tree, None), Vec::new()),
            PendingRow::Stray(visit) if self.placed.contains(&std::ptr::from_ref(visit)) => {
                return None;
            }
            PendingRow::Stray(visit) => {
                let kind = match tree.summary.stage(&visit.at) {
                    Some(_) => RowKind::Stage,
                    None if visit.calls.is_empty() && visit.failure.is_none() => return None,
                    None => RowKind::Each,
                };
                (row(visit.at.identity(), kind, tree, Some(visit)), self.calls(visit, None, tree))
            }
        })
    }

    fn node(
        &mut self,
        id: usize,
        place: &PlanPosition,
        tree: &'a RunTree,
    ) -> (OutlineRow<'a>, Vec<PendingRow<'a>>) {
        let node = self.plan.node(id);
        let visit = visit_of(node, place, tree).filter(|&visit| self.placed.insert(visit));
        let own =
            OutlineRow { node: Some(node), ..row(node.name.clone(), RowKind::Stage, tree, visit) };
        let calls = |flow| visit.map(|visit| self.calls(visit, flow, tree)).unwrap_or_default();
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

    /// The repeats of a loop, or the items of a map. One that has not begun shows its body once.
    fn rounds(&self, id: usize, place: &PlanPosition, own: &OutlineRow) -> Vec<PendingRow<'a>> {
        let node = self.plan.node(id);
        let has_begun = |&n: &u32| self.has_begun(&node.children, &place.round(node, n), own.run);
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
            choice.children.iter().partition(|&&id| self.has_begun(&[id], place, own.run));
        // A case with no nodes is known to be taken only from the choice's ending.
        let case = own.flow_visit.and_then(|visit| visit.end.as_ref()?.case_name());
        let names = others.iter().map(|&id| self.plan.node(id).name.as_str());
        let names: Vec<&str> = names.filter(|&name| Some(name) != case.as_deref()).collect();
        let kind = RowKind::Untaken { is_decided: !taken.is_empty() || case.is_some() };
        let others = (!names.is_empty()).then(|| PendingRow::Leaf { name: names.join(", "), kind });
        taken
            .into_iter()
            .map(|id| PendingRow::Node { id, place: place.clone() })
            .chain(others)
            .collect()
    }

    /// The runs that `visit` has started, and the items that it has yet to, in the order of the calls.
    fn calls(
        &self,
        visit: &VisitSummary,
        flow: Option<usize>,
        tree: &'a RunTree,
    ) -> Vec<PendingRow<'a>> {
        let run = |call: &ChildRun| {
            let name = call.link.name();
            // A subagent is no flow, whatever it is called.
            let flow =
                flow.or_else(|| self.flow_named(&call.link.flow).filter(|_| !self.plan.has_paths));
            Some((call.call, PendingRow::Run { name, tree: tree.child(call)?, flow }))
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

    /// The one flow that has this name. If two share it, the child is drawn from its record alone.
    fn flow_named(&self, name: &str) -> Option<usize> {
        let flows = self.plan.flows.iter().copied();
        let mut named = flows.filter(|&flow| self.plan.node(flow).key.as_deref() == Some(name));
        named.next().filter(|_| named.next().is_none())
    }

    fn has_begun(&self, nodes: &[usize], place: &PlanPosition, tree: &RunTree) -> bool {
        let mut ahead = nodes.to_vec();
        self.looks.update(|looks| looks + nodes.len());
        while let Some(node) = ahead.pop().map(|id| self.plan.node(id))
            && self.looks.get() < MAX_LOOKS
        {
            self.looks.update(|looks| looks + 1 + node.children.len());
            if visit_of(node, place, tree).is_some() {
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

fn visit_of<'a>(
    node: &PlanNode,
    place: &PlanPosition,
    tree: &'a RunTree,
) -> Option<&'a VisitSummary> {
    tree.summary.visits.get(&place.attempt(node)?)
}

fn row<'a>(
    name: String,
    kind: RowKind,
    tree: &'a RunTree,
    visit: Option<&'a VisitSummary>,
) -> OutlineRow<'a> {
    let stage = visit.and_then(|visit| tree.summary.stage(&visit.at));
    OutlineRow {
        name,
        kind,
        state: RowState::Waiting,
        depth: 0,
        inside: 0..0,
        span: None,
        tokens: TokenCounts::default(),
        send_backs: 0,
        run: tree,
        visit,
        stage,
        flow_visit: visit.and_then(|visit| visit.flow.as_ref()),
        node: None,
    }
}
