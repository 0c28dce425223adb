//! What a person sees on a terminal: a run's frame, its progress, and a flow's questions.

pub mod fit;
pub mod frame;
mod live;
mod progress;
mod prompt;

pub use progress::{Notices, following, progress_line, watching};
