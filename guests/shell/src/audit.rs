//! `sh --list-foreign-commands SCRIPT`: what a script would need, without running any of it.

use std::collections::BTreeSet;

use bashkit::analysis::{analyze, is_command_wrapper};

use crate::certain::certain_commands;
use crate::fault::CANNOT_RUN;
use crate::programs::may_be_installed;
use crate::session;

/// A command's words. `None` is one that is worked out as the script runs.
type Words<'a> = [Option<&'a str>];

#[derive(Default)]
struct Names {
    called: BTreeSet<String>,
    defined: BTreeSet<String>,
}

/// Prints each command that the script names and the shell lacks, and `curl`, which needs a grant.
/// A line is `certain NAME` if the script cannot succeed without that program, or else `possible NAME`.
pub fn list_foreign_commands(script: &str) -> u8 {
    let mut names = Names::default();
    let certain = match names.add_script(script).and_then(|()| certain_commands(script)) {
        Ok(certain) => certain,
        Err(error) => {
            eprintln!("{error}");
            return CANNOT_RUN;
        }
    };
    let own = session::builder().build().builtin_names();
    names.defined.extend(own.into_iter().filter(|name| name != "curl"));
    for name in names.called.difference(&names.defined) {
        let is_certain = certain.contains(name) && may_be_installed(name) && !name.contains('/');
        println!("{} {name}", if is_certain { "certain" } else { "possible" });
    }
    0
}

impl Names {
    fn add_script(&mut self, script: &str) -> bashkit::Result<()> {
        let found = analyze(script)?;
        for command in &found.commands {
            let words = [&command.name].into_iter().chain(&command.args);
            self.add_command(&words.map(Option::as_deref).collect::<Vec<_>>());
        }
        self.defined.extend(found.functions);
        Ok(())
    }

    fn add_command(&mut self, words: &Words) {
        let [Some(path), rest @ ..] = words else { return };
        let name = path.strip_prefix("/usr/bin/").or(path.strip_prefix("/bin/")).unwrap_or(path);
        self.called.insert(name.into());
        match (name, rest) {
            ("command", [Some("-v" | "-V"), ..]) | ("trap", [Some("-" | "-p" | "-l"), ..]) => {}
            ("eval" | "trap", [Some(script), ..]) => _ = self.add_script(script),
            ("sh" | "bash", [Some(flags), Some(script), ..])
                if flags.starts_with('-') && flags.ends_with('c') =>
            {
                _ = self.add_script(script);
            }
            ("find", _) => {
                let parts = rest.split(|word| matches!(word, Some("-exec" | "-execdir")));
                parts.skip(1).for_each(|command| self.add_command(command));
            }
            _ if is_command_wrapper(name) => self.add_command(wrapped(rest)),
            _ => {}
        }
    }
}

/// Passes over the options, settings and numbers in `env -u A B=1 …` or `timeout -s KILL 5 …`.
fn wrapped<'a>(words: &'a Words<'a>) -> &'a Words<'a> {
    match words {
        [Some("-s" | "-u" | "-I" | "-d" | "-a" | "-C"), _, rest @ ..] | [None, rest @ ..] => {
            wrapped(rest)
        }
        [Some(word), rest @ ..]
            if word.contains('=') || word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) =>
        {
            wrapped(rest)
        }
        command => command,
    }
}
