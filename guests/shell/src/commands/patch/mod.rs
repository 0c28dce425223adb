//! `patch`, for unified diffs. It works on bytes, so it changes nothing that a hunk does not.

mod apply;
mod parse;

use std::io;

use clap::Parser;

use super::invocation::{Command, Invocation, holders, join, last_name};
use super::mkdir::make_with_holders;
use apply::{Editor, context, rejected};
use parse::{FilePatch, Hunk, Kind, Unread, parse};

/// The exit code when some hunk did not apply.
const PARTLY: i32 = 1;

#[derive(Parser)]
pub struct Patch {
    #[arg(short = 'p', long)]
    strip: Option<usize>,
    #[arg(short, long)]
    input: Option<String>,
    #[arg(short, long)]
    output: Option<String>,
    #[arg(short, long)]
    directory: Option<String>,
    #[arg(short = 'R', long)]
    reverse: bool,
    #[arg(short = 'N', long)]
    forward: bool,
    #[arg(short, long)]
    force: bool,
    #[arg(short = 't', long)]
    batch: bool,
    #[arg(short = 'F', long, default_value_t = 2)]
    fuzz: usize,
    #[arg(short = 'l', long)]
    ignore_whitespace: bool,
    #[arg(short, long, alias = "quiet")]
    silent: bool,
    #[arg(short, long)]
    backup: bool,
    #[arg(long)]
    no_backup_if_mismatch: bool,
    #[arg(short, long)]
    reject_file: Option<String>,
    #[arg(short = 'E', long)]
    remove_empty_files: bool,
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    binary: bool,
    #[arg(short, long)]
    unified: bool,
    file: Option<String>,
    patch_file: Option<String>,
}

/// What came of one file's hunks.
#[derive(Default)]
struct Outcome {
    new: Vec<u8>,
    rejects: Vec<u8>,
    failed: usize,
    /// Some hunk was not found exactly where it said.
    is_inexact: bool,
    /// The patch seems to have been applied before, so none of it was.
    is_skipped: bool,
}

impl Command for Patch {
    const NAME: &str = "patch";
    const FAILURE: i32 = 2;

    fn run(&self, call: &mut Invocation) {
        let text = match self.source() {
            Some(name) => call.check("open", name, call.read(&self.place(name))),
            None => Some(call.stdin().to_vec()),
        };
        let Some(text) = text.filter(|text| !text.is_empty()) else { return };
        let patches = match parse(&text, self.binary) {
            Ok(patches) => patches,
            Err(Unread::Unsupported(what)) => return call.refuse(what),
            Err(Unread::Malformed { line }) => {
                return call.fail(format!("**** malformed patch at line {line}"));
            }
        };
        let is_link = |mode: &u32| mode & 0o170000 == 0o120000;
        if patches.is_empty() {
            return call.fail("**** Only garbage was found in the patch input.");
        } else if patches.iter().any(|patch| patch.modes.iter().flatten().any(is_link)) {
            return call.refuse("no link can be made");
        } else if patches.len() > 1
            && self.output.iter().chain(&self.reject_file).any(|it| it != "-")
        {
            return call.refuse("it takes -o FILE or -r FILE only with a patch of one file");
        }
        for mut patch in patches {
            if self.reverse {
                patch.reverse();
            }
            self.patch(call, patch);
        }
    }

    fn uses_up_stdin(&self) -> bool {
        self.source().is_none()
    }
}

impl Patch {
    /// The file that holds the patch, unless that is on stdin.
    fn source(&self) -> Option<&str> {
        self.patch_file.as_deref().or(self.input.as_deref()).filter(|name| *name != "-")
    }

    fn place(&self, name: &str) -> String {
        let folder = self.directory.as_ref().filter(|_| !name.starts_with('/'));
        folder.map_or(name.into(), |folder| join(folder, name))
    }

    fn tell(&self, call: &mut Invocation, line: &str) {
        if !self.silent && self.output.as_deref() != Some("-") {
            call.say(line);
        }
    }

