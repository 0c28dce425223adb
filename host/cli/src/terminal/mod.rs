//! What a person sees on a terminal: a run's frame, its progress, and a flow's questions.

mod batch;
pub mod fit;
pub mod frame;
mod live;
mod progress;
mod prompt;

pub use batch::{BatchBar, batch_counts};
pub use progress::{Notices, following, opening, progress_line, watching};
