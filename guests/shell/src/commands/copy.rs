//! `cp`, `mv`, `install` and `ln`, which all put files in a new place.

use std::io::{self, ErrorKind};

use bashkit::Metadata;
use clap::{Args, Parser};

use super::invocation::{Command, Invocation, holders, join, last_name, wait};
use super::mkdir::make_with_holders;
use super::mode;
use super::realpath::real_path;
use crate::fs::umask;

/// What the commands' operands and options say of where each source goes.
#[derive(Args)]
struct Places {
    #[arg(short, long)]
    target_directory: Option<String>,
    #[arg(short = 'T', long)]
    no_target_directory: bool,
    #[arg(short, long)]
    verbose: bool,
    #[arg(required = true)]
    operands: Vec<String>,
}

/// When a file that is there gives way.
#[derive(Args)]
struct Replacing {
    #[arg(short, long, overrides_with = "no_clobber")]
    interactive: bool,
    #[arg(short, long)]
    no_clobber: bool,
    #[arg(short, long)]
    update: bool,
}

impl Places {
    /// Each source and its new name. In a folder, a source has the name that `inside` gives it.
    fn pairs(&self, call: &mut Invocation, inside: fn(&str) -> &str) -> Vec<(&str, String)> {
        let (sources, folder) = match (&self.target_directory, &self.operands[..]) {
            (Some(folder), sources) => (sources, folder),
            (None, [source, target]) if self.no_target_directory || !call.is_folder(target) => {
                return vec![(source, target.clone())];
            }
            (None, [sources @ .., folder]) if !sources.is_empty() && !self.no_target_directory => {
                (sources, folder)
            }
            (None, _) => {
                call.fail("it needs a source and a destination");
                return Vec::new();
            }
        };
        if !call.is_folder(folder) {
            call.fail(format!("target '{folder}' is not a directory"));
            return Vec::new();
        }
        sources.iter().map(|source| (source.as_str(), join(folder, inside(source)))).collect()
    }
}

impl Replacing {
    fn allows(&self, call: &mut Invocation, source: &Metadata, to: &str, there: &Metadata) -> bool {
        let is_as_new = self.update && there.modified >= source.modified;
        !(self.no_clobber || is_as_new)
            && (!self.interactive || call.is_confirmed(&format!("overwrite '{to}'")))
    }
}

/// Complains, and returns true, if `from` cannot go to `to` whatever the options are.
fn clashes(call: &mut Invocation, from: &str, source: &Metadata, to: &str) -> bool {
    let [from_path, to_path] = [from, to].map(|name| real_path(call, name));
    let is_folder = source.file_type.is_dir();
    let why = match (from_path, to_path, call.stat(to).map(|there| there.file_type.is_dir())) {
        (Ok(one), Ok(other), _) if one == other => "they are the same file",
        (Ok(one), Ok(other), _) if is_folder && other.starts_with(&one) => "it is inside itself",
        (_, _, Ok(true)) if !is_folder => "a directory is there",
        (_, _, Ok(false)) if is_folder => "a file is there",
        _ => return false,
    };
    call.fail(format!("cannot put '{from}' at '{to}': {why}"));
    true
}

/// Gives `to` the content of `from`. A file that is there keeps its mode.
fn copy_content(call: &Invocation, from: &str, to: &str) -> io::Result<()> {
    if to.ends_with('/') {
        return Err(ErrorKind::NotADirectory.into());
    }
    if from.starts_with("/dev/")
        || to.starts_with("/dev/")
        || call.lstat(from)?.file_type.is_symlink()
    {
        return call.write(to, &call.read(from)?);
    }
    wait(call.context.fs.copy(&call.path(from)?, &call.path(to)?))
}

fn keep_time(call: &Invocation, to: &str, source: &Metadata) -> io::Result<()> {
    wait(call.context.fs.set_modified_time(&call.path(to)?, source.modified))
}

