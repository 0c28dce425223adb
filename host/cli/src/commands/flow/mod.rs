//! The `flow` commands.

mod plan;
mod read;
mod run;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use lockgate_flowfile::{Catalogue, Checked};
use lockgate_runtime::{Home, Runtime};

use crate::error::Error;
use crate::out::Out;

#[derive(Subcommand)]
pub enum FlowCommand {
    /// Run a flow, and print its output
    Run(Box<run::RunArgs>),
    /// Walk a flow on scripted answers. No model is called, and nothing is run or written
    DryRun(run::DryRunArgs),
    #[command(flatten)]
    Read(read::FlowReadCommand),
}

/// Where flows are looked for.
#[derive(Args)]
pub struct SearchFlags {
    /// The directory to work on. A run gets a copy-on-write view of it
    #[arg(long = "in", value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Use the flows and agents under .pi/ in that directory too
    #[arg(long, requires = "workspace")]
    project: bool,
}

impl SearchFlags {
    fn catalogue(&self, home: &Home) -> Catalogue {
        Catalogue::new(&home.root, self.workspace.as_deref().filter(|_| self.project))
    }

    fn check(&self, flow: &str, home: &Home) -> Result<Checked, Error> {
        self.catalogue(home).check(flow).map_err(|mut faults| {
            let project = self.workspace.as_deref().unwrap_or(".".as_ref());
            let file = project.join(format!(".pi/flows/{flow}.md"));
            if let [fault] = &mut faults[..]
                && fault.code == lockgate_source::Code::UnknownFlow
                && fault.path == flow
                && !self.project
                && file.is_file()
            {
                fault.sentence +=
                    "\nThe project has one of that name. To use it: --in DIR --project";
            }
            Error::flow_invalid(faults)
        })
    }
}

/// Returns the exit code.
pub fn dispatch(command: FlowCommand, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let home = runtime.home();
    match command {
        FlowCommand::Run(args) => run::run(*args, runtime, out),
        FlowCommand::DryRun(args) => run::dry_run(args, home, out),
        FlowCommand::Read(command) => read::dispatch(command, home, out).map(|()| 0),
    }
}
