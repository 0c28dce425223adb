//! A stored run's stages, its children's included, each with its events.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use lockgate_assembly::MAX_SUBFLOW_CALLS;

use crate::event::{
    Attempt, Change, Ending, Entry, Event, FileAccess, Kept, NativeCall, PathState, Received,
};
use crate::lineage::{ChildLink, ChildRun, stage_name};
use crate::read::Run;
use crate::summary::UNENDED;

/// The input that tells a resumed stage how the run failed, less its extension.
pub const EVIDENCE: &str = "bot-resume-prior-failure";

pub struct RunHistory {
    pub id: String,
    /// The stages in the order they ended, and then those that did not end.
    pub stages: Vec<RecordedStage>,
    /// The native programs that its guests could call, and those that a carried stage did.
    pub native_programs: Vec<String>,
    positions: HashMap<String, usize>,
}

pub struct RecordedStage {
    /// The directory of the run or the child that the stage is in.
    pub run_folder: PathBuf,
    pub lineage: Vec<ChildLink>,
    pub at: Attempt,
    /// The root run that did the stage's work.
    pub origin: String,
    /// Whether some agent's subflow call led to the stage. That agent's `files` then include its own.
    pub is_called: bool,
    /// When the stage started and ended, in the count of `stage_start`.
    pub order: [u64; 2],
    pub entries: Vec<Entry>,
    /// Whether its record says which of the files that it asked about were executable.
    pub saw_modes: bool,
}

/// Names a child run, or with a stage's folder after it a stage, in the same way in every run of a flow.
/// A fan-out's item goes by its id, since its number moves when the list does.
pub fn key_of(lineage: &[ChildLink]) -> String {
    let step = |ChildLink { flow, item, folder }: &ChildLink| {
        format!("{}/{flow}[{item}]/", folder.rsplit_once('/').unwrap_or_default().0)
    };
    lineage.iter().map(step).collect()
}

impl RunHistory {
    /// The count of `stage_start` at the last start or end of a stage.
    pub fn last_order(&self) -> u64 {
        let orders = self.stages.iter().flat_map(|stage| stage.order);
        orders.filter(|order| *order != UNENDED).max().unwrap_or(0)
    }

    pub fn of(root: &Run) -> anyhow::Result<Self> {
        let start = root.summary.start.as_ref().context("it never started")?;
        let mut stages = Vec::new();
        collect_stages(root, &[], false, &mut stages)?;
        stages.sort_by_key(|stage| stage.order[1]);
        let positions = stages.iter().enumerate().map(|(position, stage)| (stage.key(), position));
        let calls = stages.iter().flat_map(RecordedStage::native_calls);
        let called = calls.filter_map(|call| call.command.first());
        let native_programs =
            Vec::from_iter(BTreeSet::from_iter(called.chain(&start.allow_exec).cloned()));
        Ok(Self { id: start.run.clone(), positions: positions.collect(), native_programs, stages })
    }

    pub fn position(&self, lineage: &[ChildLink], at: &Attempt) -> Option<usize> {
        self.positions.get(&(key_of(lineage) + &at.stage_folder())).copied()
    }

    pub fn stage(&self, lineage: &[ChildLink], at: &Attempt) -> Option<&RecordedStage> {
        self.stages.get(self.position(lineage, at)?)
    }
}

/// Adds the stages of `run`, and then those of its children, to `stages`.
fn collect_stages(
    run: &Run,
    lineage: &[ChildLink],
    is_called: bool,
    stages: &mut Vec<RecordedStage>,
) -> anyhow::Result<()> {
    ensure!(lineage.len() as u64 <= MAX_SUBFLOW_CALLS, "its children nest too deeply");
    let summary = &run.summary;
    let own_id = summary.start.as_ref().map(|start| start.run.clone()).unwrap_or_default();
    let saw_modes = summary.start.as_ref().is_some_and(|start| start.edition.is_some());
    // A fan-out is no stage, so no agent called its items.
    let items = summary.children.iter().filter(|child| summary.stage(&child.caller).is_none());
    let mut children: BTreeMap<String, (ChildLink, bool)> =
        items.map(|child| (child.link.folder.clone(), (child.link.clone(), is_called))).collect();
    for stage in &summary.stages {
        let entries = run.entries_of_stage(stage)?;
        let called = entries.iter().filter_map(ChildRun::started_by);
        children.extend(called.map(|child| (child.link.folder.clone(), (child.link, true))));
        let first_attempt = run.entries.get(stage.lines.start).and_then(|start| start.at.as_ref());
        stages.push(RecordedStage {
            run_folder: run.folder.clone(),
            lineage: lineage.to_vec(),
            at: first_attempt.unwrap_or(&stage.at).clone(),
            origin: stage.carried_from.as_ref().unwrap_or(&own_id).clone(),
            is_called,
            order: stage.order,
            entries,
            saw_modes,
        });
    }
    for (folder, (child, is_called)) in children {
        // A child that is lost has nothing to carry, and `run verify` names it.
        let Some(folder) = run.folder_inside(&folder) else { continue };
        let lineage = [lineage, &[child]].concat();
        collect_stages(&Run::read_alone(&folder), &lineage, is_called, stages)?;
    }
    Ok(())
}

