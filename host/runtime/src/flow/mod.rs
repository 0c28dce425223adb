//! Executes a flow file. The `FlowExecutor` is the same for a real run and a dry one. What differs is
//! the `NodeExecutor`, which does the work of the leaves: agents, checks, asks and commits.

mod asking;
mod blocks;
mod check;
pub(crate) mod check_programs;
mod commit;
mod controls;
mod conversation;
mod copies;
mod dry_run;
mod error;
mod executor;
mod frame;
mod input;
mod intelligences;
mod job;
mod leaves;
mod ledger;
mod node_executor;
mod plan;
mod plan_notes;
mod reuse;
mod sandboxed;
mod settings;
mod subagent;
mod turn;

pub use dry_run::{DryRun, DryRunEvent, dry_run};
pub(crate) use input::input_of;
pub(crate) use intelligences::{intelligences_of, named_in as intelligences_named_in};
pub(crate) use job::{FlowJob, SOURCES_FOLDER};
pub use plan::flow_plan;
pub use plan_notes::short_time;
pub(crate) use reuse::PriorVisits;
pub(crate) use sandboxed::run;
pub(crate) use settings::FlowSettings;
