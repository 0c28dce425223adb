//! Drawing a run, as it goes and afterwards.

use std::path::PathBuf;

use clap::Subcommand;
use lockgate_runtime::Home;

use super::{RUN_HELP, report, show};
use crate::error::Error;
use crate::out::Out;

#[derive(Subcommand)]
pub enum ViewCommand {
    /// Show how a run and each of its stages ended
    Show {
        #[arg(help = RUN_HELP)]
        run: String,
    },
    /// Write a run as one HTML page that needs no other file
    Report {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Where to write it [default: ./RUN_ID.html]
        #[arg(long = "out", value_name = "FILE")]
        file: Option<PathBuf>,
    },
}

pub fn dispatch(command: ViewCommand, home: &Home, out: &Out) -> Result<(), Error> {
    match command {
        ViewCommand::Show { run } => show::show(&run, home, out),
        ViewCommand::Report { run, file } => report::report(&run, file, home, out),
    }
}
