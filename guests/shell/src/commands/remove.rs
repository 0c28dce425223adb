//! `rm` and `rmdir`.

use std::io::ErrorKind;

use bashkit::Metadata;
use clap::Parser;

use super::invocation::{Command, Invocation, holders, join, last_name};

#[derive(Parser)]
pub struct Rm {
    #[arg(short, long, overrides_with = "interactive")]
    force: bool,
    #[arg(short)]
    interactive: bool,
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[arg(short, long)]
    dir: bool,
    #[arg(short, long)]
    verbose: bool,
    #[arg(required_unless_present = "force")]
    names: Vec<String>,
}

impl Command for Rm {
    const NAME: &str = "rm";

    fn run(&self, call: &mut Invocation) {
        if self.interactive && self.recursive {
            return call.refuse("it takes -i or -r, but not both");
        }
        for name in &self.names {
            match call.lstat(name) {
                Err(error)
                    if self.force
                        && matches!(
                            error.kind(),
                            ErrorKind::NotFound | ErrorKind::NotADirectory
                        ) => {}
                Ok(_) if self.recursive && matches!(last_name(name), "" | "." | "..") => {
                    call.fail(format!("refusing to remove '.', '..' or '/': skipping '{name}'"));
                }
                found => {
                    if let Some(found) = call.check("remove", name, found) {
                        self.remove(call, name, &found);
                    }
                }
            }
        }
    }

    fn uses_up_stdin(&self) -> bool {
        self.interactive
    }
}

impl Rm {
    /// Returns whether it has gone.
    fn remove(&self, call: &mut Invocation, name: &str, found: &Metadata) -> bool {
        let is_folder = found.file_type.is_dir();
        if is_folder && self.recursive {
            let Some(entries) = call.check("remove", name, call.entries(name)) else {
                return false;
            };
            let left = entries
                .iter()
                .filter(|(entry, found)| !self.remove(call, &join(name, entry), found));
            if left.count() > 0 {
                return false;
            }
        } else if is_folder && !self.dir {
            call.fail(format!("cannot remove '{name}': Is a directory"));
            return false;
        }
        if self.interactive && !call.is_confirmed(&format!("remove '{name}'")) {
            return false;
        }
        let has_gone = call.check("remove", name, call.remove(name)).is_some();
        if has_gone && self.verbose {
            call.say(format!("removed {}'{name}'", if is_folder { "directory " } else { "" }));
        }
        has_gone
    }
}

#[derive(Parser)]
pub struct Rmdir {
    #[arg(short, long)]
    parents: bool,
    #[arg(short, long)]
    verbose: bool,
    #[arg(long)]
    ignore_fail_on_non_empty: bool,
    #[arg(required = true)]
    folders: Vec<String>,
}

impl Command for Rmdir {
    const NAME: &str = "rmdir";

    fn run(&self, call: &mut Invocation) {
        for folder in &self.folders {
            let holders = holders(folder).rev().filter(|_| self.parents);
            [folder.as_str()].into_iter().chain(holders).all(|step| self.remove(call, step));
        }
    }
}

impl Rmdir {
    fn remove(&self, call: &mut Invocation, folder: &str) -> bool {
        if self.verbose {
            call.say(format!("rmdir: removing directory, '{folder}'"));
        }
        let removed = call.lstat(folder).and_then(|found| match last_name(folder) {
            _ if !found.file_type.is_dir() => Err(ErrorKind::NotADirectory.into()),
            "." | ".." => Err(ErrorKind::InvalidInput.into()),
            _ => call.remove(folder),
        });
        let is_full = removed.as_ref().is_err_and(|it| it.kind() == ErrorKind::DirectoryNotEmpty);
        !(is_full && self.ignore_fail_on_non_empty)
            && call.check("remove", folder, removed).is_some()
    }
}
