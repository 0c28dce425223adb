//! `sh --list-foreign-commands SCRIPT`: what a script would need, without running any of it.

use std::collections::BTreeSet;

use bashkit::analysis::{analyze, is_command_wrapper};

use crate::session::{self, CANNOT_RUN};

/// Prints each command that the script names and the shell lacks, and `curl`, which needs a grant.
/// A command whose name is worked out at run time cannot be listed.
pub fn list_foreign_commands(script: &str) -> u8 {
    let found = match analyze(script) {
        Ok(found) => found,
        Err(error) => {
            eprintln!("{error}");
            return CANNOT_RUN;
        }
    };
    let own = session::builder().build().builtin_names();
    let names = found.commands.iter().flat_map(|command| {
        let name = command.name.as_deref();
        // As in `env pytest`. With options in between, as in `command -v`, it is not so plain.
        let first = command.args.first().and_then(Option::as_deref);
        let wrapped =
            first.filter(|word| name.is_some_and(is_command_wrapper) && is_bare_name(word));
        name.into_iter().chain(wrapped)
    });
    let names: BTreeSet<&str> = names
        .map(|name| name.strip_prefix("/usr/bin/").or(name.strip_prefix("/bin/")).unwrap_or(name))
        .collect();
    let is_known = |name: &str| own.iter().chain(&found.functions).any(|known| known == name);
    names
        .into_iter()
        .filter(|name| *name == "curl" || !is_known(name))
        .for_each(|name| println!("{name}"));
    0
}

fn is_bare_name(word: &str) -> bool {
    word.starts_with(char::is_alphabetic) && !word.contains(['=', ' '])
}
