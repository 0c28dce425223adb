//! The `batch` commands.

mod report;
mod run;

use std::path::PathBuf;

use clap::Subcommand;
use lockgate_runtime::Runtime;

use crate::commands::args::SLOT_HELP;
use crate::error::Error;
use crate::out::Out;

#[derive(Subcommand)]
pub enum BatchCommand {
    /// Run a workflow once for each item of a file. The same command goes on after any interruption
    #[command(after_help = SLOT_HELP)]
    Run(Box<run::BatchArgs>),
    /// Write one HTML page about results, side by side for each intelligence
    Report {
        /// The files that `batch run` has written
        #[arg(required = true)]
        results: Vec<PathBuf>,
        /// The page to write [default: the first file's name, with .html]
        #[arg(long = "out", value_name = "FILE")]
        page: Option<PathBuf>,
    },
}

/// Returns the exit code.
pub fn dispatch(command: BatchCommand, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    match command {
        BatchCommand::Run(args) => run::run(*args, runtime, out),
        BatchCommand::Report { results, page } => {
            report::report(&results, page, runtime.home(), out).map(|()| 0)
        }
    }
}
