//! What a flow's run takes from the run that it replays, or from the runs that it resumes.

use std::collections::{HashMap, HashSet};
use std::io::read_to_string;
use std::ops::Range;
use std::sync::Arc;

use lockgate_assembly::{Program, ProgramKind};
use lockgate_flowfile::ErrorKind;
use lockgate_record::{Event, RecordedStage, Run, RunHistory, VisitEnd, open_kept};
use lockgate_sandbox::fs::{Mounts, Overlay};
use lockgate_workspace::RunBranch;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::error::{NodeError, NodeResult};
use super::job::FlowJob;
use super::ledger::Precedent;
use super::node_executor::{Leaf, LeafVisit, attempt_at};
use crate::context::RunContext;
use crate::failure::{Failure, Outcome};
use crate::files::lasting_mounts;
use crate::history::{InputHashes, copy_files, invalidation, restore};
use crate::log::StageLog;

#[derive(Default)]
pub(crate) struct PriorVisits {
    /// The runs, newest first. One that was cut short may not have reached all that it could reuse.
    runs: Vec<Arc<RunHistory>>,
    /// A replay does all the work again, but for what only a person or git could.
    pub is_replayed: bool,
    /// The last ending of each visit and the ids of the obligations that it raised, by its path.
    endings: HashMap<String, (VisitEnd, Vec<String>)>,
    /// The ids that each ledger has given out.
    taken: HashMap<String, HashSet<String>>,
    /// The paths of the visits whose files cannot be trusted.
    damaged: HashSet<String>,
    /// For each visit that was done again, the stretches in the order of stages between the two.
    /// What started in one may have been shown an answer that is gone.
    redone: Mutex<HashMap<String, Vec<Range<u64>>>>,
    /// The paths of the branches and blocks that hold a visit which `fail-fast` cut, each with its `/`.
    cut_under: HashSet<String>,
    reused: Mutex<HashSet<String>>,
}

impl PriorVisits {
    pub fn replaying(run: &Run, history: Arc<RunHistory>) -> Self {
        let mut visits = Self { is_replayed: true, ..Self::default() };
        visits.add_older(run, history, HashSet::new());
        visits
    }

    pub fn add_older(&mut self, run: &Run, history: Arc<RunHistory>, mut damaged: HashSet<String>) {
        let mut raised: HashMap<&str, Vec<String>> = HashMap::new();
        for entry in &run.entries {
            let Some(path) = entry.at.as_ref().map(|at| &*at.stage) else { continue };
            match &entry.event {
                Event::ObligationRaised { ledger, id, .. } => {
                    self.taken.entry(ledger.clone()).or_default().insert(id.clone());
                    raised.entry(path).or_default().push(id.clone());
                }
                Event::VisitEnd(end) => {
                    let ids = raised.remove(path).unwrap_or_default();
                    if !self.endings.contains_key(path) {
                        self.endings.insert(path.into(), (end.clone(), ids));
                        self.note_cut(path);
                    }
                }
                _ => {}
            }
        }
        for old in history.stages.iter().filter(|stage| stage.lineage.is_empty()) {
            let Some(new) = self.stage(&old.at.stage) else { continue };
            damaged.remove(&old.at.stage);
            if old.succeeded() && new.order != old.order {
                self.note_redone(&old.at.stage, old.order[1]..new.order[0]);
            }
        }
        self.damaged.extend(damaged);
        self.runs.push(history);
    }

    fn note_cut(&mut self, path: &str) {
        if self.error(path).is_some_and(|error| error.kind == ErrorKind::Cancelled) {
            self.cut_under.extend(path.match_indices('/').map(|(end, _)| path[..=end].into()));
        }
    }

    pub(crate) fn was_cut_under(&self, branch: &str) -> bool {
        self.cut_under.contains(branch)
    }

    fn note_redone(&self, path: &str, stretch: Range<u64>) {
        self.redone.lock().entry(path.into()).or_default().push(stretch);
    }

    fn stage(&self, path: &str) -> Option<&RecordedStage> {
        self.runs.iter().find_map(|run| run.stage(&[], &attempt_at(path)))
    }