#[derive(Parser)]
pub struct Cp {
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    replacing: Replacing,
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[arg(short, long)]
    archive: bool,
    #[arg(short)]
    preserves_all: bool,
    #[arg(long, num_args = 0..=1, require_equals = true, value_delimiter = ',', default_missing_value = "all")]
    #[arg(value_parser = ["all", "mode", "ownership", "timestamps"])]
    preserve: Vec<String>,
    #[arg(short = 'L', long)]
    dereference: bool,
    #[arg(short = 'P', short_alias = 'd', long)]
    no_dereference: bool,
    #[arg(long)]
    parents: bool,
    /// No file here needs force to be written.
    #[arg(short, long)]
    force: bool,
}

impl Command for Cp {
    const NAME: &str = "cp";

    fn run(&self, call: &mut Invocation) {
        let inside: fn(&str) -> &str = if self.parents { |source| source } else { last_name };
        for (from, to) in self.places.pairs(call, inside) {
            if let Some(holder) = holders(&to).next_back().filter(|_| self.parents)
                && call.lstat(from).is_ok()
            {
                make_with_holders(call, holder, false);
            }
            self.copy(call, from, &to);
        }
    }

    fn uses_up_stdin(&self) -> bool {
        self.replacing.interactive
    }
}

impl Cp {
    fn copy(&self, call: &mut Invocation, from: &str, to: &str) {
        let is_recursive = self.recursive || self.archive;
        let follows = self.dereference || !is_recursive && !self.no_dereference;
        let found = if follows { call.stat(from) } else { call.lstat(from) };
        let Some(source) = call.check("stat", from, found) else { return };
        if source.file_type.is_symlink() {
            return call.refuse(&format!("'{from}' is a link, and no link can be made. Use -L."));
        } else if source.file_type.is_dir() && !is_recursive {
            return call.fail(format!("-r not specified; omitting directory '{from}'"));
        }
        let stays =
            self.replacing.no_clobber && !source.file_type.is_dir() && call.stat(to).is_ok();
        if stays || clashes(call, from, &source, to) {
            return;
        }
        let there = call.stat(to).ok();
        if there.is_none() && call.is_link(to) {
            return call.fail(format!("not writing through dangling symlink '{to}'"));
        }
        match &there {
            Some(_) if source.file_type.is_dir() => {
                return self.copy_entries(call, from, &source, to, false);
            }
            Some(there) if !self.replacing.allows(call, &source, to, there) => return,
            _ if self.places.verbose => call.say(format!("'{from}' -> '{to}'")),
            _ => {}
        }
        let copied = if source.file_type.is_dir() {
            call.make_folder(to)
        } else {
            self.copy_file(call, from, &source, to, there.is_none())
        };
        let is_copied = call.check(&format!("copy '{from}' to"), to, copied).is_some();
        if is_copied && source.file_type.is_dir() {
            self.copy_entries(call, from, &source, to, true);
        }
    }

    fn preserves(&self, what: &str) -> bool {
        self.archive
            || self.preserves_all
            || self.preserve.iter().any(|it| it == what || it == "all")
    }

    /// `is_new` says that the folder `to` has just been made.
    fn copy_entries(
        &self,
        call: &mut Invocation,
        from: &str,
        source: &Metadata,
        to: &str,
        is_new: bool,
    ) {
        for (name, found) in call.check("access", from, call.entries(from)).unwrap_or_default() {
            let (from, to) = (join(from, &name), join(to, &name));
            if is_new && found.file_type.is_file() && !self.places.verbose {
                // Nothing can be in its way.
                let copied = self.copy_file(call, &from, &found, &to, true);
                call.check(&format!("copy '{from}' to"), &to, copied);
            } else {
                self.copy(call, &from, &to);
            }
        }
        if self.preserves("timestamps") {
            call.check("preserve the time of", to, keep_time(call, to, source));
        }
    }

    fn copy_file(
        &self,
        call: &Invocation,
        from: &str,
        source: &Metadata,
        to: &str,
        is_new: bool,
    ) -> io::Result<()> {
        copy_content(call, from, to)?;
        if from.starts_with("/dev/") || to.starts_with("/dev/") {
            return Ok(());
        }
        if self.preserves("timestamps") {
            keep_time(call, to, source)?;
        }
        if self.preserves("mode") {
            return call.chmod(to, source.mode);
        }
        // A new file in the place of one of the user's has that one's mode, and keeps it.
        let is_plain = is_new && [0o644, 0o644 & !umask()].contains(&call.stat(to)?.mode);
        if is_plain { call.chmod(to, source.mode & !umask()) } else { Ok(()) }
    }
}

