//! `lockgate completions`.

use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::commands::args::Cli;
use crate::error::Error;
use crate::out::{self, Out};

pub fn print(shell: Shell, out: &Out) -> Result<(), Error> {
    if out.json {
        return Err(Error::request("option-conflict", "A script has no --json form."));
    }
    // A command's name must be static, and the copy borrows them.
    let mut command = visible(Box::leak(Cli::command().into())).version(env!("CARGO_PKG_VERSION"));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "lockgate", &mut script);
    out::print_exact(script.as_slice())
}

/// A copy without the hidden arguments, which the generators would offer like any other.
fn visible(command: &'static Command) -> Command {
    Command::new(command.get_name())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|argument| !argument.is_hide_set()))
        .subcommands(command.get_subcommands().filter(|verb| !verb.is_hide_set()).map(visible))
}
