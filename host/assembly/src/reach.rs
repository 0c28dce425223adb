//! Which subflows a node can call, and so which flows a run can reach.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::graph::{Assembly, FlowId, Flows, Kind, NodeId};

/// The longest chain of subflow calls.
pub const MAX_SUBFLOW_CALLS: u64 = 10;

/// How far down a run is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Depth {
    /// The number of subflow calls above the run.
    pub calls: u64,
    /// The run's position, from 1, in an unbroken chain of one flow calling itself.
    pub own: u64,
}

impl Depth {
    pub const ROOT: Self = Self { calls: 0, own: 1 };

    /// The depth of a child that `caller` starts from here.
    pub fn below(self, caller: FlowId, called: FlowId) -> Self {
        Self { calls: self.calls + 1, own: if caller == called { self.own + 1 } else { 1 } }
    }
}

impl Assembly {
    /// The subflows that `node`, in `flow`, can call.
    pub fn scope(&self, flow: FlowId, node: NodeId, depth: Depth) -> Flows {
        let found = self.scope_among(flow, node, depth, self.subflows.keys());
        found.map(|(name, called)| (name.clone(), called)).collect()
    }

    pub fn can_call_any(&self, flow: FlowId, node: NodeId, depth: Depth) -> bool {
        self.scope_among(flow, node, depth, self.subflows.keys()).next().is_some()
    }

    /// Works like [`Self::scope`], but tries only those of the root's subflows that `of_root`
    /// names.
    fn scope_among<'a>(
        &'a self,
        flow: FlowId,
        node: NodeId,
        depth: Depth,
        of_root: impl Iterator<Item = &'a String>,
    ) -> impl Iterator<Item = (&'a String, FlowId)> {
        let own = self[node].stage().into_iter().flat_map(|stage| stage.subflows.keys());
        let names = of_root.chain(self[flow].subflows.keys()).chain(own).chain([&self[flow].name]);
        names.filter_map(move |name| Some((name, self.callee(flow, node, depth, name)?)))
    }

    /// The subflow that `name` means at `node`, in `flow`. The narrowest scope wins.
    pub fn callee(&self, flow: FlowId, node: NodeId, depth: Depth, name: &str) -> Option<FlowId> {
        let is_own_name = name == self[flow].name;
        if depth.calls >= MAX_SUBFLOW_CALLS {
            return None;
        } else if is_own_name && self[flow].max_depth.is_some_and(|max| depth.own < max) {
            return Some(flow);
        }
        let of_stage = self[node].stage().and_then(|stage| stage.subflows.get(name));
        let of_root = || self.subflows.get(name).filter(|_| !is_own_name);
        of_stage.or_else(|| self[flow].subflows.get(name)).or_else(of_root).copied()
    }

    /// Each flow that can run as a child under `root`, with its depths, the shallowest first. A
    /// flow that calls itself has one depth for each value of [`Depth::own`], which is the
    /// shallowest that reaches that value.
    pub fn children(&self, root: FlowId) -> BTreeMap<FlowId, Vec<Depth>> {
        let mut reached: BTreeMap<FlowId, Vec<Depth>> = BTreeMap::new();
        let mut unvisited = VecDeque::from([(root, Depth::ROOT)]);
        // Every agent can call these, and the first to reach one is the shallowest.
        let mut unreached: BTreeSet<&String> = self.subflows.keys().collect();
        while let Some((flow, depth)) = unvisited.pop_front() {
            for called in self.callees(flow, depth, &unreached) {
                if called != flow && self.subflows.get(&self[called].name) == Some(&called) {
                    unreached.remove(&self[called].name);
                }
                let below = depth.below(flow, called);
                let known = reached.entry(called).or_default();
                if known.iter().all(|depth| depth.own != below.own) {
                    known.push(below);
                    unvisited.push_back((called, below));
                }
            }
        }
        reached
    }

    fn callees(&self, flow: FlowId, depth: Depth, of_root: &BTreeSet<&String>) -> Vec<FlowId> {
        let mut callees = Vec::new();
        // Every agent without subflows of its own has the same scope, so one stands for them all.
        let mut plain_agent_seen = false;
        for &id in &self[flow].nodes {
            let node = &self[id];
            let is_plain = node.stage().is_none_or(|stage| stage.subflows.is_empty());
            if let Kind::Fanout(fanout) = &node.kind {
                callees.extend(self.callee(flow, id, depth, &fanout.subflow));
            } else if node.has_agent() && !(is_plain && plain_agent_seen) {
                plain_agent_seen |= is_plain;
                let scope = self.scope_among(flow, id, depth, of_root.iter().copied());
                callees.extend(scope.map(|(_, called)| called));
            }
        }
        callees
    }
}
