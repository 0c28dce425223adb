//! Reading runs back.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use cap_std::fs::Dir;
use serde::Serialize;
use serde_json::Value;

use crate::lock::Lock;
use crate::seal::sha256_of;
use crate::{
    Attempt, CARRIED_FILE, Entry, Kept, RECORD_FILE, RECORD_VERSION, Summary, content_path,
};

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
    /// The same lines, parsed.
    pub entries: Vec<Entry>,
    /// Whether a last line with no newline, which was cut off as it was written, is left out.
    pub is_torn: bool,
    pub summary: Summary,
}

impl Run {
    /// Reads a run. Its summary counts its children in.
    pub fn read(folder: &Path) -> Self {
        Self::read_family(folder, MAX_GENERATIONS)
    }

    /// The runs that a flow's run resumes, the latest first, as far back as `runs` still has them.
    pub fn resumed_runs(&self, runs: &Path) -> Vec<Self> {
        // A record can name any path, or go round in a circle.
        let mut unread = HashSet::<String>::from_iter(run_ids(runs).unwrap_or_default());
        unread.remove(&self.id);
        let mut before = |run: &Self| {
            let id = unread.take(run.summary.start.as_ref()?.continued_from.as_ref()?)?;
            Some(Self::read(&runs.join(id))).filter(|run| run.summary.is_of_flow_file())
        };
        std::iter::successors(before(self), before).collect()
    }

    /// The folder at `path`, if it is there and no link or `..` leads to it.
    pub fn folder_inside(&self, path: &str) -> Option<PathBuf> {
        let real = self.folder.join(path).canonicalize().ok()?;
        (real == self.folder.canonicalize().ok()?.join(path)).then_some(real)
    }

    /// The events of a carried stage, from the run that did its work. The files that they name are in this run.
    pub fn carried_entries(&self, at: &Attempt) -> anyhow::Result<Vec<Entry>> {
        let path = format!("{}/{CARRIED_FILE}", at.stage_folder());
        let read = || -> anyhow::Result<_> {
            let text = io::read_to_string(open_in(&self.folder, &path)?)?;
            Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
        };
        read().with_context(|| format!("{path} cannot be read"))
    }

    fn read_family(folder: &Path, generations: u32) -> Self {
        let mut run = Self::read_alone(folder);
        let mut seen = HashSet::new();
        for child in run.summary.children.clone() {
            match run
                .folder_inside(&child.folder())
                .filter(|real| generations > 0 && seen.insert(real.clone()))
            {
                Some(real) => run
                    .summary
                    .add_child(&child.caller, &Self::read_family(&real, generations - 1).summary),
                None => run.summary.tokens.partial = true,
            }
        }
        run
    }

    /// Reads a run's own record, and none of its children's.
    pub fn read_alone(folder: &Path) -> Self {
        // Asked first, because a run ends its record before it lets go of the lock.
        let is_live = Lock::is_held(folder);
        let id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (problem, lines, entries, is_torn, summary) = Default::default();
        let state = RunState::Incomplete;
        let mut run =
            Self { id, folder: folder.into(), state, problem, lines, entries, is_torn, summary };
        run.state = match run.read_lines() {
            Ok(()) if run.summary.ending.is_some() => RunState::Ended,
            Ok(()) if is_live => RunState::Running,
            Ok(()) if run.lines.is_empty() => RunState::Incomplete,
            Ok(()) => RunState::Crashed,
            Err((state, problem)) => {
                (run.lines, run.entries, run.summary) = Default::default();
                run.problem = Some(problem);
                state
            }
        };
        run
    }

