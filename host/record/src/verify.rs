//! `run verify`: whether a run's files are the ones that it wrote.

use std::collections::{BTreeMap, HashSet};
use std::io::read_to_string;

use lockgate_assembly::Snapshot;

use crate::RECORD_FILE;
use crate::content::{delta_path, open_content};
use crate::event::{Entry, Event, Kept, content_path};
use crate::files::open_in;
use crate::read::{Run, RunState};
use crate::seal::{GIT_FILES, SEAL_FILE, Seal, seal_of, seal_text};

/// What a run holds, and what is wrong with it.
pub struct Verification {
    pub files: usize,
    /// Each problem by its path in the run, worded to follow that path, as in `is missing`.
    pub problems: BTreeMap<String, String>,
}

impl Verification {
    pub fn of(run: &Run) -> std::io::Result<Self> {
        let found = seal_of(&run.folder)?;
        let mut verified = Self { files: found.len(), problems: BTreeMap::new() };
        for (path, _) in found.iter().filter(|(_, sha256)| sha256.is_empty()) {
            verified.note(path, "is not a regular file");
        }
        verified.check_record(run, "", &found);
        verified.check_seal(run, &found);
        let hash = || {
            Snapshot::of_assembly(&run.folder.join("assembly"), &mut Vec::new())
                .map(|files| files.hash())
        };
        let recorded = run.summary.start.as_ref().map(|start| &start.assembly_hash);
        let is_of_assembly = run.summary.start.iter().any(|start| !start.flow_file);
        if is_of_assembly && verified.problems.is_empty() && hash().as_ref() != recorded {
            verified.note("assembly/", "has gained or lost an executable bit");
        }
        Ok(verified)
    }

    fn note(&mut self, path: &str, problem: impl Into<String>) {
        self.problems.entry(path.into()).or_insert(problem.into());
    }

    fn compare(&mut self, path: &str, recorded: &str, found: &Seal) {
        match found.get(path) {
            None => self.note(path, "is missing"),
            Some(sha256) if sha256 != recorded => self.note(path, "was altered"),
            Some(_) => {}
        }
    }

    fn check_seal(&mut self, run: &Run, found: &Seal) {
        let read = |path| open_in(&run.folder, path).and_then(read_to_string);
        for (path, text) in GIT_FILES {
            if run.folder.join(path).exists() && !read(path).is_ok_and(|found| found == text) {
                self.note(path, "was altered");
            }
        }
        if !run.folder.join(SEAL_FILE).exists() {
            // A run that did not end has no seal, and its record's problem says so.
            return run.summary.ending.iter().for_each(|_| self.note(SEAL_FILE, "is missing"));
        }
        let text = read(SEAL_FILE).unwrap_or_default();
        let Some(seal) = serde_json::from_str(&text).ok().filter(|seal| seal_text(seal) == text)
        else {
            return self.note(SEAL_FILE, "was altered");
        };
        seal.iter().for_each(|(path, sha256)| self.compare(path, sha256, found));
        found
            .keys()
            .filter(|path| !seal.contains_key(*path))
            .for_each(|path| self.note(path, "was added"));
    }

    /// Checks one record and its children's. `prefix` leads from the root run to `run`.
    fn check_record(&mut self, run: &Run, prefix: &str, found: &Seal) {
        if let Some(problem) = flaw_in(run) {
            self.note(&format!("{prefix}{RECORD_FILE}"), problem);
        }
        for (path, sha256) in run.entries.iter().flat_map(hashes_in) {
            let is_delta = path == content_path(&sha256)
                && !found.contains_key(&format!("{prefix}{path}"))
                && found.contains_key(&format!("{prefix}{}", delta_path(&sha256)));
            if !is_delta {
                self.compare(&format!("{prefix}{path}"), &sha256, found);
            } else if open_content(&run.folder, &sha256).is_err() {
                self.note(&format!("{prefix}{path}"), "cannot be made from its delta");
            }
        }
        for child in &run.summary.children {
            let path = format!("{prefix}{}", child.link.folder);
            match run.folder_inside(&child.link.folder) {
                Some(real) => {
                    self.check_record(&Run::read_alone(&real), &format!("{path}/"), found)
                }
                None => self.note(&path, "is missing"),
            }
        }
    }
}

/// What is wrong with the shape of a record.
fn flaw_in(run: &Run) -> Option<String> {
    let flaw = match run.state {
        _ if run.problem.is_some() => return run.problem.clone(),
        RunState::Running => "has no ending, because the run is still going",
        _ if run.is_torn => "has a torn last line",
        RunState::Ended => {
            return misplaced(&run.entries).map(|line| format!("has line {line} out of place"));
        }
        _ => "has no ending",
    };
    Some(flaw.into())
}

fn misplaced(entries: &[Entry]) -> Option<usize> {
    let mut open = HashSet::new();
    let mut is_in_place = |line: usize, Entry { at, event, .. }: &Entry| {
        let stage = at.as_ref().map(|at| at.stage_folder());
        (line == 1) == matches!(event, Event::RunStart(_))
            && (line == entries.len()) == matches!(event, Event::RunEnd { .. })
            && match event {
                Event::StageStart(_) => open.insert(stage),
                Event::StageEnd { .. } => open.remove(&stage),
                Event::Check { .. }
                | Event::Turn(_)
                | Event::GuestCall { .. }
                | Event::ExternalCall { .. } => open.contains(&stage),
                _ => true,
            }
    };
    (1..).zip(entries).find(|(line, entry)| !is_in_place(*line, entry)).map(|(line, _)| line)
}

/// Each file that an event vouches for, with its SHA-256.
pub fn hashes_in(entry: &Entry) -> Vec<(String, String)> {
    let kept: Option<&Kept> = match &entry.event {
        Event::RunStart(start) => {
            let Kept { path, sha256, .. } = &start.request.file;
            let contents = start.on_top_of().into_iter().flat_map(|start| start.contents());
            let contents = contents.map(|(_, sha256)| (content_path(sha256), sha256.into()));
            return contents.chain([(path.clone(), sha256.clone())]).collect();
        }
        Event::StageEnd { output, .. } => output.as_ref().map(|output| &output.output),
        Event::StageCarried { output, .. } | Event::RunEnd { output, .. } => output.as_ref(),
        Event::SubflowCall(call) => call.output.as_ref(),
        Event::Files(files) => {
            let contents = files.changed.iter().filter_map(|change| change.content());
            return contents.map(|sha256| (content_path(sha256), sha256.into())).collect();
        }
        Event::NativeCall(call) => {
            return call.contents().map(|sha256| (content_path(sha256), sha256.into())).collect();
        }
        _ => None,
    };
    Vec::from_iter(kept.map(|kept| (kept.path.clone(), kept.sha256.clone())))
}
