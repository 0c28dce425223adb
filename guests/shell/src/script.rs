//! The shell as an interpreter: `sh [OPTIONS] SCRIPT [ARGUMENTS]`.

use std::sync::Arc;

use bashkit::{Builtin, CommandResolver, ExecOptions};
use lockgate_sdk::exit;

use crate::notices::is_missing_program;
use crate::session::{self, CANNOT_RUN, NOT_FOUND};
use crate::{Shell, audit};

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
        if flags == ["--list-foreign-commands"] {
            exit(audit::list_foreign_commands(&runnable(&source, &[] as &[&str])));
        }
        let script = runnable(&source, flags);
        let builder = session::builder().command_resolver(Arc::new(MissingCommand));
        let options = ExecOptions::new().arg0(path).positional(arguments.to_vec());
        let watched = Arc::new((path.clone(), script.clone()));
        exit(session::run(builder, &script, options, move |printed| {
            let (path, script) = &*watched;
            if String::from_utf8_lossy(printed)
                .lines()
                .any(|line| is_missing_program(line, path, script))
            {
                exit(NOT_FOUND);
            }
        }))
    }
}

/// A script as bashkit needs it: with LF line ends, and with its shebang's `options` as a command.
pub fn runnable(source: &[u8], options: &[impl AsRef<str>]) -> String {
    let script = String::from_utf8_lossy(source).replace("\r\n", "\n");
    let options: Vec<&str> =
        options.iter().map(AsRef::as_ref).filter(|word| !matches!(*word, "-" | "--")).collect();
    match script.split_once('\n') {
        // On the second line, so that line numbers stay true.
        Some((shebang, rest)) if !options.is_empty() => {
            format!("{shebang}\nset {}; {rest}", options.join(" "))
        }
        _ => script,
    }
}

/// The words after the shell's name in the shebang, if `source` is a shell script.
pub fn shebang_options(source: &[u8]) -> Option<Vec<&str>> {
    let line = source.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    words.find(|word| matches!(word.rsplit('/').next(), Some("sh" | "bash")))?;
    Some(words.collect())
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
