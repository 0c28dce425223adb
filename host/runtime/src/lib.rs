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
pub use budget::{Budget, Limits, Meter, Size, Time};
pub use flow::{DryRun, dry_run, flow_plan, short_time};
pub use gate_trial::{GateTrial, Judged};
pub use grants::Grants;
pub use guests::unrunnable_programs;
pub use helper::serve_as_helper;
pub use home::Home;
pub use intelligence::{IntelligenceChange, IntelligenceSet, Listed, list_intelligences};
pub use intelligence_trial::{Trial, try_intelligence};
pub use library::{Held, Library, Origin, Updated};
pub use log::{Observer, Reach};
pub use plugins::{Plugin, PluginKind, Plugins};
pub use prepare::{FlowLaunch, Prepared, Start, StartError, check};
pub use replay::{Difference, Replay, Replayed};
pub use resume::Resume;
pub use run::Finished;
pub use stop::{Signal, Stop};
pub use user_prompt::{Card, CardAnswer, CardForm};
