//! The commands: each one's arguments, and what it does with them.

pub mod args;
mod assembly;
mod audit;
mod batch;
mod completions;
mod doctor;
mod examples;
mod flow;
mod formats;
mod gate;
mod home;
mod intelligence;
mod job_args;
mod listing;
mod mcp;
mod mermaid;
mod model;
mod page;
mod plugin;
mod python;
mod run;
mod run_flags;
mod store;

use lockgate_runtime::{Home, Runtime};
use lockgate_source::Environment;

use crate::error::Error;
use crate::logging;
use crate::out::Out;
use args::{AssemblyCommand, Cli, IntelligenceCommand, Noun};

/// Returns the exit code.
pub fn dispatch(cli: Cli, out: &Out) -> Result<u8, Error> {
    let environment = Environment::from_iter(std::env::vars_os());
    logging::start(&environment)?;
    let home = Home::locate(cli.home, &environment).map_err(Error::home)?;
    let runtime = &Runtime::builder().home(home).environment(environment).build()?;
    let home = runtime.home();
    let assemblies = &store::Store::of_assemblies(runtime);
    match cli.noun {
        Noun::Run(command) => return run::dispatch(command, runtime, out),
        Noun::Assembly(command) => match command {
            AssemblyCommand::New { folder } => assembly::new(&folder, out),
            AssemblyCommand::Check(args) => assembly::check(*args, runtime, out),
            AssemblyCommand::Plan { job, mermaid } => assembly::plan(*job, mermaid, runtime, out),
            AssemblyCommand::Audit(job) => assembly::audit(*job, runtime, out),
            AssemblyCommand::Install { source, name } => {
                store::install(&source, name.as_deref(), assemblies, out)
            }
            AssemblyCommand::Link { path, name } => {
                store::link(&path, name.as_deref(), assemblies, out)
            }
            AssemblyCommand::Update { name } => {
                return store::update(name.as_deref(), assemblies, out);
            }
            AssemblyCommand::Remove { name } => store::remove(&name, assemblies, out),
            AssemblyCommand::List(listing) => store::list(&listing, assemblies, out),
        },
        Noun::Flow(command) => return flow::dispatch(command, runtime, out),
        Noun::Batch(command) => return batch::dispatch(command, runtime, out),
        Noun::Gate(gate::GateCommand::Try(args)) => return gate::try_gate(*args, runtime, out),
        Noun::Intelligence(command) => match command {
            IntelligenceCommand::Set(args) => intelligence::set(args, home, out),
            IntelligenceCommand::List => intelligence::list(runtime, out),
            IntelligenceCommand::Test { name } => intelligence::test(&name, runtime, out),
        },
        Noun::Model(model::ModelCommand::List { provider }) => {
            model::list(provider.as_deref(), runtime, out)
        }
        Noun::Mcp(command) => return mcp::dispatch(command, runtime, out),
        Noun::Plugin(command) => plugin::dispatch(command, runtime, out),
        Noun::Home(home::HomeCommand::Show) => home::show(home, out),
        Noun::Doctor => return doctor::doctor(runtime, out),
        Noun::Completions { shell } => completions::print(shell, out),
    }?;
    Ok(0)
}
