//! `diff`. bashkit's has few options, and calls files equal that differ in line ends or in bytes
//! that are not UTF-8.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::SystemTime;

use bashkit::{Builtin, BuiltinContext, ExecResult, async_trait};
use chrono::{DateTime, Utc};
use clap::Parser;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices, group_diff_ops};

use super::stat::FULL_TIME;
use crate::fault;

pub struct Diff;

#[derive(Parser)]
#[command(name = "diff", no_binary_name = true, args_override_self = true)]
struct Options {
    old: String,
    new: String,
    #[arg(short)]
    u: bool,
    #[arg(short = 'U')]
    lines: Option<usize>,
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "3")]
    unified: Option<usize>,
    #[arg(short = 'L', long)]
    label: Vec<String>,
    #[arg(short = 'q', long)]
    brief: bool,
    #[arg(short = 's', long)]
    report_identical_files: bool,
    #[arg(short, long)]
    recursive: bool,
    #[arg(short = 'N', long)]
    new_file: bool,
    #[arg(short = 'a', long)]
    text: bool,
    #[arg(short, long)]
    ignore_case: bool,
    #[arg(short = 'w', long)]
    ignore_all_space: bool,
    #[arg(short = 'b', long)]
    ignore_space_change: bool,
    #[arg(short = 'Z', long)]
    ignore_trailing_space: bool,
    #[arg(short = 'B', long)]
    ignore_blank_lines: bool,
    #[arg(long)]
    strip_trailing_cr: bool,
}

#[async_trait]
impl Builtin for Diff {
    async fn execute(&self, context: BuiltinContext<'_>) -> bashkit::Result<ExecResult> {
        let options = Options::try_parse_from(context.args)
            .unwrap_or_else(|error| fault::unsupported("diff", &error.to_string()));
        let mut run = Run { options: &options, context: &context, out: Vec::new(), differ: false };
        let outcome = run.operands().await;
        let exit_code = if outcome.is_err() { 2 } else { run.differ.into() };
        let (stdout, stderr) = (run.out.into(), outcome.err().unwrap_or_default().into());
        Ok(ExecResult { stdout, stderr, exit_code, ..ExecResult::default() })
    }

    fn uses_up_stdin(&self, arguments: &[String]) -> bool {
        arguments.iter().any(|word| word == "-")
    }
}

struct Run<'a> {
    options: &'a Options,
    context: &'a BuiltinContext<'a>,
    out: Vec<u8>,
    differ: bool,
}

