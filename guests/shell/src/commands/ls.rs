//! `ls`, as GNU's writes to a pipe.

use std::cmp::Reverse;
use std::time::{Duration, SystemTime};

use bashkit::{FileType, Metadata};
use clap::Parser;

use super::invocation::{Command, Invocation, join};
use super::mode;
use super::stat::{self, FULL_TIME, OWNER, OWNER_ID};

/// An older file is shown with its year in place of its time.
const RECENT: Duration = Duration::from_secs(365 * 24 * 3600 / 2);
const GAP: usize = 2;
const TAB: usize = 8;

#[derive(Parser)]
pub struct Ls {
    #[arg(short, long, overrides_with = "almost_all")]
    all: bool,
    #[arg(short = 'A', long)]
    almost_all: bool,
    #[arg(short, long)]
    directory: bool,
    #[arg(short = 'R', long)]
    recursive: bool,
    #[arg(short = 'L', long)]
    dereference: bool,
    #[arg(short, long)]
    reverse: bool,
    #[arg(short = 't', overrides_with_all = ["by_size", "by_extension"])]
    by_time: bool,
    #[arg(short = 'S', overrides_with = "by_extension")]
    by_size: bool,
    #[arg(short = 'X')]
    by_extension: bool,
    #[arg(long)]
    group_directories_first: bool,
    #[arg(short, overrides_with_all = ["down", "across", "commas"])]
    long: bool,
    #[arg(short = '1', overrides_with_all = ["down", "across", "commas"])]
    one_a_line: bool,
    #[arg(short = 'C', overrides_with_all = ["across", "commas"])]
    down: bool,
    #[arg(short = 'x', overrides_with = "commas")]
    across: bool,
    #[arg(short = 'm')]
    commas: bool,
    #[arg(short, long, default_value_t = 80)]
    width: usize,
    #[arg(short = 'F', long, overrides_with = "slash")]
    classify: bool,
    #[arg(short = 'p')]
    slash: bool,
    #[arg(short = 'q', long)]
    hide_control_chars: bool,
    #[arg(short, long)]
    human_readable: bool,
    #[arg(short, long)]
    numeric_uid_gid: bool,
    #[arg(long)]
    full_time: bool,
    #[arg(long, value_parser = ["long-iso", "full-iso"])]
    time_style: Option<String>,
    // These three ask for what a pipe gets anyway.
    #[arg(short, long)]
    kibibytes: bool,
    #[arg(short = 'N', long)]
    literal: bool,
    #[arg(long, require_equals = true, value_parser = ["never", "auto"])]
    color: Option<String>,
    #[arg(default_value = ".")]
    names: Vec<String>,
}

struct Entry {
    shown: String,
    path: String,
    found: Metadata,
}

impl Command for Ls {
    const NAME: &str = "ls";
    const FAILURE: i32 = 2;

    fn run(&self, call: &mut Invocation) {
        let mut operands = Vec::new();
        for name in &self.names {
            let shows_links = self.directory || self.classify || self.is_long();
            let follows = self.dereference || !shows_links && call.is_folder(name);
            let found = if follows { call.stat(name) } else { call.lstat(name) };
            let entry = |found| Entry { shown: name.clone(), path: name.clone(), found };
            operands.extend(call.check("access", name, found).map(entry));
        }
        self.sort(call, &mut operands);
        let (folders, files): (Vec<_>, Vec<_>) =
            operands.into_iter().partition(|it| it.found.file_type.is_dir() && !self.directory);
        self.write(call, &files, &folders);
        folders.iter().for_each(|folder| self.list(call, &folder.path));
    }
}

impl Ls {
    fn is_long(&self) -> bool {
        self.long || self.numeric_uid_gid || self.full_time
    }

    fn list(&self, call: &mut Invocation, folder: &str) {
        if !call.out.is_empty() {
            call.say("");
        }
        if self.recursive || self.names.len() > 1 {
            call.say(format!("{folder}:"));
        }
        let mut names =
            call.check("open directory", folder, call.entries(folder)).unwrap_or_default();
        names.retain(|(name, _)| self.all || self.almost_all || !name.starts_with('.'));
        for dots in [".", ".."].into_iter().filter(|_| self.all) {
            names.extend(call.stat(folder).map(|found| (dots.into(), found)));
        }
        let entry = |(shown, found): (String, Metadata)| {
            let path = join(folder, &shown);
            let found = if self.dereference { call.stat(&path).unwrap_or(found) } else { found };
            Entry { shown, path, found }
        };
        let mut entries: Vec<Entry> = names.into_iter().map(entry).collect();
        self.sort(call, &mut entries);
        if self.is_long() {
            let total = entries.iter().map(|entry| stat::bytes_on_disk(&entry.found)).sum();
            let total = if self.human_readable { human(total) } else { (total / 1024).to_string() };
            call.say(format!("total {total}"));
        }
        self.write(call, &entries, &[]);
        for Entry { shown, path, found } in entries.iter().filter(|_| self.recursive) {
            if found.file_type.is_dir() && shown != "." && shown != ".." {
                self.list(call, path);
            }
        }
    }

    fn sort(&self, call: &Invocation, entries: &mut [Entry]) {
        entries.sort_by_cached_key(|Entry { shown, path, found }| {
            let time = self.by_time.then_some(Reverse(found.modified));
            let size = self.by_size.then(|| Reverse(stat::size(call, path, found)));
            let dot = shown.rfind('.').filter(|_| self.by_extension);
            (time, size, dot.map(|at| shown[at..].to_owned()), shown.clone())
        });
        if self.reverse {
            entries.reverse();
        }
        if self.group_directories_first {
            entries.sort_by_key(|entry| !entry.found.file_type.is_dir());
        }
    }

