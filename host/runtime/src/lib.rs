//! Runs Lockgate workflows. The `lockgate` command is a thin layer over this crate.
//!
//! [`Prepared::new`] does everything that can refuse a run, and leaves nothing behind if it does.
//! [`Prepared::run`] then makes the run's directory and walks the flow.
//!
//! A program that uses it must call [`serve_as_helper`] first in its `main`.

mod again;
mod agent;
mod audit;
mod budget;
mod card;
mod changes;
mod directories;
mod excerpt;
mod failure;
mod flows;
mod gate_trial;
mod git;
mod grants;
mod guests;
mod helper;
mod home;
mod intelligence;
mod library;
mod log;
mod models;
pub mod plan;
mod plugins;
mod prepare;
mod run;
pub mod scaffold;
mod script;
mod session;
mod settings;
mod stage;
mod stop;
mod verify;
mod walk;
mod workflow;

pub use again::{Difference, Replay, Replayed, Resume};
pub use audit::{Audit, IntelligenceNeed, ProgramNeeds};
pub use budget::{Budget, Limits, Meter, Size, Time};
pub use card::{Card, CardAnswer, CardForm};
pub use changes::{ApplyError, Changes, Unlanded};
pub use flows::{DryRun, FlowLaunch, dry_run};
pub use gate_trial::{GateTrial, Judged};
pub use grants::Grants;
pub use guests::unrunnable_programs;
pub use helper::serve_as_helper;
pub use home::Home;
pub use intelligence::{
    IntelligenceChange, IntelligenceSet, Listed, Trial, list_intelligences, try_intelligence,
};
pub use library::{Held, Library, Origin, Updated};
pub use log::{Child, Observer, Reach, stage_name};
pub use plugins::{Plugin, PluginKind, Plugins};
pub use prepare::{Prepared, Start, StartError, check};
pub use run::Finished;
pub use stop::{Signal, Stop};
pub use verify::Verified;
