//! Which of a donor's sealed stages still stand, and putting their writes into the new run's view.
//!
//! Before the walk, stages are taken in the order they ended, for as long as the shared directories
//! are as each saw them. That order settles what branches did to one file. Each stage after the first
//! that differs is judged when the walk reaches it, against the view as it is then.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lockgate_record::{ChildLink, RecordedStage, RunHistory, key_of, open_content};
use lockgate_sandbox::fs::{Journal, Look, Mounts, Overlay};
use parking_lot::Mutex;

use super::reuse::{changed_in_base, holds, invalidation};
use crate::exec::{Artifact, lasting_mounts, written};
use crate::failure::{Failure, Outcome};
use crate::log::RunLog;
use crate::run::RunContext;

pub(crate) struct ResumedRun {
    pub past: RunHistory,
    /// For each stage, why it cannot be carried whatever the view holds.
    pub(crate) objections: Vec<Option<String>>,
    /// For the first stage that runs afresh.
    pub evidence: Mutex<Option<Vec<u8>>>,
    /// Held while a stage is judged and its writes are made.
    ahead: Mutex<Ahead>,
}

/// What was carried before the walk.
#[derive(Default)]
struct Ahead {
    positions: BTreeSet<usize>,
    /// The `$TMP` of each run and child, for flows that share one.
    tmps: HashMap<String, Arc<Overlay>>,
}

/// A stage that stands, and its new place in the order of stages. Or else why it runs again, if it ran to its end before.
pub(crate) type Ruling<'a> = Result<(&'a RecordedStage, [u64; 2]), Option<String>>;

impl ResumedRun {
    pub(crate) fn new(
        past: RunHistory,
        objections: Vec<Option<String>>,
        evidence: Option<Vec<u8>>,
    ) -> Self {
        Self { past, objections, evidence: evidence.into(), ahead: Mutex::default() }
    }

    fn sealed(&self) -> impl Iterator<Item = (usize, &RecordedStage)> {
        self.past
            .stages
            .iter()
            .enumerate()
            .filter(|(_, stage)| stage.succeeded() && !stage.is_called)
    }

    pub fn reuse_ahead(&self, shared: &RunContext, log: &RunLog) -> Outcome<()> {
        log.writer.continue_order(self.past.last_order());
        let mut writers: HashMap<_, Vec<usize>> = HashMap::new();
        for (position, stage) in self.sealed() {
            for change in stage.changes() {
                writers
                    .entry((stage.place_of(&change.path), change.after.as_deref()))
                    .or_default()
                    .push(position);
            }
        }
        let (mut ahead, untouched) = (self.ahead.lock(), untouched(shared, log));
        for (position, stage) in self.sealed() {
            let is_from_the_run = |path: &str, held| {
                let mut writers = writers.get(&(stage.place_of(path), held)).into_iter().flatten();
                writers.any(|&other| {
                    other != position && self.past.stages[other].order[0] < stage.order[1]
                })
            };
            let stands = self.objections[position].is_none()
                && changed_in_base(stage, &untouched).is_none()
                && stage.read_set().all(|(path, held)| {
                    is_from_the_run(path, held) || holds(&untouched, path, held)
                });
            if !stands {
                break;
            }
            log.check_not_stopped()?;
            let tmp =
                ahead.tmps.entry(key_of(&stage.lineage)).or_insert_with(|| shared.new_tmp(log));
            let mounts = lasting_mounts(&shared.view, &shared.declared, tmp, Arc::default());
            restore(stage, &mounts)?;
            shared.checkpoint.save(&shared.view, None, written(&mounts.journal))?;
            ahead.positions.insert(position);
        }
        Ok(())
    }

    /// The shared `$TMP` that carried stages have left for a run or a child.
    pub fn tmp(&self, lineage: &[ChildLink]) -> Option<Arc<Overlay>> {
        self.ahead.lock().tmps.get(&key_of(lineage)).cloned()
    }

    /// Carries the stage at `position` if it stands. `mounts` are those of the stage that it would be.
    pub fn carry(
        &self,
        position: usize,
        inputs: &[Artifact],
        mounts: &Mounts,
        shared: &RunContext,
        log: &RunLog,
    ) -> Outcome<Ruling<'_>> {
        let (stage, ahead) = (&self.past.stages[position], self.ahead.lock());
        if ahead.positions.contains(&position) {
            return Ok(Ok((stage, stage.order)));
        } else if !stage.succeeded() {
            return Ok(Err(None));
        }
        let quiet = Mounts { table: mounts.table.clone(), journal: Arc::default() };
        let inputs = inputs.iter().map(|input| (input.file_name(), input.kept.sha256.clone()));
        let objection = self.objections[position]
            .clone()
            .or_else(|| invalidation(stage, &inputs.collect(), &quiet));
        if objection.is_some() {
            return Ok(Err(objection));
        }
        tell(&mounts.journal, stage);
        restore(stage, mounts)?;
        shared.checkpoint.save(&shared.view, None, written(&mounts.journal))?;
        Ok(Ok((stage, [log.writer.next_order(), log.writer.next_order()])))
    }
}

/// The shared directories with no change of any run's.
fn untouched(shared: &RunContext, log: &RunLog) -> Mounts {
    lasting_mounts(
        &shared.view.unchanged(),
        &shared.declared,
        &Overlay::empty(&log.space),
        Arc::default(),
    )
}

/// Notes what `stage` read, for the agent whose subflow it is in.
fn tell(journal: &Journal, stage: &RecordedStage) {
    if let Some(files) = stage.files() {
        files.read.iter().for_each(|file| journal.note_hash(&file.path, &file.sha256));
        files.noticed.iter().for_each(|path| journal.note_noticed(path.clone()));
        for (path, in_base) in &files.looked {
            let in_view = files.found.get(path).cloned();
            journal.add_look(path, Look { in_base: in_base.clone(), in_view });
        }
    }
}

pub(crate) fn restore(stage: &RecordedStage, mounts: &Mounts) -> Outcome<()> {
    // What was in a folder goes first, as a file may take the folder's place.
    let removed = stage.changes().rev().filter(|change| change.after.is_none());
    for change in removed.chain(stage.changes().filter(|change| change.after.is_some())) {
        let restored = match change.content() {
            Some(sha256) => {
                let content = open_content(&stage.run_folder, sha256)
                    .map_err(|error| Failure::fault(format!("{error:#}")))?;
                mounts.restore_file(&change.path, content, change.mode)
            }
            None if change.after.is_some() => mounts.restore_folder(&change.path),
            None => mounts.discard(&change.path),
        };
        restored.map_err(|error| {
            let (name, entry) = (stage.name(), stage.root_entry());
            Failure::fault(format!(
                "What {name} did to {} cannot be done again: {error}. Resume the same run with --from {entry}.",
                change.path
            ))
        })?;
    }
    Ok(())
}
