//! Runs Lockgate workflows. The `lockgate` command is a thin layer over this crate.
//!
//! [`Prepared::new`] does everything that can refuse a run, and leaves nothing behind if it does.
//! [`Prepared::run`] then makes the run's directory and walks the flow.

mod agent;
mod directories;
mod excerpt;
mod failure;
mod guests;
mod home;
mod intelligence;
mod library;
mod log;
mod models;
pub mod plan;
mod prepare;
mod run;
mod scaffold;
mod script;
mod session;
mod settings;
mod stage;
mod stop;
mod walk;

pub use guests::unrunnable_programs;
pub use home::Home;
pub use intelligence::{IntelligenceChange, IntelligenceSet};
pub use library::{Held, Library, Origin, Updated};
pub use log::{Child, Observer};
pub use prepare::{Prepared, Start, StartError};
pub use run::Finished;
pub use scaffold::scaffold;
pub use stop::{Signal, Stop};