#[derive(Parser)]
pub struct Mv {
    #[command(flatten)]
    places: Places,
    #[command(flatten)]
    replacing: Replacing,
    #[arg(short, long, overrides_with_all = ["interactive", "no_clobber"])]
    force: bool,
}

impl Command for Mv {
    const NAME: &str = "mv";

    fn run(&self, call: &mut Invocation) {
        for (from, to) in self.places.pairs(call, last_name) {
            let Some(source) = call.check("stat", from, call.lstat(from)) else { continue };
            let there = call.lstat(&to);
            if has_link(call, from, &source) {
                call.refuse(&format!("'{from}' is or holds a link, and no link can be moved"));
            } else if !there.is_ok_and(|there| !self.replacing.allows(call, &source, &to, &there))
                && !clashes(call, from, &source, &to)
                && call.check(&format!("move '{from}' to"), &to, rename(call, from, &to)).is_some()
                && self.places.verbose
            {
                call.say(format!("renamed '{from}' -> '{to}'"));
            }
        }
    }

    fn uses_up_stdin(&self) -> bool {
        self.replacing.interactive
    }
}

fn has_link(call: &Invocation, name: &str, found: &Metadata) -> bool {
    let entries = || call.entries(name).unwrap_or_default();
    let is_in_entry =
        |(entry, found): &(String, Metadata)| has_link(call, &join(name, entry), found);
    found.file_type.is_symlink() || found.file_type.is_dir() && entries().iter().any(is_in_entry)
}

fn rename(call: &Invocation, from: &str, to: &str) -> io::Result<()> {
    if matches!(last_name(from), "." | "..") {
        return Err(ErrorKind::ResourceBusy.into());
    } else if to.ends_with('/') && !call.is_folder(from) {
        return Err(ErrorKind::NotADirectory.into());
    }
    wait(call.context.fs.rename(&call.path(from)?, &call.path(to)?))
}

#[derive(Parser)]
pub struct Install {
    #[command(flatten)]
    places: Places,
    #[arg(short, long)]
    directory: bool,
    #[arg(short = 'D')]
    makes_holders: bool,
    #[arg(short, long, default_value = "755")]
    mode: String,
    #[arg(short, long)]
    preserve_timestamps: bool,
}

impl Command for Install {
    const NAME: &str = "install";

    fn run(&self, call: &mut Invocation) {
        let Places { target_directory, operands, verbose, .. } = &self.places;
        let Some(bits) = mode::changed(&self.mode, 0, self.directory, 0) else {
            return call.fail(format!("invalid mode '{}'", self.mode));
        };
        if *verbose && (self.directory || self.makes_holders) {
            return call.refuse("it takes -v only without -d and -D");
        }
        if self.directory {
            for folder in operands {
                if make_with_holders(call, folder, false) {
                    call.check("change the mode of", folder, call.chmod(folder, bits));
                }
            }
            return;
        }
        let holder = target_directory.as_deref().or_else(|| holders(operands.last()?).next_back());
        if let Some(holder) = holder.filter(|_| self.makes_holders) {
            make_with_holders(call, holder, false);
        }
        for (from, to) in self.places.pairs(call, last_name) {
            let Some(source) = call.check("stat", from, call.stat(from)) else { continue };
            if clashes(call, from, &source, &to) {
                continue;
            }
            let cleared = if call.is_link(&to) { call.remove(&to) } else { Ok(()) };
            let copied = cleared.and_then(|()| copy_content(call, from, &to));
            let mut installed = copied.and_then(|()| call.chmod(&to, bits));
            if self.preserve_timestamps {
                installed = installed.and_then(|()| keep_time(call, &to, &source));
            }
            if call.check(&format!("install '{from}' at"), &to, installed).is_some() && *verbose {
                call.say(format!("'{from}' -> '{to}'"));
            }
        }
    }
}

#[derive(Parser)]
pub struct Ln {
    #[arg(allow_hyphen_values = true)]
    words: Vec<String>,
}

impl Command for Ln {
    const NAME: &str = "ln";

    fn run(&self, call: &mut Invocation) {
        call.refuse("no link can be made. Copy the file instead.");
    }
}
