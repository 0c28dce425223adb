//! Which sealed stages of a resumed assembly's run still stand.
//!
//! Before the new run starts its work, stages are taken in the order that they ended, for as long as
//! the shared directories are as each saw them. That order settles what branches did to one file. Each
//! stage after the first that differs is judged when the executor reaches it, against the view then.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lockgate_record::{ChildLink, RecordedStage, RunHistory, RunWriter, key_of};
use lockgate_sandbox::fs::{Journal, Look, Mounts, Overlay};
use parking_lot::Mutex;

use super::restore::restore;
use super::reuse::{changed_in_base, holds, invalidation};
use crate::artifact::Artifact;
use crate::budget::Budget;
use crate::failure::Outcome;
use crate::files::{SharedFiles, lasting_mounts};

pub(crate) struct ResumedRun {
    pub history: RunHistory,
    /// How the stored run failed, as JSON for the first stage that runs afresh.
    pub evidence: Mutex<Option<Vec<u8>>>,
    /// For each stage, why it cannot be reused whatever the view holds.
    ruled_out: Vec<Option<String>>,
    /// This lock is held while a stage is judged and its writes are made.
    ahead: Mutex<ReusedAhead>,
}

/// What was reused before the executor started.
#[derive(Default)]
struct ReusedAhead {
    positions: BTreeSet<usize>,
    /// The `$TMP` of each run and child, for flows that share one.
    tmps: HashMap<String, Arc<Overlay>>,
}

pub(crate) enum ReuseDecision<'a> {
    /// The stage stands, and has this start and end in the new run's order of stages.
    Reuse { stage: &'a RecordedStage, order: [u64; 2] },
    /// The stage succeeded before, and must run again for this reason.
    Invalidated(String),
    /// The stage did not succeed before.
    Unfinished,
}

impl ResumedRun {
    pub fn new(
        history: RunHistory,
        ruled_out: Vec<Option<String>>,
        evidence: Option<Vec<u8>>,
    ) -> Self {
        Self { history, ruled_out, evidence: evidence.into(), ahead: Mutex::default() }
    }

    /// The stages that succeeded, with their positions, less those inside an agent's subflow call.
    fn sealed(&self) -> impl Iterator<Item = (usize, &RecordedStage)> {
        let stages = self.history.stages.iter().enumerate();
        stages.filter(|(_, stage)| stage.succeeded() && !stage.is_called)
    }

    /// Makes the writes of each stage that stands, up to the first that may not.
    pub fn reuse_ahead(
        &self,
        files: &SharedFiles,
        writer: &RunWriter,
        budget: &Budget,
    ) -> Outcome<()> {
        writer.continue_order(self.history.last_order());
        let mut writers: HashMap<_, Vec<usize>> = HashMap::new();
        for (position, stage) in self.sealed() {
            for change in stage.changes() {
                let write = (stage.place_of(&change.path), change.after.clone());
                writers.entry(write).or_default().push(position);
            }
        }
        let mut ahead = self.ahead.lock();
        let untouched = untouched(files);
        for (position, stage) in self.sealed() {
            let is_from_the_run = |path: &str, state| {
                let mut writers = writers.get(&(stage.place_of(path), state)).into_iter().flatten();
                writers.any(|&other| {
                    other != position && self.history.stages[other].order[0] < stage.order[1]
                })
            };
            let stands = self.ruled_out[position].is_none()
                && changed_in_base(stage, &untouched).is_none()
                && stage.read_set().all(|(path, state)| {
                    is_from_the_run(path, state.clone()) || holds(&untouched, path, &state)
                });
            if !stands {
                break;
            }
            budget.check_not_stopped()?;
            let tmp = ahead.tmps.entry(key_of(&stage.lineage)).or_insert_with(|| files.new_tmp());
            let mounts = lasting_mounts(&files.view, &files.declared, tmp, Arc::default());
            restore(stage, &mounts)?;
            files.save_progress(&files.view, None, &mounts.journal)?;
            ahead.positions.insert(position);
        }
        Ok(())
    }

    /// The shared `$TMP` that reused stages have left for a run or a child.
    pub fn tmp(&self, lineage: &[ChildLink]) -> Option<Arc<Overlay>> {
        self.ahead.lock().tmps.get(&key_of(lineage)).cloned()
    }

    /// Decides whether the stage at `position` stands, and makes its writes if it does. `inputs` and
    /// `mounts` are those that it would get if it ran again.
    pub fn decide(
        &self,
        position: usize,
        inputs: &[Artifact],
        mounts: &Mounts,
        files: &SharedFiles,
        writer: &RunWriter,
    ) -> Outcome<ReuseDecision<'_>> {
        let stage = &self.history.stages[position];
        let ahead = self.ahead.lock();
        if ahead.positions.contains(&position) {
            return Ok(ReuseDecision::Reuse { stage, order: stage.order });
        } else if !stage.succeeded() {
            return Ok(ReuseDecision::Unfinished);
        }
        let unjournaled = Mounts { table: mounts.table.clone(), journal: Arc::default() };
        let inputs = inputs.iter().map(|input| (input.file_name(), input.kept.sha256.clone()));
        let reason = self.ruled_out[position].clone();
        if let Some(reason) =
            reason.or_else(|| invalidation(stage, &inputs.collect(), &unjournaled))
        {
            return Ok(ReuseDecision::Invalidated(stage.with_external_calls(reason)));
        }
        note_reads(&mounts.journal, stage);
        restore(stage, mounts)?;
        files.save_progress(&files.view, None, &mounts.journal)?;
        Ok(ReuseDecision::Reuse { stage, order: [writer.next_order(), writer.next_order()] })
    }
}

/// The shared directories as they are before any stage is reused.
fn untouched(files: &SharedFiles) -> Mounts {
    let no_tmp = Overlay::empty(&files.disk);
    lasting_mounts(&files.view.fork(), &files.declared, &no_tmp, Arc::default())
}

/// Notes what `stage` read, for the agent whose subflow it is in.
fn note_reads(journal: &Journal, stage: &RecordedStage) {
    if let Some(files) = stage.files() {
        files.read.iter().for_each(|file| journal.note_hash(&file.path, &file.sha256));
        files.noticed.iter().for_each(|path| journal.note_noticed(path.clone()));
        for (path, in_lower) in &files.looked {
            let in_view = files.found.get(path).map(|found| found.as_str().into());
            journal.add_look(path, Look { in_lower: in_lower.as_str().into(), in_view });
        }
    }
}
