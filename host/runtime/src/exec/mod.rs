//! What a stage is in either format: its slots, and the programs that run on them.

mod launcher;
mod native;
mod runner;
mod slots;
mod stage_context;

pub(crate) use runner::{BLOCKED, Ended, NoVerdict};
pub(crate) use slots::{Artifact, Role, Slots, is_shared_path, lasting_mounts, written};
pub(crate) use stage_context::{StageContext, model_options, option, to_record};
