//! Runs Lockgate workflows. The `lockgate` command is a thin layer over this crate.
//!
//! [`Prepared::new`] does everything that can refuse a run, and leaves nothing behind if it does.
//! [`Prepared::run`] then makes the run's directory and walks the flow.
//!
//! A program that uses it must call [`serve_as_helper`] first in its `main`.

mod agent;
mod assembly;
mod audit;
mod budget;
mod directories;
mod exec;
mod failure;
mod flow;
mod gate_trial;
mod grants;
mod guests;
mod helper;
mod history;
mod home;
mod intelligence;
mod intelligence_trial;
mod library;
mod log;
mod models;
mod plugins;
mod prepare;
mod replay;
mod resume;
mod run;
mod settings;
mod stop;
mod tools;
mod user_prompt;
mod workflow;

pub use assembly::assembly_plan;
pub use audit::{Audit, IntelligenceNeed, ProgramNeeds};
pub use budget::{Budget, Limits, Meter, Size, TimeLimit};
pub use flow::{DryRun, dry_run, flow_plan, short_time};
pub use gate_trial::{GateTrial, Judged};
pub use grants::Grants;
pub use guests::unrunnable_programs;
pub use helper::serve_as_helper;
pub use home::Home;
pub use intelligence::{
    IntelligenceChange, IntelligenceSet, ListedIntelligence, list_intelligences,
};
pub use intelligence_trial::{IntelligenceTrial, try_intelligence};
pub use library::{Origin, StoredWorkflow, Updated, WorkflowStore};
pub use log::{Observer, RunPreview};
pub use plugins::{Plugin, PluginKind, Plugins};
pub use prepare::{FlowLaunch, Prepared, RunOptions, StartError, check};
pub use replay::{Replay, ReplayDifference, Replayed};
pub use resume::Resume;
pub use run::RunResult;
pub use stop::{Signal, StopHandle};
pub use user_prompt::{PromptForm, UserAnswer, UserPrompt};
