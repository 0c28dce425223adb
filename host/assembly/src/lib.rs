//! Reads an assembly, a folder of Markdown whose tree is a graph, and checks it.
//!
//! [`Job::check`] takes an [`Invocation`] and returns either everything that a run needs or every
//! diagnostic that stands in its way. No code of the assembly is compiled or run here.

mod check_context;
mod check_row;
mod config;
mod document;
mod edition;
mod graph;
mod inputs;
mod job;
mod keys;
mod load;
mod markdown;
mod options;
mod program;
mod reach;
mod request;
mod rows;
mod schema;
mod slots;
mod snapshot;
mod target;
mod yaml;

pub use check_context::CheckContext;
pub use check_row::{CallableFlows, CheckRow, CheckRowKind, ChildDifferences, RowOptions};
pub use config::{Config, Intelligence, REASONING_LEVELS};
pub use document::loose_skill_description;
pub use edition::Edition;
pub use graph::{
    Assembly, Branch, Fanout, Flow, FlowId, Flows, Kind, Node, NodeId, Skill, Skills, Stage,
};
pub use job::{Invocation, Job, Purpose, diagnostics_in};
pub use options::{Authored, ConfigSource, LocalContext, OPTION_NAMES, Options, Setting};
pub use program::{Program, ProgramKind};
pub use reach::{Depth, MAX_SUBFLOW_CALLS};
pub use request::{MAX_REQUEST_BYTES, Request, RequestSource};
pub use schema::{JsonSchemas, Schema, Vet, check_frontmatter};
pub use slots::{RESERVED_FLAGS, RUNTIME_VARIABLES, Slot};
pub use snapshot::{Snapshot, SourceFile};
pub use target::{is_assembly, with_flow};
