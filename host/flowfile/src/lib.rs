//! Reads a flow file, with the flows and agents that it names, and checks it.

mod graph;

pub use graph::*;

// INTERFACE: the declarations below are to be implemented and moved into modules of their own.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

/// `at` is a node's id or call path and then its key, as in `first.agent-from`.
#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    pub code: &'static str,
    pub file: String,
    pub at: String,
    pub message: String,
    pub line: Option<u64>,
}

/// Where flows, agents and skills are found. Of two with one name, the later place's wins.
#[derive(Default)]
pub struct Catalogue {}

pub struct Listed {
    pub name: String,
    /// `shipped`, `home` or `project`.
    pub place: &'static str,
    pub file: String,
    pub checked: Result<Checked, Vec<Fault>>,
}

impl Catalogue {
    /// The shipped files, then the home's, then those under `.pi/` in `project`.
    pub fn new(_home: &Path, _project: Option<&Path>) -> Self {
        todo!()
    }

    /// Only a run's copy of [`Checked::sources`].
    pub fn of_snapshot(_folder: PathBuf) -> Self {
        todo!()
    }

    /// `target` is a name, or a path if it has a `/` or ends in `.md`.
    pub fn check(&self, _target: &str) -> Result<Checked, Vec<Fault>> {
        todo!()
    }

    pub fn list(&self) -> Vec<Listed> {
        todo!()
    }
}

/// What a launch has at hand.
pub struct Launch<'a> {
    pub has_script: &'a dyn Fn(&str) -> Result<(), String>,
    pub has_workspace: bool,
    pub is_repository: bool,
    pub may_commit: bool,
    pub somebody_there: bool,
}

impl Checked {
    /// The faults of the run stage.
    pub fn faults_at(&self, _launch: &Launch) -> Vec<Fault> {
        todo!()
    }

    /// Every node, those of the flows that it calls too, each with the flows that it is inside, the root first.
    pub fn nodes(&self) -> Vec<(&Node, Vec<&Flow>)> {
        todo!()
    }
}

/// `90s`, `10m` or `1h`.
pub fn parse_duration(_text: &str) -> Option<Duration> {
    todo!()
}

#[derive(Clone, PartialEq)]
pub struct Schema {}

impl Schema {
    /// Whether it is `string`.
    pub fn is_string(&self) -> bool {
        todo!()
    }

    /// The error says where `value` is off the schema, in words for a model.
    pub fn check(&self, _value: &Value) -> Result<(), String> {
        todo!()
    }

    pub fn json_schema(&self) -> Value {
        todo!()
    }

    /// `value` without the fields that the schema lacks.
    pub fn narrow(&self, _value: Value) -> Value {
        todo!()
    }
}

impl std::fmt::Display for Schema {
    fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
        todo!()
    }
}

/// What the first word of an address stands for.
pub enum Bound {
    /// A node as it ended: `{ok, output?, error?: {kind, message}}`.
    Node(Value),
    /// `input`, `item`, `diff`, or an enclosing block's `{previous?, carry?, ledger?}`.
    Plain(Value),
}

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Bound>;

#[derive(Clone)]
pub struct Address {}

/// What an address finds.
pub enum Found {
    Value(Value),
    /// It leads into the output of a node that failed. This is that node as it ended.
    Failed(Value),
    /// An optional field, or `previous` on a first iteration.
    Absent,
}

impl Address {
    pub fn first_word(&self) -> &str {
        todo!()
    }

    pub fn read(&self, _lookup: Lookup) -> Found {
        todo!()
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
        todo!()
    }
}

/// It never names `diff`.
pub struct Condition {}

impl Condition {
    /// The error says why it cannot be evaluated.
    pub fn holds(&self, _lookup: Lookup) -> Result<bool, String> {
        todo!()
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result {
        todo!()
    }
}

/// A dry run's script, checked against its flow.
pub struct Answers {}

impl Answers {
    /// `bytes` are JSON or YAML.
    pub fn check(_checked: &Checked, _file: &str, _bytes: &[u8]) -> Result<Self, Vec<Fault>> {
        todo!()
    }

    /// The next answer for the visit at `path`, whose node's address through the calls is `address`.
    /// An output comes as the node gives it, and a verdict as its call. `None` if the script has none.
    pub fn next(&mut self, _path: &str, _address: &str) -> Option<Result<Value, ErrorKind>> {
        todo!()
    }
}