impl Run<'_> {
    async fn operands(&mut self) -> Result<(), String> {
        let Options { old, new, .. } = self.options;
        let inside = |folder, file: &str| join(folder, file.rsplit('/').next().unwrap_or(file));
        match (self.names_in(old).await.is_some(), self.names_in(new).await.is_some()) {
            (true, true) => self.folders(old, new).await,
            (true, false) => self.files(&inside(old, new), new, "").await,
            (false, true) => self.files(old, &inside(new, old), "").await,
            (false, false) => self.files(old, new, "").await,
        }
    }

    async fn names_in(&self, folder: &str) -> Option<BTreeSet<String>> {
        let folder = Some(folder).filter(|folder| !folder.is_empty())?;
        let entries = self.context.fs.read_dir(&self.context.cwd.join(folder)).await.ok()?;
        Some(entries.into_iter().map(|entry| entry.name).collect())
    }

    async fn folders(&mut self, old: &str, new: &str) -> Result<(), String> {
        let in_old = self.names_in(old).await.unwrap_or_default();
        let in_new = self.names_in(new).await.unwrap_or_default();
        for name in in_old.union(&in_new) {
            let (a, b) = (join(old, name), join(new, name));
            let is_in_both = in_old.contains(name) && in_new.contains(name);
            let folders = [self.names_in(&a).await, self.names_in(&b).await];
            let folders = folders.iter().flatten().count();
            if !is_in_both && !self.options.new_file {
                self.differ = true;
                self.say(format!(
                    "Only in {}: {name}",
                    if in_old.contains(name) { old } else { new }
                ));
            } else if folders == 0 {
                let flags = self.context.args.iter().filter(|word| word.starts_with('-'));
                let flags: String = flags.map(|flag| format!("{flag} ")).collect();
                self.files(&a, &b, &format!("diff {flags}{a} {b}\n")).await?;
            } else if folders == 1 && is_in_both {
                self.differ = true;
                self.say(format!("Only one of {a} and {b} is a directory"));
            } else if self.options.recursive {
                Box::pin(self.folders(&a, &b)).await?;
            } else {
                self.say(format!("Common subdirectories: {a} and {b}"));
            }
        }
        Ok(())
    }

    async fn read(&self, name: &str) -> Result<Vec<u8>, String> {
        let BuiltinContext { fs, cwd, stdin, .. } = self.context;
        if name == "-" {
            return Ok(stdin.map(|stdin| stdin.as_bytes().to_vec()).unwrap_or_default());
        }
        let path = if name.is_empty() { name.into() } else { cwd.join(name) };
        if self.options.new_file && fs.exists(&path).await.is_ok_and(|exists| !exists) {
            return Ok(Vec::new());
        }
        fs.read_file(&path).await.map_err(|error| format!("diff: {name}: {error}\n"))
    }

    async fn files(&mut self, old: &str, new: &str, heading: &str) -> Result<(), String> {
        let options = self.options;
        let (a, b) = (self.read(old).await?, self.read(new).await?);
        let is_binary = !options.text && (a.contains(&0) || b.contains(&0));
        let context = options.lines.or(options.unified).or(options.u.then_some(3));
        let (a_lines, b_lines) = (lines(&a), lines(&b));
        let keys = |lines: &[&[u8]]| lines.iter().map(|line| key(options, line)).collect();
        let (a_keys, b_keys): (Vec<_>, Vec<_>) = (keys(&a_lines), keys(&b_lines));
        // Lining up two large files is slow, so it waits until it is needed.
        let hunks = || hunks(options, &a_keys, &b_keys, context.unwrap_or(0));
        let is_same = match is_binary {
            true => a == b,
            false => a_keys == b_keys || options.ignore_blank_lines && hunks().is_empty(),
        };
        let headings = [self.heading(0, old).await, self.heading(1, new).await];
        let label = |index, name| options.label.get(index).map_or(name, String::as_str);
        let (old, new) = (label(0, old), label(1, new));
        if is_same {
            if options.report_identical_files {
                self.say(format!("Files {old} and {new} are identical"));
            }
            return Ok(());
        }
        self.differ = true;
        if options.brief {
            self.say(format!("Files {old} and {new} differ"));
        } else if is_binary {
            self.say(format!("Binary files {old} and {new} differ"));
        } else if context.is_some() {
            self.say(format!("{heading}--- {}\n+++ {}", headings[0], headings[1]));
            hunks().iter().for_each(|hunk| self.unified(hunk, &a_lines, &b_lines));
        } else {
            self.out.extend(heading.as_bytes());
            hunks().iter().for_each(|hunk| self.normal(hunk, &a_lines, &b_lines));
        }
        Ok(())
    }

    /// What stands for a file above a unified diff. `patch` takes 1970 to mean that it is missing.
    async fn heading(&self, side: usize, name: &str) -> String {
        if let Some(label) = self.options.label.get(side) {
            return label.clone();
        }
        let time = match self.context.fs.stat(&self.context.cwd.join(name)).await {
            Ok(found) if found.modified > SystemTime::UNIX_EPOCH => found.modified,
            Err(_) if name != "-" => SystemTime::UNIX_EPOCH,
            _ => SystemTime::now(),
        };
        let time = DateTime::<Utc>::from(time).format(FULL_TIME);
        if name.contains([' ', '\t', '\n', '"', '\\']) {
            return format!("{name:?}\t{time}");
        }
        format!("{name}\t{time}")
    }

    fn normal(&mut self, hunk: &[DiffOp], a: &[&[u8]], b: &[&[u8]]) {
        let (old, new) = extent(hunk);
        let shown = |range: &Range<usize>| match range.len() {
            0 | 1 => range.end.to_string(),
            _ => format!("{},{}", range.start + 1, range.end),
        };
        let letter = match (old.len(), new.len()) {
            (0, _) => 'a',
            (_, 0) => 'd',
            _ => 'c',
        };
        self.say(format!("{}{letter}{}", shown(&old), shown(&new)));
        self.quote("< ", &a[old]);
        if letter == 'c' {
            self.say("---".into());
        }
        self.quote("> ", &b[new]);
    }

    fn unified(&mut self, hunk: &[DiffOp], a: &[&[u8]], b: &[&[u8]]) {
        let (old, new) = extent(hunk);
        let shown = |range: Range<usize>| match range.len() {
            0 => format!("{},0", range.end),
            1 => range.end.to_string(),
            length => format!("{},{length}", range.start + 1),
        };
        self.say(format!("@@ -{} +{} @@", shown(old), shown(new)));
        for op in hunk {
            if op.tag() == DiffTag::Equal {
                self.quote(" ", &a[op.old_range()]);
            } else {
                self.quote("-", &a[op.old_range()]);
                self.quote("+", &b[op.new_range()]);
            }
        }
    }

    fn quote(&mut self, mark: &str, lines: &[&[u8]]) {
        for line in lines {
            self.out.extend([mark.as_bytes(), line].concat());
            if !line.ends_with(b"\n") {
                self.say("\n\\ No newline at end of file".into());
            }
        }
    }

    fn say(&mut self, line: String) {
        self.out.extend((line + "\n").as_bytes());
    }
}

fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}

/// The changes, each with `context` lines around it.
fn hunks(options: &Options, a: &[Vec<u8>], b: &[Vec<u8>], context: usize) -> Vec<Vec<DiffOp>> {
    let mut ops = capture_diff_slices(Algorithm::Myers, a, b);
    // `similar` can misplace the empty side of an insertion or a deletion.
    let (mut old_at, mut new_at) = (0, 0);
    for op in &mut ops {
        match op {
            DiffOp::Insert { old_index, .. } => *old_index = old_at,
            DiffOp::Delete { new_index, .. } => *new_index = new_at,
            _ => {}
        }
        (old_at, new_at) = (op.old_range().end, op.new_range().end);
    }
    let is_blank = |op: &DiffOp| {
        let mut lines = a[op.old_range()].iter().chain(&b[op.new_range()]);
        op.tag() == DiffTag::Equal || lines.all(|line| matches!(line[..], [] | [b'\n']))
    };
    let mut hunks = group_diff_ops(ops, context);
    hunks.retain(|hunk| !(options.ignore_blank_lines && hunk.iter().all(is_blank)));
    hunks
}

/// What counts of a line.
fn key(options: &Options, line: &[u8]) -> Vec<u8> {
    let mut key = line.to_vec();
    if options.strip_trailing_cr && key.ends_with(b"\r\n") {
        key.remove(key.len() - 2);
    }
    if options.ignore_case {
        key.make_ascii_lowercase();
    }
    if options.ignore_all_space {
        key.retain(|byte| !byte.is_ascii_whitespace());
    }
    if options.ignore_space_change {
        key.iter_mut().filter(|byte| byte.is_ascii_whitespace()).for_each(|byte| *byte = b' ');
        key.dedup_by(|a, b| *a == b' ' && *b == b' ');
    }
    if options.ignore_space_change || options.ignore_trailing_space {
        key.truncate(key.trim_ascii_end().len());
    }
    key
}

fn extent(hunk: &[DiffOp]) -> (Range<usize>, Range<usize>) {
    let (first, last) = (hunk[0], hunk[hunk.len() - 1]);
    (first.old_range().start..last.old_range().end, first.new_range().start..last.new_range().end)
}
