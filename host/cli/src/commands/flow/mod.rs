//! The `flow` commands.

mod new;
mod plan;
mod read;
mod run;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use lockgate_flowfile::{Catalogue, Checked};
use lockgate_runtime::Runtime;

use super::formats::not_a_flow;
use super::store::{self, SourceArgs, Store};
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
    /// Make a small flow that works, with an agent of its own, to start from
    New {
        /// The folder to make
        folder: PathBuf,
    },
    /// Copy a flow into the home, with the agents and skills that it uses
    Install(SourceArgs),
    /// Fetch an installed flow again, or all of them
    Update {
        /// The flow's name [default: all]
        name: Option<String>,
    },
    /// Take an installed flow out of the home
    Remove {
        /// The flow's name
        name: String,
    },
}

/// Where flows are looked for.
#[derive(Args)]
pub struct SearchFlags {
    /// The workspace, which is the directory to work on. A run changes only its own view of it
    #[arg(long = "in", value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Use the flows and agents under .pi/ in that directory too
    #[arg(long, requires = "workspace")]
    project: bool,
}

impl SearchFlags {
    fn catalogue(&self, runtime: &Runtime) -> Catalogue {
        runtime.catalogue(self.workspace.as_deref().filter(|_| self.project))
    }

    fn check(&self, flow: &str, runtime: &Runtime, out: &Out) -> Result<Checked, Error> {
        let catalogue = self.catalogue(runtime);
        catalogue.check(flow).map_err(|mut faults| {
            let is_flow = catalogue.has(flow) && !flow.ends_with("/ASSEMBLY.md");
            if let Some(redirect) = not_a_flow(flow, runtime, out).filter(|_| !is_flow) {
                return Error::flow_invalid(vec![redirect]);
            }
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
    let installed = &Store::of_flows(runtime);
    match command {
        FlowCommand::Run(args) => run::run(*args, runtime, out),
        FlowCommand::DryRun(args) => run::dry_run(args, runtime, out),
        FlowCommand::Read(command) => read::dispatch(command, runtime, out).map(|()| 0),
        FlowCommand::New { folder } => new::new(&folder, out).map(|()| 0),
        FlowCommand::Install(source) => store::install(&source, None, installed, out).map(|()| 0),
        FlowCommand::Update { name } => store::update(name.as_deref(), installed, out),
        FlowCommand::Remove { name } => store::remove(&name, installed, out).map(|()| 0),
    }
}
