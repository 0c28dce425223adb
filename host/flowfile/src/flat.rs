//! Lists a graph's nodes in one flat sequence, with those of the flows that it calls.

use crate::{Address, Checked, Flow, Form, Items, Kind, Node, Pick, Turn};

/// A node at one place in the whole graph.
pub(crate) struct FlatNode<'a> {
    pub node: &'a Node,
    /// The path of the node's visits without their numbers, as in `deliver/both/left/look`.
    pub address: String,
    /// The calls that the node is inside, the outermost first.
    pub calls: Vec<&'a Node>,
}

/// Lists the nodes at any depth in file order, each before those that it holds.
pub(crate) fn flatten(nodes: &[Node]) -> Vec<FlatNode<'_>> {
    let mut all = Vec::new();
    collect(nodes, "", &[], &mut all);
    all
}

fn collect<'a>(nodes: &'a [Node], prefix: &str, calls: &[&'a Node], all: &mut Vec<FlatNode<'a>>) {
    for node in nodes {
        let address = format!("{prefix}{}", node.id);
        all.push(FlatNode { node, address: address.clone(), calls: calls.into() });
        let call = matches!(node.kind, Kind::Call { .. }).then_some(node);
        let calls: Vec<_> = calls.iter().copied().chain(call).collect();
        for (branch, nodes) in node.sequences() {
            let branch = branch.map(|name| format!("{name}/")).unwrap_or_default();
            collect(nodes, &format!("{address}/{branch}"), &calls, all);
        }
    }
}

/// The turns among `nodes`, at any depth, that continue `agent`'s conversation under `memory: scope`.
pub fn turns_sharing<'a>(nodes: &'a [Node], scope: &str, agent: &str) -> Vec<&'a Turn> {
    // A called flow has conversations of its own.
    let own = flatten(nodes).into_iter().filter(|flat| flat.calls.is_empty());
    let turns = own.filter_map(|flat| match &flat.node.kind {
        Kind::Agent(turn) if turn.memory.as_deref() == Some(scope) => Some(turn),
        _ => None,
    });
    turns.filter(|turn| turn.agent.names().iter().any(|name| name == agent)).collect()
}

impl Checked {
    /// Every node, including those of called flows. Each comes with the flows that it is inside,
    /// the root first.
    pub fn nodes(&self) -> Vec<(&Node, Vec<&Flow>)> {
        let each = flatten(&self.flow.nodes).into_iter().map(|flat| {
            let called = flat.calls.iter().filter_map(|call| match &call.kind {
                Kind::Call { flow, .. } => Some(&**flow),
                _ => None,
            });
            (flat.node, [&*self.flow].into_iter().chain(called).collect())
        });
        each.collect()
    }
}

impl Node {
    /// The sequences directly under this node. Those of a `parallel` have their branches' names.
    pub(crate) fn sequences(&self) -> Vec<(Option<&str>, &[Node])> {
        match &self.kind {
            Kind::Choice { cases, default } => {
                let all = cases.iter().map(|case| &case.nodes).chain([default]);
                all.map(|nodes| (None, &nodes[..])).collect()
            }
            Kind::Parallel { branches, .. } => {
                branches.iter().map(|it| (Some(&*it.name), &it.nodes[..])).collect()
            }
            Kind::Map(map) => vec![(None, &map.nodes)],
            Kind::Loop(looped) => vec![(None, &looped.nodes)],
            Kind::Call { flow, .. } => vec![(None, &flow.nodes)],
            Kind::Agent(_) | Kind::Check { .. } | Kind::Commit { .. } | Kind::Ask(_) => Vec::new(),
        }
    }

    /// The addresses that this node reads outside conditions, each with its key.
    pub(crate) fn addresses(&self) -> Vec<(&'static str, &Address)> {
        let mut all = Vec::new();
        match &self.kind {
            Kind::Agent(turn) => {
                if let Pick::From { address, .. } = &turn.agent {
                    all.push(("agent-from", address));
                }
                all.extend(turn.reads.iter().map(|address| ("reads", address)));
            }
            Kind::Ask(ask) => {
                if let Form::From(address) = &ask.form {
                    all.push(("ask-from", address));
                }
                all.extend(ask.reads.iter().map(|address| ("reads", address)));
            }
            Kind::Map(map) => {
                if let Items::From { address, .. } = &map.items {
                    all.push(("map-from", address));
                }
            }
            Kind::Loop(looped) => {
                if let Some(carry) = &looped.carry {
                    all.extend([("carry", &carry.first), ("carry", &carry.next)]);
                }
            }
            Kind::Commit { message } => all.push(("commit", message)),
            Kind::Call { input, .. } => all.push(("input", input)),
            Kind::Choice { .. } | Kind::Parallel { .. } | Kind::Check { .. } => {}
        }
        all
    }
}
