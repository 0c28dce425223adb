//! The `run` commands.

mod changes;
mod progress;
mod read;
mod show;
mod start;
mod words;

pub use changes::{apply, diff};
pub use progress::watching;
pub use read::{events, list, output};
pub use show::show;
pub use start::start;