impl RecordedStage {
    fn key(&self) -> String {
        key_of(&self.lineage) + &self.at.stage_folder()
    }

    pub fn name(&self) -> String {
        stage_name(&self.lineage, &self.at)
    }

    /// The path of its run or child from the root run's directory, with a `/` after it if there is one.
    pub fn prefix(&self) -> String {
        self.lineage.iter().map(|child| format!("{}/", child.folder)).collect()
    }

    /// The root flow's entry that it is, or is inside.
    pub fn root_entry(&self) -> &str {
        let path = self.lineage.first().map(|child| child.folder.trim_start_matches("stages/"));
        path.unwrap_or(&self.at.stage).split('/').next().unwrap_or_default()
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.entries.iter().map(|entry| &entry.event)
    }

    pub fn received(&self) -> &[Received] {
        match self.events().next() {
            Some(Event::StageStart(start)) => &start.received,
            _ => &[],
        }
    }

    /// The hashes of a flow's values that it was shown, if the record has them.
    pub fn values(&self) -> Option<&BTreeMap<String, String>> {
        match self.events().next()? {
            Event::StageStart(start) => start.values.as_ref(),
            _ => None,
        }
    }

    /// The hash of each input of the stage, except the one that tells of an earlier failure.
    pub fn inputs(&self) -> BTreeMap<String, String> {
        let files = self.received().iter().filter(|file| file.name != format!("{EVIDENCE}.json"));
        let files = files.map(|input| (input.name.clone(), input.file.sha256.clone()));
        files.chain(self.values().cloned().unwrap_or_default()).collect()
    }

    pub fn files(&self) -> Option<&FileAccess> {
        self.events()
            .rev()
            .find_map(|event| if let Event::Files(files) = event { Some(files) } else { None })
    }

    pub fn native_calls(&self) -> impl Iterator<Item = &NativeCall> {
        self.events()
            .filter_map(|it| if let Event::NativeCall(call) = it { Some(&**call) } else { None })
    }

    /// Says which tools outside the sandbox its agent has called, if any.
    pub fn external_calls(&self) -> Option<String> {
        let tools = self.events().filter_map(|event| match event {
            Event::ExternalCall { tool } => Some(tool.as_str()),
            _ => None,
        });
        let tools = Vec::from_iter(tools.collect::<BTreeSet<_>>()).join(", ");
        (!tools.is_empty()).then(|| format!("had already called {tools}, outside the sandbox"))
    }

    /// Adds to the `reason` for which it runs again what it may then do twice.
    pub fn with_external_calls(&self, reason: String) -> String {
        self.external_calls().map_or(reason.clone(), |calls| format!("{reason}; it {calls}"))
    }

    pub fn ending(&self) -> Option<&Ending> {
        if let Some(Event::StageEnd { ending, .. }) = self.events().next_back() {
            Some(ending)
        } else {
            None
        }
    }

    pub fn succeeded(&self) -> bool {
        self.ending().is_some_and(Ending::is_success)
    }

    /// The stage's last output, sealed or not.
    pub fn output(&self) -> Option<&Kept> {
        match self.events().next_back()? {
            Event::StageEnd { output, .. } => output.as_ref().map(|output| &output.output),
            _ => None,
        }
    }

    /// Each path that the stage read or changed, with what was there first. Its inputs are left out.
    pub fn read_set(&self) -> impl Iterator<Item = (&str, Option<PathState>)> {
        let read_set = self.files().into_iter().flat_map(|FileAccess { read, changed, .. }| {
            let read = read
                .iter()
                .map(|file| (file.path.as_str(), Some(PathState::File(file.sha256.clone()))));
            read.chain(changed.iter().map(|change| (change.path.as_str(), change.before.clone())))
        });
        read_set.filter(|(path, _)| !path.starts_with("/input/"))
    }

    /// What the stage left changed for other stages to find.
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = &Change> {
        let changes = self.files().into_iter().flat_map(|files| &files.changed);
        changes.filter(|change| !change.path.starts_with("/input/"))
    }

    /// A name for `path` that tells one child's `$TMP` from another's.
    pub fn place_of(&self, path: &str) -> String {
        if path.starts_with("/tmp") { key_of(&self.lineage) + path } else { path.into() }
    }
}
