//! What a stage is in either format: its slots, the programs that run on them, and its child runs.

mod access_log;
mod child;
mod launcher;
mod native;
mod request_image;
mod runner;
mod slots;
mod stage_context;

pub(crate) use child::{ActiveChild, ChildSpec};
pub(crate) use runner::{BLOCKED, Ended, ProgramVerdict};
pub(crate) use slots::{Role, Slots};
pub(crate) use stage_context::{StageContext, model_options, option};
