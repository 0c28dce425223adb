//! The `run` commands.

mod changes;
mod progress;
mod read;
mod show;
mod start;
pub mod words;

pub use changes::{apply, diff};
pub use progress::{Notices, watching};
pub use read::{events, list, output};
pub use show::show;
pub use start::{block_on, start, stop_on_signals};