    fn ending(&self, path: &str) -> Option<&VisitEnd> {
        self.endings.get(path).map(|(end, _)| end)
    }

    pub(super) fn error(&self, path: &str) -> Option<NodeError> {
        let error = self.ending(path)?.error.as_ref()?;
        Some(NodeError::new(serde_json::from_value(json!(error.kind)).ok()?, &error.message))
    }

    /// The native programs that the runs' guests could call.
    pub(crate) fn native_programs(&self) -> Vec<String> {
        self.runs.iter().flat_map(|run| run.native_programs.clone()).collect()
    }

    pub(crate) fn last_order(&self) -> u64 {
        self.runs.iter().map(|run| run.last_order()).max().unwrap_or(0)
    }

    /// Why a resume would only fail in the same way, if the flow itself decided the failure at `path`.
    pub fn decided(&self, path: &str) -> Option<String> {
        use ErrorKind::{Condition, EmptyMessage, TooMany, Unconverged};
        let NodeError { kind, message, .. } = self.error(path)?;
        matches!(kind, Condition | EmptyMessage | TooMany | Unconverged)
            .then(|| format!("{path}: {kind}: {message}"))
    }

    /// The run's branch, as its last commit left it.
    pub(crate) fn branch(&self) -> Option<RunBranch> {
        let stages = self.runs.iter().flat_map(|run| &run.stages);
        let tips = stages.flat_map(|stage| {
            stage.events().filter_map(|event| match event {
                Event::BranchTip { branch, tip } => Some((stage.order[1], branch, tip)),
                _ => None,
            })
        });
        tips.max().map(|(_, name, tip)| RunBranch { name: name.clone(), tip: tip.clone() })
    }

    pub(crate) fn is_settled(&self, path: &str, continues: bool) -> bool {
        let is_absorbed = || continues && self.error(path).is_some_and(|error| !error.is_cut());
        self.is_replayed || self.ending(path).is_some_and(|end| end.ok) || is_absorbed()
    }

    pub(crate) fn was_skipped(&self, path: &str) -> bool {
        self.ending(path).is_some_and(|end| end.skipped == Some(true))
    }

    /// Verdicts that ran together entered a ledger in an order that only the record knows.
    pub(super) fn precedent(&self, ledger: &str, path: &str) -> Precedent {
        let stands = self.is_replayed || self.reused.lock().contains(path);
        let own = self.endings.get(path).filter(|_| stands);
        Precedent {
            ids: own.map(|(_, ids)| ids.clone()).unwrap_or_default(),
            approved: own.and_then(|(end, _)| end.approved),
            taken: self.taken.get(ledger).cloned().unwrap_or_default(),
        }
    }

    /// Decides whether a prior run's visit stands. If so, this brings over its files and writes, and
    /// returns its value or its error. `None` means that the work must be done.
    pub(super) fn reuse(
        &self,
        visit: &LeafVisit,
        leaf: &Leaf,
        view: &Arc<Overlay>,
        job: &FlowJob,
        context: &RunContext,
        log: &StageLog,
    ) -> NodeResult<Option<Value>> {
        let Some(stage) = self.stage(visit.path) else { return Ok(None) };
        let error = self.error(visit.path).filter(|_| !stage.succeeded());
        let stands = match &error {
            // How far it had got when it was cut is a matter of timing.
            _ if self.is_replayed => {
                error.as_ref().is_some_and(|it| it.kind == ErrorKind::Cancelled)
            }
            Some(error) => {
                stage.ending().is_some()
                    && (visit.frame.is_settled || visit.continues && !error.is_cut())
            }
            None => stage.succeeded(),
        };
        if !stands {
            return Ok(None);
        }
        let files = &context.files;
        let mounts = lasting_mounts(view, &[], &files.new_tmp(), Arc::default());
        let moved = || context.natives.changed_for(stage).filter(|_| !self.is_replayed);
        if let Some(reason) = self.why_redone(stage, visit, leaf, &mounts, job).or_else(moved) {
            self.note_redone(visit.path, stage.order[1]..u64::MAX);
            log.record(Event::NotCarried { reason: stage.with_external_calls(reason) })?;
            return Ok(None);
        }
        restore(stage, &mounts)?;
        files.save_progress(view, visit.frame.copy.as_deref(), &mounts.journal)?;
        copy_files(stage, log, &context.budget)?;
        log.record(Event::StageCarried {
            from: stage.origin.clone(),
            output: stage.output().cloned(),
            order: stage.order,
        })?;
        self.reused.lock().insert(visit.path.into());
        tracing::debug!(stage = visit.path, from = stage.origin, "a visit is reused");
        match error {
            Some(error) => Err(error.into()),
            None => Ok(Some(output_of(stage)?)),
        }
    }

