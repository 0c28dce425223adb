//! Drawing a run, as it goes and afterwards.

mod progress;
mod show;

pub use progress::{Notices, following, watching};

use clap::Subcommand;
use lockgate_runtime::Home;

use super::RUN_HELP;
use crate::error::Error;
use crate::out::Out;

#[derive(Subcommand)]
pub enum ViewCommand {
    /// Show how a run and each of its stages ended
    Show {
        #[arg(help = RUN_HELP)]
        run: String,
    },
}

pub fn dispatch(command: ViewCommand, home: &Home, out: &Out) -> Result<(), Error> {
    match command {
        ViewCommand::Show { run } => show::show(&run, home, out),
    }
}
