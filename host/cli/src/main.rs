//! The `lockgate` command: arguments in, text or JSON out.

mod args;
mod assembly;
mod error;
mod gate;
mod intelligence;
mod job_args;
mod out;
mod page;
mod plugin;
mod run;

use std::process::ExitCode;

use args::{AssemblyCommand, Cli, IntelligenceCommand, Noun, RunCommand};
use error::Error;
use lockgate_runtime::Home;
use out::Out;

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
        Noun::Run(RunCommand::Start(args)) => return run::start(args, home, out),
        Noun::Run(RunCommand::List(paging)) => run::list(&paging, &home, out),
        Noun::Run(RunCommand::Show { run }) => run::show(&run, &home, out),
        Noun::Run(RunCommand::Events { run, child }) => run::events(&run, child, &home, out),
        Noun::Run(RunCommand::Output { run, stage, raw }) => {
            run::output(&run, stage, raw, &home, out)
        }
        Noun::Run(RunCommand::Diff { run }) => run::diff(&run, &home, out),
        Noun::Run(RunCommand::Apply { run, force }) => run::apply(&run, force, &home, out),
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
            AssemblyCommand::List(paging) => assembly::list(&paging, &home, out),
        },
        Noun::Gate(gate::GateCommand::Try(args)) => return gate::try_gate(*args, home, out),
        Noun::Intelligence(command) => match command {
            IntelligenceCommand::Set(args) => intelligence::set(args, &home, out),
            IntelligenceCommand::List => intelligence::list(&home, out),
            IntelligenceCommand::Test { name } => intelligence::test(&name, &home, out),
        },
        Noun::Plugin(command) => plugin::dispatch(command, &home, out),
    }?;
    Ok(0)
}
