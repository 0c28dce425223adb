//! Runs Lockgate workflows. The `lockgate` command is a thin layer over this crate.
//!
//! [`Prepared::new`] does everything that can refuse a run, and leaves nothing behind if it does.
//! [`Prepared::run`] then makes the run's directory and walks the flow.

mod agent;
mod excerpt;
mod failure;
mod guests;
mod home;
mod intelligence;
mod log;
mod models;
mod prepare;
mod run;
mod script;
mod session;
mod settings;
mod stage;
mod stop;
mod walk;

pub use home::Home;
pub use intelligence::IntelligenceChange;
pub use log::Observer;
pub use prepare::{Prepared, Start, StartError};
pub use run::Finished;
pub use stop::{Signal, Stop};
