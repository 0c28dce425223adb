//! The shell as an interpreter: `sh [OPTIONS] SCRIPT [ARGUMENTS]`.

use bashkit::{ExecOptions, decode_script};
use lockgate_sdk::exit;

use crate::fault::{self, CANNOT_RUN, Caller, stop};
use crate::{Shell, audit, session};

impl wasip2::exports::cli::run::Guest for Shell {
    fn run() -> Result<(), ()> {
        fault::watch(Caller::Script);
        let words: Vec<String> = std::env::args().skip(1).collect();
        // The host names the script by its absolute path; the shebang's words come before it.
        let at = words.iter().position(|word| word.starts_with('/')).unwrap_or(words.len());
        let (flags, [path, arguments @ ..]) = words.split_at(at) else {
            stop(CANNOT_RUN, "usage: sh [OPTIONS] /SCRIPT [ARGUMENTS]");
        };
        let source = std::fs::read(path)
            .unwrap_or_else(|error| stop(CANNOT_RUN, &format!("{path}: {error}")));
        if flags == ["--list-foreign-commands"] {
            exit(audit::list_foreign_commands(&runnable(path, &source, &[])));
        }
        let options = ExecOptions::new().arg0(path).positional(arguments.to_vec());
        exit(session::run(session::builder(), &runnable(path, &source, flags), options, |_| ()))
    }
}

/// A script as bashkit needs it: with LF line ends, and with its shebang's `options` as a command.
fn runnable(path: &str, source: &[u8], options: &[String]) -> String {
    let script = decode_script(path, source);
    let options: Vec<&str> =
        options.iter().map(String::as_str).filter(|word| !matches!(*word, "-" | "--")).collect();
    match script.split_once('\n') {
        // On the second line, so that line numbers stay true.
        Some((shebang, rest)) if !options.is_empty() => {
            format!("{shebang}\nset {}; {rest}", options.join(" "))
        }
        _ => script,
    }
}
