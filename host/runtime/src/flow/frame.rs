//! Where in a flow the executor is, and all that a node there can name.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use lockgate_flowfile::{BoundValue, Flow, Node, turns_sharing};
use lockgate_sandbox::fs::Overlay;
use lockgate_workspace::CopyOrigin;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::conversation::Conversation;
use super::ledger::Ledger;

#[derive(Clone, Default)]
pub(super) struct Frame<'a> {
    /// What its nodes' paths and addresses start with.
    pub path: String,
    pub address: String,
    /// The `model` and the `timeout` are those of the nearest flow that sets them.
    pub model: Option<&'a str>,
    pub timeout: Option<Duration>,
    /// The view that its nodes work in; `None` in a dry run.
    pub view: Option<Arc<Overlay>>,
    /// Where the view came from, if it is a copy.
    pub copy: Option<Arc<CopyOrigin>>,
    /// `fail-fast` cancels this token to cut the work here short.
    pub cut: CancellationToken,
    /// Whether an earlier run's work here all stands, failures too.
    pub is_settled: bool,
    names: Vec<(&'a str, Arc<Binding>)>,
    scopes: Vec<(&'a str, Arc<BlockScope<'a>>)>,
}

enum Binding {
    Node(Value),
    Plain(Value),
}

/// What lasts as long as one visit to a block, or one of its branches.
pub(super) struct BlockScope<'a> {
    nodes: &'a [Node],
    pub ledger: Option<Ledger>,
    /// The conversations that nodes share under `memory`, by the agent's name.
    conversations: Mutex<HashMap<String, Arc<Conversation>>>,
}

impl<'a> BlockScope<'a> {
    pub fn new(nodes: &'a [Node], ledger_path: Option<&str>) -> Arc<Self> {
        let ledger = ledger_path.map(Ledger::new);
        Arc::new(Self { nodes, ledger, conversations: Mutex::default() })
    }

    /// The conversation of `agent`, for the nodes whose `memory` is `id`, which names this scope.
    pub fn conversation(&self, id: &str, agent: &str) -> Arc<Conversation> {
        let open = || Conversation::new(&turns_sharing(self.nodes, id, agent)).into();
        self.conversations.lock().entry(agent.into()).or_insert_with(open).clone()
    }
}

impl<'a> Frame<'a> {
    /// The start of `flow`, which sees nothing of this frame but `input`.
    pub fn entering(&self, flow: &'a Flow, input: Value) -> Self {
        Self {
            model: flow.model.as_deref().or(self.model),
            timeout: flow.timeout.or(self.timeout),
            names: vec![("input", Binding::Plain(input).into())],
            scopes: vec![("flow", BlockScope::new(&flow.nodes, None))],
            ..self.clone()
        }
    }

    /// The path of the visit to `node` here.
    pub fn path_of(&self, node: &Node) -> String {
        format!("{}{}", self.path, node.id)
    }

    pub fn address_of(&self, node: &Node) -> String {
        format!("{}{}", self.address, node.id)
    }

    /// One step down. `number` is an iteration's or an item's, and is not part of an address.
    pub fn below(&self, name: &str, number: &str) -> Self {
        let path = format!("{}{name}{number}/", self.path);
        let address = format!("{}{name}/", self.address);
        Self { path, address, ..self.clone() }
    }

    /// The path of the iteration, item or branch that this is.
    pub fn own_path(&self) -> &str {
        self.path.trim_end_matches('/')
    }

    pub fn within(mut self, id: &'a str, scope: Arc<BlockScope<'a>>) -> Self {
        self.scopes.push((id, scope));
        self.with(id, json!({}))
    }

    pub fn with(mut self, name: &'a str, value: Value) -> Self {
        self.names.push((name, Binding::Plain(value).into()));
        self
    }

    /// Lets later nodes read the node `id`, as it `ended`.
    pub fn add_node(&mut self, id: &'a str, ended: Value) {
        self.names.push((id, Binding::Node(ended).into()));
    }

    pub fn scope(&self, id: &str) -> Option<&BlockScope<'a>> {
        self.scopes.iter().rfind(|(name, _)| *name == id).map(|(_, scope)| &**scope)
    }

    pub fn lookup(&self, name: &str) -> Option<BoundValue> {
        Some(match &*self.names.iter().rfind(|(bound, _)| *bound == name)?.1 {
            Binding::Node(ended) => BoundValue::Node(ended.clone()),
            Binding::Plain(value) => {
                let mut value = value.clone();
                if let Some(ledger) = self.scope(name).and_then(|scope| scope.ledger.as_ref()) {
                    value["ledger"] = ledger.open();
                }
                BoundValue::Plain(value)
            }
        })
    }
}
