//! `chmod`.

use clap::Parser;

use super::invocation::{Command, Invocation, join};
use super::mode;
use crate::fs::umask;

#[derive(Parser)]
pub struct Chmod {
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(short, long)]
    verbose: bool,
    #[arg(short, long)]
    changes: bool,
    #[arg(short = 'f', long, alias = "quiet")]
    silent: bool,
    #[arg(long)]
    reference: Option<String>,
    /// The mode, unless there is a `reference`, and then the files.
    #[arg(required = true)]
    operands: Vec<String>,
}

impl Command for Chmod {
    const NAME: &str = "chmod";

    /// A mode such as `-x` is no option.
    fn prepared(arguments: &[String]) -> Vec<String> {
        let is_mode = |word: &String| {
            word.starts_with('-') && word[1..].starts_with(['r', 'w', 'x', 'X', 's', 't'])
        };
        let mut arguments = arguments.to_vec();
        let before_end = arguments.iter().take_while(|word| *word != "--");
        if let Some(at) = before_end.into_iter().position(is_mode) {
            arguments.retain(|word| word != "--");
            arguments.insert(at, "--".into());
        }
        arguments
    }

    fn run(&self, call: &mut Invocation) {
        let (written, files) = match (&self.reference, &self.operands[..]) {
            (Some(name), files) => match call.check("stat", name, call.stat(name)) {
                Some(found) => (format!("{:o}", found.mode), files),
                None => return,
            },
            (None, [written, files @ ..]) if !files.is_empty() => (written.clone(), files),
            (None, _) => return call.fail("missing operand"),
        };
        if mode::changed(&written, 0, false, 0).is_none() {
            return call.fail(format!("invalid mode: '{written}'"));
        }
        files.iter().for_each(|name| self.change(call, &written, name));
    }
}

impl Chmod {
    fn change(&self, call: &mut Invocation, written: &str, name: &str) {
        let Some(found) = call.check("access", name, call.stat(name)) else { return };
        let (old, is_folder) = (found.mode, found.file_type.is_dir());
        let new = mode::changed(written, old, is_folder, umask()).unwrap_or(old);
        if call.check("change the mode of", name, call.chmod(name, new)).is_some() {
            let [was, now] = [old, new].map(|bits| format!("{bits:04o} ({})", mode::letters(bits)));
            if new != old && (self.verbose || self.changes) {
                call.say(format!("mode of '{name}' changed from {was} to {now}"));
            } else if self.verbose {
                call.say(format!("mode of '{name}' retained as {was}"));
            }
        }
        if self.recursive && is_folder {
            let entries =
                call.check("read directory", name, call.entries(name)).unwrap_or_default();
            for (entry, _) in entries.iter().filter(|(_, found)| !found.file_type.is_symlink()) {
                self.change(call, written, &join(name, entry));
            }
        }
    }
}
