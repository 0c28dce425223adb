//! The `run` commands.

mod advice;
mod changes;
mod junit;
mod read;
mod replay;
mod report;
mod result;
mod resume;
mod sealed;
mod show;
mod start;
mod stat;
mod view;

pub use start::{NewRunFlags, RunFlags, block_on, run_to_end};

use std::path::PathBuf;

use clap::Subcommand;
use lockgate_runtime::Runtime;

use crate::commands::args::SLOT_HELP;
use crate::error::Error;
use crate::out::Out;

const RUN_HELP: &str = "An id, the start of one, `last`, or a run's directory";

#[derive(Subcommand)]
pub enum RunCommand {
    /// Run a flow, and print its output
    #[command(after_help = SLOT_HELP)]
    Start(Box<start::StartArgs>),
    /// Start a new run that takes over the finished work of one that failed or was stopped
    #[command(after_help = SLOT_HELP)]
    Resume(Box<resume::ResumeArgs>),
    /// Run again with the recorded replies and no model, and compare each verdict and output
    #[command(after_help = SLOT_HELP)]
    Replay(Box<replay::ReplayArgs>),
    /// Check that a run's files are as it wrote them
    Verify {
        #[arg(help = RUN_HELP)]
        run: String,
    },
    /// Copy a run to a new folder, with no path of this machine, to commit it or pass it on
    Export {
        #[arg(help = RUN_HELP)]
        run: String,
        /// The folder to make
        folder: PathBuf,
    },
    #[command(flatten)]
    View(view::ViewCommand),
    /// Print what a run changed in its view, as a patch for `git apply`
    Diff {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Print the changes of this branch of a flow file, whose copy was not merged back
        #[arg(long, value_name = "BRANCH")]
        copy: Option<String>,
        /// Print only how many lines each file gains and loses
        #[arg(long)]
        stat: bool,
    },
    /// Put a run's changes into the directory that it had a view of
    Apply {
        #[arg(help = RUN_HELP)]
        run: String,
        /// Apply changes to CI, editor, git-hook or agent configuration too
        #[arg(long)]
        force: bool,
        /// Apply only the changes at or under these paths
        #[arg(last = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    #[command(flatten)]
    Read(read::RunReadCommand),
}

/// Returns the exit code.
pub fn dispatch(command: RunCommand, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let home = runtime.home();
    match command {
        RunCommand::Start(args) => return start::start(args, runtime, out),
        RunCommand::Resume(args) => return resume::resume(*args, runtime, out),
        RunCommand::Replay(args) => return replay::replay(*args, runtime, out),
        RunCommand::Verify { run } => sealed::verify(&run, home, out),
        RunCommand::Export { run, folder } => sealed::export(&run, &folder, home, out),
        RunCommand::View(command) => view::dispatch(command, home, out),
        RunCommand::Diff { run, copy, stat } => {
            changes::diff(&run, copy.as_deref(), stat, runtime, out)
        }
        RunCommand::Apply { run, force, paths } => {
            changes::apply(&run, force, &paths, runtime, out)
        }
        RunCommand::Read(command) => read::dispatch(command, home, out),
    }?;
    Ok(0)
}