    /// A header's name, less the folders that `-p` takes off. It may not lead out of this folder.
    fn stripped<'a>(&self, name: &'a Option<String>) -> Option<&'a str> {
        let mut name = name.as_deref()?;
        let Some(count) = self.strip else { return Some(last_name(name)) };
        for _ in 0..count {
            name = name.split_once('/')?.1.trim_start_matches('/');
        }
        (!name.starts_with('/') && !name.split('/').any(|step| step == "..")).then_some(name)
    }

    /// The file to read and the file to write.
    fn files<'a>(&'a self, call: &Invocation, patch: &'a FilePatch) -> Option<[&'a str; 2]> {
        if let Some(file) = &self.file {
            return Some([file; 2]);
        }
        let names = patch.names.each_ref().map(|name| self.stripped(name));
        let exists = |name: &&str| call.stat(&self.place(name)).is_ok();
        if patch.is_rename {
            return Some([names[0].filter(exists)?, names[1]?]);
        }
        let shortest = |name: &&str| (name.matches('/').count(), last_name(name).len(), name.len());
        let found = names.into_iter().flatten().filter(exists).min_by_key(shortest);
        Some([found.or(names[1].filter(|_| patch.starts_empty(0)))?; 2])
    }

    fn patch(&self, call: &mut Invocation, mut patch: FilePatch) {
        if patch.lost_carriage_returns {
            self.tell(call, "(Stripping trailing CRs from patch; use --binary to disable.)");
        }
        let count = patch.hunks.len();
        let Some([from, to]) = self.files(call, &patch).map(|names| names.map(String::from)) else {
            call.say("can't find file to patch\nPerhaps you used the wrong -p or --strip option?");
            call.say(format!("Skipping patch.\n{count} out of {} ignored", counted(count, "hunk")));
            call.exit_code = call.exit_code.max(PARTLY);
            return;
        };
        if call.is_link(&self.place(&from)) {
            call.say(format!("File {} is not a regular file -- refusing to patch", quoted(&from)));
            call.exit_code = call.exit_code.max(PARTLY);
            return;
        }
        let old = match call.read(&self.place(&from)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => match call.check("open", &from, read) {
                Some(old) => Some(old),
                None => return,
            },
        };
        if let Some((action, state)) = contradiction(&patch, old.as_deref()) {
            let when = if self.reverse { ", when reversed," } else { "" };
            let file = quoted(&from);
            let doubt =
                format!("The next patch{when} would {action} the file {file},\nwhich {state}!");
            if !self.goes_on(call, &doubt, &mut patch) {
                call.say(format!("{count} out of {} ignored", counted(count, "hunk")));
                call.exit_code = call.exit_code.max(PARTLY);
                return;
            }
        } else if old.is_none() && !patch.starts_empty(0) {
            return call.fail(format!("**** Can't find file {}", quoted(&from)));
        }
        let old = old.unwrap_or_default();
        let target = self.output.clone().unwrap_or(to.clone());
        let origin = match &self.output {
            Some(_) => format!(" (read from {})", quoted(&from)),
            None if from != to => format!(" (renamed from {})", quoted(&from)),
            None => String::new(),
        };
        let verb = if self.dry_run { "checking" } else { "patching" };
        self.tell(call, &format!("{verb} file {}{origin}", quoted(&target)));
        let outcome = self.edit(call, &mut patch, &old);
        if outcome.failed > 0 {
            self.reject(call, &patch, &target, &outcome);
        }
        if !self.dry_run && !outcome.is_skipped {
            let saved = self.save(call, &patch, [&from, &target], &old, &outcome);
            call.check("write", &target, saved);
        }
    }

    fn edit(&self, call: &mut Invocation, patch: &mut FilePatch, old: &[u8]) -> Outcome {
        let mut editor = Editor::new(old, self.ignore_whitespace);
        let mut outcome = Outcome::default();
        if self.seems_applied(&editor, patch) {
            let doubt = "Reversed (or previously applied) patch detected!";
            (outcome.is_skipped, outcome.is_inexact) = (!self.goes_on(call, doubt, patch), true);
        }
        for (number, hunk) in (1..).zip(&patch.hunks) {
            let line = |at: usize, editor: &Editor| at.saturating_add_signed(editor.growth) + 1;
            let found = self.fuzzes(hunk).find_map(|fuzz| Some((editor.locate(hunk, fuzz)?, fuzz)));
            let Some((at, fuzz)) = found.filter(|_| !outcome.is_skipped) else {
                if !outcome.is_skipped {
                    let line = line(hunk.starts[0], &editor);
                    self.tell(
                        call,
                        &format!("Hunk #{number} FAILED at {line}{}.", hint(hunk, old)),
                    );
                }
                outcome.rejects.extend(rejected(hunk, editor.growth));
                (outcome.failed, outcome.is_inexact) = (outcome.failed + 1, true);
                continue;
            };
            let mut report = format!("Hunk #{number} succeeded at {}", line(at, &editor));
            editor.apply(hunk, at);
            if fuzz > 0 {
                report += &format!(" with fuzz {fuzz}");
            }
            if editor.offset != 0 {
                report += &format!(" (offset {})", counted(editor.offset, "line"));
            }
            if fuzz > 0 || editor.offset != 0 {
                self.tell(call, &(report + "."));
                outcome.is_inexact = true;
            }
        }
        Outcome { new: editor.finish(), ..outcome }
    }

    fn fuzzes(&self, hunk: &Hunk) -> std::ops::RangeInclusive<usize> {
        let [before, after] = context(hunk);
        0..=self.fuzz.min(before.max(after))
    }

    /// Whether the first hunk fits better the other way round.
    fn seems_applied(&self, editor: &Editor, patch: &FilePatch) -> bool {
        let Some(hunk) = patch.hunks.first().filter(|_| !self.force) else { return false };
        let mut reversed = hunk.clone();
        reversed.reverse();
        let least_fuzz = |hunk| self.fuzzes(hunk).find(|fuzz| editor.locate(hunk, *fuzz).is_some());
        least_fuzz(&reversed).is_some_and(|fuzz| least_fuzz(hunk).is_none_or(|own| fuzz < own))
    }

    /// Does what the options say about a patch that seems to be the wrong way round. Nobody can be asked.
    fn goes_on(&self, call: &mut Invocation, doubt: &str, patch: &mut FilePatch) -> bool {
        let (answer, goes_on) = if self.forward {
            ("Skipping patch.", false)
        } else if self.force {
            ("Applying it anyway.", true)
        } else if self.batch {
            patch.reverse();
            ("Assuming -R.", true)
        } else {
            call.say(format!("{doubt}  Assume -R? [n] \nApply anyway? [n] "));
            self.tell(call, "Skipping patch.");
            return false;
        };
        call.say(format!("{doubt}  {answer}"));
        goes_on
    }

    fn reject(&self, call: &mut Invocation, patch: &FilePatch, target: &str, outcome: &Outcome) {
        let what = if outcome.is_skipped { "ignored" } else { "FAILED" };
        let mut report =
            format!("{} out of {} {what}", outcome.failed, counted(patch.hunks.len(), "hunk"));
        let file = self.reject_file.clone().unwrap_or(format!("{target}.rej"));
        if !self.dry_run && file != "-" {
            report += &format!(" -- saving rejects to file {}", quoted(&file));
            let [old, new] =
                patch.names.each_ref().map(|it| self.stripped(it).unwrap_or("/dev/null"));
            let text = [format!("--- {old}\n+++ {new}\n").as_bytes(), &outcome.rejects].concat();
            call.check("write", &file, call.write(&self.place(&file), &text));
        }
        call.say(report);
        call.exit_code = call.exit_code.max(PARTLY);
    }

    fn save(
        &self,
        call: &mut Invocation,
        patch: &FilePatch,
        [from, to]: [&str; 2],
        old: &[u8],
        outcome: &Outcome,
    ) -> io::Result<()> {
        if to == "-" {
            call.out.extend(&outcome.new);
            return Ok(());
        }
        let (source, target) = (self.place(from), self.place(to));
        let old_mode = call.stat(&source).map(|found| found.mode).ok();
        let is_in_place = self.output.is_none();
        if is_in_place && (self.backup || outcome.is_inexact && !self.no_backup_if_mismatch) {
            let backup = format!("{source}.orig");
            call.write(&backup, old)?;
            old_mode.into_iter().try_for_each(|mode| call.chmod(&backup, mode))?;
        }
        let deletes = patch.names[1].is_none() && patch.names[0].is_some();
        if is_in_place && outcome.new.is_empty() && (deletes || self.remove_empty_files) {
            return self.remove(call, from);
        } else if deletes && is_in_place {
            call.say(format!("Not deleting file {} as content differs from patch", quoted(to)));
            call.exit_code = call.exit_code.max(PARTLY);
        }
        if let Some(holder) = holders(&target).next_back() {
            make_with_holders(call, holder, false);
        }
        call.write(&target, &outcome.new)?;
        if is_in_place {
            // GNU patch puts a new file in the old one's place.
            call.touch_holder(&target)?;
        }
        let mode = old_mode.unwrap_or(0o644);
        match patch.modes[1] {
            Some(gits) if gits & 0o100 != 0 => call.chmod(&target, mode | (mode & 0o444) >> 2)?,
            Some(_) => call.chmod(&target, mode & !0o111)?,
            None if is_in_place && from != to => call.chmod(&target, mode)?,
            None => {}
        }
        if is_in_place && from != to { self.remove(call, from) } else { Ok(()) }
    }

    /// Removes a file, and the folders that this leaves empty.
    fn remove(&self, call: &Invocation, name: &str) -> io::Result<()> {
        call.remove(&self.place(name))?;
        let holders = holders(name).rev().map(|holder| self.place(holder));
        let mut folders = holders.take_while(|it| last_name(it) != "." && !call.is_link(it));
        folders.all(|folder| call.remove(&folder).is_ok());
        Ok(())
    }
}

/// What the patch would do to a file, and the state of that file, if the two cannot go together.
fn contradiction(patch: &FilePatch, old: Option<&[u8]>) -> Option<(&'static str, &'static str)> {
    let empties = patch.starts_empty(1) && !patch.starts_empty(0);
    match old {
        None if empties => Some(("delete", "does not exist")),
        Some([]) if empties => Some(("empty out", "is already empty")),
        Some([_, ..]) if patch.names[0].is_none() && patch.names[1].is_some() => {
            Some(("create", "already exists"))
        }
        _ => None,
    }
}

/// Says so if a hunk that failed has other line ends than its file.
fn hint(hunk: &Hunk, file: &[u8]) -> &'static str {
    let line = file.split_inclusive(|byte| *byte == b'\n').nth(hunk.starts[0]);
    match (hunk.without(Kind::Added).first(), line) {
        (Some(own), Some(line)) if own.ends_with(b"\r\n") != line.ends_with(b"\r\n") => {
            " (different line endings)"
        }
        _ => "",
    }
}

fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

fn quoted(name: &str) -> String {
    let is_special = |c: char| c.is_whitespace() || "!\"$&()*;<=>?[\\^`|".contains(c);
    if name.contains(is_special) { format!("'{name}'") } else { name.into() }
}
