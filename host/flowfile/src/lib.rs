//! Reads a flow file, with the flows and agents that it names, and checks it.
//!
//! [`Catalogue::check`] returns either a graph or every diagnostic. Nothing is run here.

mod address;
mod answers;
mod catalogue;
mod condition;
mod document;
mod error_kind;
mod flat;
mod graph;
mod json;
mod launch;
mod limits;
mod load;
mod outputs;
mod place;
mod problem;
mod schema;
mod scope;
mod sections;
mod shipped;
mod thinking;
mod tools;
mod yaml;

pub use address::{Address, BoundValue, Lookup, Resolution};
pub use answers::Answers;
pub use catalogue::{Catalogue, INSTALLED_FOLDER, ListedFlow};
pub use condition::Condition;
pub use error_kind::ErrorKind;
pub use flat::turns_sharing;
pub use graph::{
    Agent, Ask, Branch, Carry, Case, Checked, Choice, DEFAULT_TURN_TIME, Flow, Form, Items, Kind,
    Loop, Map, Node, Pick, Question, Skill, Together, Turn,
};
pub use json::FlowDiagnosticJson;
pub use launch::LaunchConditions;
pub use place::{LinkRule, LinkTarget};
pub use schema::Schema;
pub use thinking::Thinking;
pub use tools::{AgentTools, BuiltinTool};