    /// In the long form, the columns are wide enough for the `others` too.
    fn write(&self, call: &mut Invocation, entries: &[Entry], others: &[Entry]) {
        let names: Vec<String> = entries.iter().map(|entry| self.name(call, entry)).collect();
        if names.is_empty() {
        } else if self.is_long() {
            self.write_long(call, entries, others, &names);
        } else if self.commas {
            call.say(with_commas(&names, self.width));
        } else if self.down || self.across {
            in_columns(&names, self.width, self.down).iter().for_each(|line| call.say(line));
        } else {
            names.iter().for_each(|name| call.say(name));
        }
    }

    fn name(&self, call: &Invocation, Entry { shown, path, found }: &Entry) -> String {
        let shown = shown.replace(|c: char| self.hide_control_chars && c.is_control(), "?");
        match found.file_type {
            FileType::Symlink if self.is_long() => {
                format!("{shown} -> {}", call.link_target(path).unwrap_or_default())
            }
            FileType::Directory if self.classify || self.slash => shown + "/",
            FileType::Symlink if self.classify => shown + "@",
            FileType::File if self.classify && found.mode & 0o111 != 0 => shown + "*",
            _ => shown,
        }
    }

    fn write_long(
        &self,
        call: &mut Invocation,
        entries: &[Entry],
        others: &[Entry],
        names: &[String],
    ) {
        let numbers = |Entry { path, found, .. }: &Entry| {
            let size = stat::size(call, path, found);
            let size = if self.human_readable { human(size) } else { size.to_string() };
            [stat::link_count(call, path, found).to_string(), size]
        };
        let numbers: Vec<_> = entries.iter().chain(others).map(numbers).collect();
        let [links_width, size_width] =
            [0, 1].map(|column| numbers.iter().map(|row| row[column].len()).max().unwrap_or(0));
        let owner = if self.numeric_uid_gid { OWNER_ID } else { OWNER };
        for ((Entry { found, .. }, [links, size]), name) in entries.iter().zip(numbers).zip(names) {
            let Some(time) = stat::local_time(call, found.modified, self.time_format(found)) else {
                return call.refuse("it knows no time zone but UTC");
            };
            let mode = mode::with_type(found);
            call.say(format!(
                "{mode} {links:>links_width$} {owner} {owner} {size:>size_width$} {time} {name}"
            ));
        }
    }

    fn time_format(&self, found: &Metadata) -> &'static str {
        let age = SystemTime::now().duration_since(found.modified);
        match self.time_style.as_deref() {
            Some("long-iso") => "%Y-%m-%d %H:%M",
            Some(_) => FULL_TIME,
            None if self.full_time => FULL_TIME,
            None if age.is_ok_and(|age| age < RECENT) => "%b %e %H:%M",
            None => "%b %e  %Y",
        }
    }
}

/// Rounded up, as in `4.0K` or `12M`.
fn human(bytes: u64) -> String {
    let (mut unit, mut letters) = (1u128, "KMGTPE".chars());
    let (bytes, mut letter) = (u128::from(bytes), None);
    while bytes.div_ceil(unit) >= 1024 {
        (unit, letter) = (unit * 1024, letters.next());
    }
    match (letter, (bytes * 10).div_ceil(unit)) {
        (None, _) => bytes.to_string(),
        (Some(letter), tenths @ ..100) => format!("{}.{}{letter}", tenths / 10, tenths % 10),
        (Some(letter), _) => format!("{}{letter}", bytes.div_ceil(unit)),
    }
}

fn with_commas(names: &[String], width: usize) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for (at, name) in names.iter().enumerate() {
        let length = name.chars().count();
        if at > 0 && (width == 0 || column + length + GAP < width) {
            text += ", ";
            column += GAP;
        } else if at > 0 {
            text += ",\n";
            column = 0;
        }
        text += name;
        column += length;
    }
    text
}

/// The names in as many columns as fit in `width`.
fn in_columns(names: &[String], width: usize, is_down: bool) -> Vec<String> {
    if width == 0 {
        return vec![names.join("  ")];
    }
    let place = |at: usize, count: usize| {
        let rows = names.len().div_ceil(count);
        if is_down { (at % rows, at / rows) } else { (at / count, at % count) }
    };
    let widths_for = |count: usize| {
        let mut widths = vec![1 + GAP; count];
        for (at, name) in names.iter().enumerate() {
            let (_, column) = place(at, count);
            let gap = if column + 1 == count { 0 } else { GAP };
            widths[column] = widths[column].max(name.chars().count() + gap);
        }
        widths
    };
    let has_grown = |widths: &[usize]| widths.iter().any(|width| *width > 1 + GAP);
    let fits = |widths: &Vec<usize>| !has_grown(widths) || widths.iter().sum::<usize>() < width;
    let most = names.len().min(width.div_ceil(1 + GAP));
    let widths = (2..=most).rev().map(widths_for).find(fits).unwrap_or(vec![0]);
    let mut lines = vec![(String::new(), 0); names.len().div_ceil(widths.len())];
    for (at, name) in names.iter().enumerate() {
        let (row, column) = place(at, widths.len());
        let ((line, end), start) = (&mut lines[row], widths[..column].iter().sum::<usize>());
        while *end < start {
            let is_tab = start / TAB > (*end + 1) / TAB;
            line.push(if is_tab { '\t' } else { ' ' });
            *end += if is_tab { TAB - *end % TAB } else { 1 };
        }
        *line += name;
        *end += name.chars().count();
    }
    lines.into_iter().map(|(line, _)| line).collect()
}
