//! The `lockgate` command: arguments in, text or JSON out.

mod args;
mod assembly;
mod completions;
mod error;
mod flow;
mod gate;
mod home;
mod intelligence;
mod job_args;
mod listing;
mod mermaid;
mod out;
mod page;
mod plugin;
mod run;
mod scaffold;

use std::process::ExitCode;

use lockgate_runtime::Home;

use args::{AssemblyCommand, Cli, IntelligenceCommand, Noun};
use error::Error;
use out::Out;

/// Compiling and instantiating guests is mostly small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(code) = lockgate_runtime::serve_as_helper() {
        return code;
    }
    let (out, parsed) = args::parse(std::env::args_os().collect());
    ExitCode::from(
        parsed.and_then(|cli| dispatch(cli, &out)).unwrap_or_else(|error| error.report(&out)),
    )
}

/// Returns the exit code.
fn dispatch(cli: Cli, out: &Out) -> Result<u8, Error> {
    let home = Home::locate(cli.home).map_err(Error::home)?;
    match cli.noun {
        Noun::Run(command) => return run::dispatch(command, home, out),
        Noun::Assembly(command) => match command {
            AssemblyCommand::New { folder } => assembly::new(&folder, out),
            AssemblyCommand::Check(args) => assembly::check(*args, &home, out),
            AssemblyCommand::Plan { job, mermaid } => assembly::plan(*job, mermaid, &home, out),
            AssemblyCommand::Audit(job) => assembly::audit(*job, &home, out),
            AssemblyCommand::Install { source, name } => {
                assembly::install(&source, name.as_deref(), &home, out)
            }
            AssemblyCommand::Link { path, name } => {
                assembly::link(&path, name.as_deref(), &home, out)
            }
            AssemblyCommand::Update { name } => {
                return assembly::update(name.as_deref(), &home, out);
            }
            AssemblyCommand::Remove { name } => assembly::remove(&name, &home, out),
            AssemblyCommand::List(listing) => assembly::list(&listing, &home, out),
        },
        Noun::Flow(command) => return flow::dispatch(command, home, out),
        Noun::Gate(gate::GateCommand::Try(args)) => return gate::try_gate(*args, home, out),
        Noun::Intelligence(command) => match command {
            IntelligenceCommand::Set(args) => intelligence::set(args, &home, out),
            IntelligenceCommand::List => intelligence::list(&home, out),
            IntelligenceCommand::Test { name } => intelligence::test(&name, &home, out),
        },
        Noun::Plugin(command) => plugin::dispatch(command, &home, out),
        Noun::Home(home::HomeCommand::Show) => home::show(&home, out),
        Noun::Completions { shell } => completions::print(shell, out),
    }?;
    Ok(0)
}
