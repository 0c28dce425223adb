//! Reading runs back.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cap_std::fs::Dir;
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::lock::Lock;
use crate::{Attempt, Entry, Kept, RECORD_FILE, RECORD_VERSION, Summary};

/// The longest chain of subflow calls.
const MAX_GENERATIONS: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    Ended,
    Running,
    /// It started, never ended, and no process holds it.
    Crashed,
    /// Its record has no whole line.
    Incomplete,
    NoRecord,
    BadRecord,
    BadVersion,
    Unreadable,
}

impl std::fmt::Display for RunState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// A run as it was when it was read.
pub struct Run {
    pub id: String,
    pub folder: PathBuf,
    pub state: RunState,
    /// Why the record cannot be read. There are no lines then: part of one would look like a run
    /// that stopped early.
    pub problem: Option<String>,
    /// Each line as it was written.
    pub lines: Vec<Value>,
    pub summary: Summary,
}

impl Run {
    /// Reads a run. Its summary counts its children in.
    pub fn read(folder: &Path) -> Self {
        Self::read_family(folder, MAX_GENERATIONS)
    }

    /// The child at `path`, if this run's record names one there or in a child of its own.
    pub fn child(&self, path: &str) -> Option<Self> {
        self.child_paths().find_map(|(_, own)| match path.strip_prefix(own)? {
            "" => Some(Self::read(&self.folder.join(own))),
            rest => Self::read(&self.folder.join(own)).child(rest.strip_prefix('/')?),
        })
    }

    /// Each child once, with its caller. A path that is not where such a child belongs is no child.
    fn child_paths(&self) -> impl Iterator<Item = (&Attempt, &str)> {
        let mut seen = HashSet::new();
        self.summary.calls.iter().filter_map(move |(at, call)| {
            let path = call.child.as_deref().filter(|path| *path == at.child_folder(call.call))?;
            let real = self.folder.join(path).canonicalize().ok()?;
            let is_inside = real == self.folder.canonicalize().ok()?.join(path);
            (is_inside && seen.insert(real)).then_some((at, path))
        })
    }

    fn read_family(folder: &Path, generations: u32) -> Self {
        let mut run = Self::read_alone(folder);
        let children = run.child_paths().filter(|_| generations > 0);
        let children: Vec<_> = children
            .map(|(at, path)| {
                (at.clone(), Self::read_family(&folder.join(path), generations - 1).summary)
            })
            .collect();
        run.summary.tokens.partial |=
            children.len() < run.summary.calls.iter().filter(|(_, call)| call.started).count();
        children.iter().for_each(|(at, child)| run.summary.add_child(at, child));
        run
    }

    fn read_alone(folder: &Path) -> Self {
        // Asked first, because a run ends its record before it lets go of the lock.
        let is_live = Lock::is_held(folder);
        let mut summary = Summary::default();
        let (state, problem, lines) = match read_lines(folder, &mut summary) {
            Ok(lines) if summary.ending.is_some() => (RunState::Ended, None, lines),
            Ok(lines) if is_live => (RunState::Running, None, lines),
            Ok(lines) if lines.is_empty() => (RunState::Incomplete, None, lines),
            Ok(lines) => (RunState::Crashed, None, lines),
            Err((state, problem)) => {
                summary = Summary::default();
                (state, Some(problem), Vec::new())
            }
        };
        let id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { id, folder: folder.into(), state, problem, lines, summary }
    }
}

/// Opens a file that the record names, once its bytes are seen to be the recorded ones.
pub fn open_kept(run: &Path, kept: &Kept) -> anyhow::Result<fs::File> {
    // A run can come from anywhere, so its paths and links are held inside it.
    let folder = Dir::open_ambient_dir(run, cap_std::ambient_authority())?;
    let missing = || format!("{} cannot be read", kept.path);
    ensure!(folder.metadata(&kept.path).with_context(missing)?.is_file(), missing());
    let mut file = folder.open(&kept.path).with_context(missing)?.into_std();
    let mut hasher = Sha256::new();
    io::copy(&mut file, &mut hasher).with_context(missing)?;
    let is_same = hex::encode(hasher.finalize()) == kept.sha256;
    ensure!(is_same, "{} has changed since it was recorded", kept.path);
    file.rewind()?;
    Ok(file)
}

fn read_lines(folder: &Path, summary: &mut Summary) -> Result<Vec<Value>, (RunState, String)> {
    let bytes = fs::read(folder.join(RECORD_FILE)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => (RunState::NoRecord, format!("it has no {RECORD_FILE}")),
        _ => (RunState::Unreadable, format!("{RECORD_FILE} cannot be read: {error}")),
    })?;
    // A last line with no newline was cut off as it was written.
    let whole = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    let mut lines = Vec::new();
    for (number, text) in (1..).zip(whole) {
        let bad = |error| (RunState::BadRecord, format!("line {number} of {RECORD_FILE}: {error}"));
        let line: Value = serde_json::from_slice(text).map_err(bad)?;
        if number == 1 && line["record"] != RECORD_VERSION {
            let problem =
                format!("its record has version {}, not {RECORD_VERSION}", line["record"]);
            return Err((RunState::BadVersion, problem));
        }
        summary.add(&<Entry as serde::Deserialize>::deserialize(&line).map_err(bad)?);
        lines.push(line);
    }
    Ok(lines)
}

/// The ids of the runs under `runs`, newest first. No record is read.
pub fn run_ids(runs: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(runs) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut ids = Vec::new();
    for entry in entries {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            ids.extend(entry.file_name().into_string());
        }
    }
    ids.sort_unstable_by(|a, b| b.cmp(a));
    Ok(ids)
}

/// The runs under `runs` that a process is still writing.
pub fn live_runs(runs: &Path) -> io::Result<Vec<Run>> {
    let folders = run_ids(runs)?.into_iter().map(|id| runs.join(id));
    Ok(folders
        .filter(|folder| Lock::is_held(folder))
        .map(|folder| Run::read_alone(&folder))
        .collect())
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("No run's id starts with {0}.")]
    Missing(String),
    #[error("{1} runs start with {0}. Give more of the id.")]
    Ambiguous(String, usize),
    #[error("The runs cannot be listed: {0}.")]
    Io(#[from] io::Error),
}

/// The one run whose id starts with `prefix`. `last` is the newest.
pub fn find_run(runs: &Path, prefix: &str) -> Result<Run, FindError> {
    let mut ids = run_ids(runs)?;
    match prefix {
        "last" => ids.truncate(1),
        _ => ids.retain(|id| id.starts_with(prefix)),
    }
    match ids.as_slice() {
        [] => Err(FindError::Missing(prefix.into())),
        [id] => Ok(Run::read(&runs.join(id))),
        _ => Err(FindError::Ambiguous(prefix.into(), ids.len())),
    }
}
