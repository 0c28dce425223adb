//! The `run` commands.

mod progress;
mod read;
mod show;
mod start;
mod words;

pub use read::{events, list, output};
pub use show::show;
pub use start::start;
