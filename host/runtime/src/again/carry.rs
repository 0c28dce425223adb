//! Which of a donor's sealed stages still stand, and putting their writes into the new run's view.
//!
//! Before the walk, stages are taken in the order they ended, for as long as the shared directories
//! are as each saw them. That order settles what branches did to one file. Each stage after the first
//! that differs is judged when the walk reaches it, against the view as it is then.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lockgate_record::open_content;
use lockgate_sandbox::fs::{Journal, Mounts, Tree};
use parking_lot::Mutex;

use super::past::{EVIDENCE, Past, PastStage, key_of};
use crate::failure::{Failure, Outcome};
use crate::log::{Child, RunLog};
use crate::run::Shared;
use crate::stage::{Artifact, lasting_mounts, spelt};

pub(crate) struct Donor {
    pub past: Past,
    /// For each stage, why it cannot be carried whatever the view holds.
    pub(super) objections: Vec<Option<String>>,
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
    tmps: HashMap<String, Arc<Tree>>,
}

/// A stage that stands, and its new place in the order of stages. Or else why it runs again, if it ran to its end before.
pub(crate) type Ruling<'a> = Result<(&'a PastStage, [u64; 2]), Option<String>>;

impl Donor {
    pub(super) fn new(
        past: Past,
        objections: Vec<Option<String>>,
        evidence: Option<Vec<u8>>,
    ) -> Self {
        Self { past, objections, evidence: evidence.into(), ahead: Mutex::default() }
    }

    fn sealed(&self) -> impl Iterator<Item = (usize, &PastStage)> {
        self.past
            .stages
            .iter()
            .enumerate()
            .filter(|(_, stage)| stage.succeeded() && !stage.is_called)
    }

    pub fn carry_ahead(&self, shared: &Shared, log: &RunLog) -> Outcome<()> {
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
                && changed_look(stage, &untouched).is_none()
                && stage.premises().all(|(path, held)| {
                    is_from_the_run(path, held) || holds(&untouched, path, held)
                });
            if !stands {
                break;
            }
            log.check_not_stopped()?;
            let tmp =
                ahead.tmps.entry(key_of(&stage.lineage)).or_insert_with(|| shared.new_tmp(log));
            restore(stage, &lasting_mounts(&shared.view, &shared.declared, tmp, Arc::default()))?;
            ahead.positions.insert(position);
        }
        Ok(())
    }

    /// The shared `$TMP` that carried stages have left for a run or a child.
    pub fn tmp(&self, lineage: &[Child]) -> Option<Arc<Tree>> {
        self.ahead.lock().tmps.get(&key_of(lineage)).cloned()
    }

    /// Carries the stage at `position` if it stands. `mounts` are those of the stage that it would be.
    pub fn carry(
        &self,
        position: usize,
        inputs: &[Artifact],
        mounts: &Mounts,
        shared: &Shared,
        log: &RunLog,
    ) -> Outcome<Ruling<'_>> {
        let (stage, ahead) = (&self.past.stages[position], self.ahead.lock());
        if ahead.positions.contains(&position) {
            return Ok(Ok((stage, stage.order)));
        } else if !stage.succeeded() {
            return Ok(Err(None));
        }
        let quiet = Mounts { table: mounts.table.clone(), journal: Arc::default() };
        let differs = |path: &str| format!("{path} is not as it was");
        let objection = self.objections[position]
            .clone()
            .or_else(|| changed_input(stage, inputs))
            .or_else(|| {
                let path = stage
                    .premises()
                    .find(|(path, held)| !holds(&quiet, path, *held))
                    .map(|(path, _)| path);
                let untouched = untouched(shared, log);
                path.or_else(|| changed_look(stage, &untouched))
                    .or_else(|| self.disturbed_look(stage, &quiet, &untouched))
                    .map(differs)
            });
        if objection.is_some() {
            return Ok(Err(objection));
        }
        tell(&mounts.journal, stage);
        restore(stage, mounts)?;
        Ok(Ok((stage, [log.writer.next_order(), log.writer.next_order()])))
    }

    /// A path that `stage` looked at, which this run's stages have left otherwise than the donor's had.
    fn disturbed_look<'a>(
        &self,
        stage: &'a PastStage,
        view: &Mounts,
        untouched: &Mounts,
    ) -> Option<&'a str> {
        let mut looked = stage.files()?.looked.keys().peekable();
        looked.peek()?;
        let earlier = self.sealed().filter(|(_, other)| other.order[1] < stage.order[0]);
        let left: HashMap<String, Option<&str>> = earlier
            .flat_map(|(_, other)| {
                other
                    .changes()
                    .map(|change| (other.place_of(&change.path), change.after.as_deref()))
            })
            .collect();
        let is_disturbed =
            |path: &&String| match (path.strip_suffix('/'), left.get(&stage.place_of(path))) {
                (Some(folder), _) => {
                    let (mut names, inside) = (untouched.names(folder), stage.place_of(path));
                    for (place, held) in &left {
                        let Some(name) =
                            place.strip_prefix(&inside).filter(|name| !name.contains('/'))
                        else {
                            continue;
                        };
                        if held.is_some() {
                            names.insert(name.into())
                        } else {
                            names.remove(name)
                        };
                    }
                    names != view.names(folder)
                }
                (None, Some(held)) => !holds(view, path, *held),
                (None, None) => view.outline(path) != untouched.outline(path),
            };
        looked.find(is_disturbed).map(String::as_str)
    }
}

/// The shared directories with no change of any run's.
fn untouched(shared: &Shared, log: &RunLog) -> Mounts {
    lasting_mounts(
        &shared.view.unchanged(),
        &shared.declared,
        &Tree::empty(&log.space),
        Arc::default(),
    )
}

pub(crate) fn holds(mounts: &Mounts, path: &str, held: Option<&str>) -> bool {
    spelt(mounts.held(path)).as_deref() == held
}

/// A path that `stage` looked at, where the shared directory has something else now.
pub(super) fn changed_look<'a>(stage: &'a PastStage, untouched: &Mounts) -> Option<&'a str> {
    let mut looked = stage.files()?.looked.iter();
    looked.find(|(path, found)| untouched.in_base(path) != **found).map(|(path, _)| path.as_str())
}

fn changed_input(stage: &PastStage, inputs: &[Artifact]) -> Option<String> {
    let before = stage.received().iter().filter(|input| input.name != format!("{EVIDENCE}.json"));
    let before: BTreeSet<_> =
        before.map(|input| (input.name.clone(), &input.file.sha256)).collect();
    let now: BTreeSet<_> =
        inputs.iter().map(|input| (input.file_name(), &input.kept.sha256)).collect();
    let (name, _) = before.symmetric_difference(&now).next()?;
    Some(format!("its input {name} is not as it was"))
}

/// Notes what `stage` read, for the agent whose subflow it is in.
fn tell(journal: &Journal, stage: &PastStage) {
    if let Some(files) = stage.files() {
        files.read.iter().for_each(|file| journal.note_hash(&file.path, &file.sha256));
        files.noticed.iter().for_each(|path| journal.note_noticed(path.clone()));
        files.looked.iter().for_each(|(path, found)| journal.note_look(path, || found.clone()));
    }
}

pub(crate) fn restore(stage: &PastStage, mounts: &Mounts) -> Outcome<()> {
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
