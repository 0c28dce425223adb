//! Reading runs back.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use lockgate_assembly::MAX_SUBFLOW_CALLS;
use serde::Serialize;
use serde_json::Value;

use crate::event::{Attempt, Entry, Event};
use crate::files::open_in;
use crate::lineage::ChildRun;
use crate::lock::Lock;
use crate::summary::{StageSummary, Summary, VisitSummary};
use crate::{CARRIED_FILE, RECORD_FILE, RECORD_VERSION};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunState {
    Ended,
    Running,
    /// The run started and never ended, and no process holds its lock.
    Crashed,
    /// The run's record has no whole line.
    Incomplete,
    NoRecord,
    BadRecord,
    BadVersion,
    Unreadable,
}

impl RunState {
    /// Whether the run started and will do nothing more.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Ended | Self::Crashed)
    }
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
        Self::read_family(folder, MAX_SUBFLOW_CALLS)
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

    /// Every event of the run, with each carried stage's own events in place of its `stage_carried`.
    pub fn entries_with_carried(&self) -> anyhow::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for entry in &self.entries {
            match (&entry.at, &entry.event) {
                (Some(at), Event::StageCarried { .. }) => entries.extend(self.carried_entries(at)?),
                _ => entries.push(entry.clone()),
            }
        }
        Ok(entries)
    }

    /// The run's own children, with those that its carried stages had started.
    pub fn children_with_carried(&self) -> anyhow::Result<Vec<ChildRun>> {
        Ok(self.entries_with_carried()?.iter().filter_map(ChildRun::started_by).collect())
    }

    /// The events of a visit. If its stage was carried, they are from the run that did the work.
    pub(crate) fn entries_of_visit(&self, visit: &VisitSummary) -> anyhow::Result<Vec<Entry>> {
        match self.summary.stage(&visit.at) {
            Some(stage) if stage.carried_from.is_some() => self.entries_of_stage(stage),
            _ => Ok(self.entries_at(visit.lines.iter())),
        }
    }

    /// The events of a stage, from its start to its end.
    pub(crate) fn entries_of_stage(&self, stage: &StageSummary) -> anyhow::Result<Vec<Entry>> {
        if stage.carried_from.is_some() {
            return self.carried_entries(&stage.at);
        }
        let lines = self.summary.visits.get(&stage.at).into_iter().flat_map(|visit| &visit.lines);
        Ok(self.entries_at(lines.filter(|line| stage.lines.contains(line))))
    }

    fn entries_at<'a>(&self, lines: impl Iterator<Item = &'a usize>) -> Vec<Entry> {
        lines.filter_map(|&line| self.entries.get(line)).cloned().collect()
    }

    /// Each child that the record announces, with its real folder. The folder is `None` if it is
    /// missing, or if the record has named it before.
    pub(crate) fn child_folders(&self) -> Vec<(ChildRun, Option<PathBuf>)> {
        let mut seen = HashSet::new();
        let with_folder = |child: &ChildRun| {
            let folder = self.folder_inside(&child.link.folder);
            (child.clone(), folder.filter(|folder| seen.insert(folder.clone())))
        };
        self.summary.children.iter().map(with_folder).collect()
    }

    fn read_family(folder: &Path, generations: u64) -> Self {
        let mut run = Self::read_alone(folder);
        for (child, folder) in run.child_folders() {
            match folder.filter(|_| generations > 0) {
                Some(folder) => {
                    let child_run = Self::read_family(&folder, generations - 1);
                    run.summary.add_child(&child.caller, &child_run.summary);
                }
                None => run.summary.tokens.partial = true,
            }
        }
        run
    }

    /// Reads a run's own record, and none of its children's.
    pub fn read_alone(folder: &Path) -> Self {
        // The lock is checked first, because a run ends its record before it lets go of the lock.
        let is_live = Lock::is_held(folder);
        let id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let empty = || Self {
            id: id.clone(),
            folder: folder.into(),
            state: RunState::Incomplete,
            problem: None,
            lines: Vec::new(),
            entries: Vec::new(),
            is_torn: false,
            summary: Summary::default(),
        };
        let mut run = empty();
        run.state = match run.read_lines() {
            Ok(()) if run.summary.ending.is_some() => RunState::Ended,
            Ok(()) if is_live => RunState::Running,
            Ok(()) if run.lines.is_empty() => RunState::Incomplete,
            Ok(()) => RunState::Crashed,
            Err((state, problem)) => {
                return Self { state, problem: Some(problem), is_torn: run.is_torn, ..empty() };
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
