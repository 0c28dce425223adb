//! The shell as an interpreter: `sh [OPTIONS] SCRIPT [ARGUMENTS]`.

use std::sync::Arc;

use bashkit::{Builtin, CommandResolver, ExecOptions};
use lockgate_sdk::exit;

use crate::Shell;
use crate::session::{self, CANNOT_RUN, NOT_FOUND};

impl wasip2::exports::cli::run::Guest for Shell {
    fn run() -> Result<(), ()> {
        let words: Vec<String> = std::env::args().skip(1).collect();
        // The host names the script by its absolute path; the shebang's words come before it.
        let at = words.iter().position(|word| word.starts_with('/')).unwrap_or(words.len());
        let (flags, [path, arguments @ ..]) = words.split_at(at) else {
            eprintln!("usage: sh [OPTIONS] /SCRIPT [ARGUMENTS]");
            exit(CANNOT_RUN);
        };
        let source = std::fs::read(path).unwrap_or_else(|error| {
            eprintln!("{path}: {error}");
            exit(CANNOT_RUN);
        });
        let mut script = String::from_utf8_lossy(&source).replace("\r\n", "\n");
        if !flags.is_empty() {
            // On the shebang's own line, which becomes a comment, so line numbers stay true.
            script = format!("set {} {script}", flags.join(" "));
        }
        let builder = session::builder().command_resolver(Arc::new(MissingCommand));
        let options = ExecOptions::new().arg0(path).positional(arguments.to_vec());
        exit(session::run(builder, &script, options, |_| {}))
    }
}

/// Ends the script at a command that the sandbox lacks. Otherwise `if ! pytest` would turn a
/// check that never ran into a verdict.
struct MissingCommand;

impl CommandResolver for MissingCommand {
    fn resolve(&self, name: &str) -> Option<Arc<dyn Builtin>> {
        eprintln!("{name}: command not found. The sandbox's shell runs no native program.");
        exit(NOT_FOUND)
    }
}