    /// Why a visit that ended must be made again.
    fn why_redone(
        &self,
        stage: &RecordedStage,
        visit: &LeafVisit,
        leaf: &Leaf,
        view: &Mounts,
        job: &FlowJob,
    ) -> Option<String> {
        if self.damaged.contains(visit.path) {
            return Some("its files are missing or altered".into());
        }
        // A commit is in the user's repository, work that was cut gave no answer to rely on, and a
        // replay has compared the directory already.
        let was_cut = self.error(visit.path).is_some_and(|error| error.is_cut());
        if self.is_replayed
            || matches!(leaf, Leaf::Commit { .. })
            || was_cut && stage.changes().next().is_none()
        {
            return None;
        }
        let is_after = |stretches: &Vec<Range<u64>>| {
            stretches.iter().any(|stretch| stretch.contains(&stage.order[0]))
        };
        let redone = self.redone.lock();
        let mut seen = visit.shown.visits.iter();
        if let Some(path) = seen.find(|path| redone.get(*path).is_some_and(is_after)) {
            return Some(format!("it went on from {path}, which was done again"));
        }
        if stage.values().is_some() {
            return invalidation(stage, &visit.shown.hashes(), view);
        }
        // A visit of the first edition does not say what it was shown.
        let values = &visit.shown.values;
        if values.iter().any(|(address, _)| address == "diff")
            || !values.is_empty() && redone.values().any(is_after)
        {
            return Some("its record does not say what it was shown".into());
        } else if let Leaf::Check { script, .. } = leaf
            && job.checks.get(*script).is_some_and(|check| may_be_misjudged(stage, check))
        {
            return Some("a check now obeys its shebang, and must be able to run".into());
        }
        invalidation(stage, &InputHashes::new(), view)
    }

    /// The recorded result of an ask or a commit; `None` unless the run is a replay.
    pub(super) fn repeat(&self, visit: &LeafVisit, leaf: &Leaf) -> Option<NodeResult> {
        if !self.is_replayed || matches!(leaf, Leaf::Agent(_) | Leaf::Check { .. }) {
            return None;
        }
        Some(match (self.error(visit.path), self.stage(visit.path)) {
            (Some(error), _) => Err(error.into()),
            (None, Some(stage)) => output_of(stage).map_err(Into::into),
            (None, None) => Err(Failure::fault("The record has no such visit.").into()),
        })
    }
}

/// The first edition ran every check as plain bash, and took any exit code for a verdict.
fn may_be_misjudged(stage: &RecordedStage, check: &Program) -> bool {
    let could_not_run = |event: &Event| matches!(event, Event::Check { exit: Some(126 | 127), .. });
    let is_plain = match &check.kind {
        ProgramKind::Script { interpreter, options } => {
            matches!(interpreter.as_str(), "sh" | "bash") && options.is_empty()
        }
        ProgramKind::Wasm | ProgramKind::Native => true,
    };
    !is_plain || stage.events().any(could_not_run)
}

fn output_of(stage: &RecordedStage) -> Outcome<Value> {
    let kept = stage
        .output()
        .ok_or_else(|| Failure::fault(format!("The record has no output for {}.", stage.name())))?;
    let text = read_to_string(
        open_kept(&stage.run_folder, kept).map_err(|error| Failure::fault(format!("{error:#}")))?,
    )?;
    Ok(if kept.extension() == "json" {
        serde_json::from_str(&text).map_err(std::io::Error::from)?
    } else {
        text.into()
    })
}