    fn read_lines(&mut self) -> Result<(), (RunState, String)> {
        let mut bytes = Vec::new();
        let read =
            open_in(&self.folder, RECORD_FILE).and_then(|mut file| file.read_to_end(&mut bytes));
        read.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => (RunState::NoRecord, format!("it has no {RECORD_FILE}")),
            _ => (RunState::Unreadable, format!("{RECORD_FILE} cannot be read: {error}")),
        })?;
        self.is_torn = bytes.last().is_some_and(|byte| *byte != b'\n');
        let whole =
            bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        for (number, text) in (1..).zip(whole) {
            let bad =
                |error| (RunState::BadRecord, format!("line {number} of {RECORD_FILE}: {error}"));
            let line: Value = serde_json::from_slice(text).map_err(bad)?;
            if number == 1 && line["record"] != RECORD_VERSION {
                let problem =
                    format!("its record has version {}, not {RECORD_VERSION}", line["record"]);
                return Err((RunState::BadVersion, problem));
            }
            let entry = <Entry as serde::Deserialize>::deserialize(&line).map_err(bad)?;
            self.summary.add(&entry);
            self.entries.push(entry);
            self.lines.push(line);
        }
        Ok(())
    }
}

/// Opens a regular file of a run. A run can come from anywhere, so its paths and links are held inside it.
pub fn open_in(run: &Path, path: &str) -> io::Result<fs::File> {
    let folder = Dir::open_ambient_dir(run, cap_std::ambient_authority())?;
    match folder.metadata(path)?.is_file() {
        true => Ok(folder.open(path)?.into_std()),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

/// Opens a file that the record names, once its bytes are seen to be the recorded ones.
pub fn open_kept(run: &Path, kept: &Kept) -> anyhow::Result<fs::File> {
    open_checked(run, &kept.path, &kept.sha256)
}

/// Opens the version of a workspace file that has this hash, once its bytes are seen to match.
pub fn open_content(run: &Path, sha256: &str) -> anyhow::Result<fs::File> {
    open_checked(run, &content_path(sha256), sha256)
}

/// Opens the file at `path` under `run`, once its bytes are seen to have this hash.
pub fn open_checked(run: &Path, path: &str, sha256: &str) -> anyhow::Result<fs::File> {
    let missing = || format!("{path} cannot be read");
    let mut file = open_in(run, path).with_context(missing)?;
    let is_same = sha256_of(&mut file).with_context(missing)? == sha256;
    ensure!(is_same, "{path} has changed since it was recorded");
    file.rewind()?;
    Ok(file)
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
    // A run that is being pruned has such a name.
    ids.retain(|id| !id.starts_with('.'));
    ids.sort_unstable_by(|a, b| b.cmp(a));
    Ok(ids)
}

/// The second in which the run's folder was made, or `None` if `id` is some other name.
pub fn time_of_id(id: &str) -> Option<jiff::Timestamp> {
    let is_suffix =
        |suffix: &str| suffix.len() == 4 && suffix.bytes().all(|b| b.is_ascii_hexdigit());
    let (time, _) = id.rsplit_once('-').filter(|(_, suffix)| is_suffix(suffix))?;
    let time = jiff::civil::DateTime::strptime("%Y-%m-%dT%H-%M-%S", time).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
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
    #[error("No run's id starts with {0}, and it is not a directory.")]
    Missing(String),
    #[error("{1} runs start with {0}. Give more of the id.")]
    Ambiguous(String, usize),
    #[error("The runs cannot be listed: {0}.")]
    Io(#[from] io::Error),
}

/// The one run whose id starts with `prefix`. `last` is the newest, and a word with a `/` is a
/// run's directory.
pub fn find_run(runs: &Path, prefix: &str) -> Result<Run, FindError> {
    let in_folder = || {
        let folder = Path::new(prefix).canonicalize().ok().filter(|folder| folder.is_dir());
        folder.map(|folder| Run::read(&folder)).ok_or_else(|| FindError::Missing(prefix.into()))
    };
    if prefix.contains('/') {
        return in_folder();
    }
    let mut ids = run_ids(runs)?;
    match prefix {
        // A folder with any other name may sort first, whatever its age.
        "last" => ids = Vec::from_iter(ids.into_iter().find(|id| time_of_id(id).is_some())),
        _ => ids.retain(|id| id.starts_with(prefix)),
    }
    match ids.as_slice() {
        [] => in_folder(),
        [id] => Ok(Run::read(&runs.join(id))),
        _ => Err(FindError::Ambiguous(prefix.into(), ids.len())),
    }
}
