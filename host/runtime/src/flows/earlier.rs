//! What a flow's run takes from the run that it replays, or from the lives that it resumes.

use std::collections::{HashMap, HashSet};
use std::io::read_to_string;
use std::ops::Range;
use std::sync::Arc;

use lockgate_flowfile::ErrorKind;
use lockgate_record::{Change, Event, Run, VisitEnd, open_kept};
use lockgate_sandbox::fs::Tree;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::ledger::Precedent;
use super::{Error, Visit, Work, Worked, attempt_at};
use crate::again::{Past, PastStage, holds, restore};
use crate::failure::{Failure, Outcome};
use crate::git::Branch;
use crate::log::StageLog;
use crate::run::Shared;
use crate::stage::{copy_files, lasting_mounts};

#[derive(Default)]
pub(crate) struct PastVisits {
    /// The newest first. A life that was cut short may not have reached all that it could carry.
    lives: Vec<Arc<Past>>,
    /// A replay does all the work again, but for what only a person or git could.
    pub is_replayed: bool,
    /// By path, each visit's last ending and the ids of the obligations that it raised.
    endings: HashMap<String, (VisitEnd, Vec<String>)>,
    /// The ids that each ledger has given out.
    taken: HashMap<String, HashSet<String>>,
    /// The paths of those whose files cannot be trusted.
    damaged: HashSet<String>,
    /// In the order of stages, from a visit's first end to the start of its doing over.
    /// What started in between may rest on an output that is gone.
    stale: Mutex<Vec<Range<u64>>>,
    carried: Mutex<HashSet<String>>,
}

impl PastVisits {
    pub fn replaying(run: &Run, past: Arc<Past>) -> Self {
        let mut visits = Self { is_replayed: true, ..Self::default() };
        visits.add_older(run, past, HashSet::new());
        visits
    }

    pub fn add_older(&mut self, run: &Run, past: Arc<Past>, mut damaged: HashSet<String>) {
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
                    self.endings.entry(path.into()).or_insert((end.clone(), ids));
                }
                _ => {}
            }
        }
        for old in past.stages.iter().filter(|stage| stage.lineage.is_empty()) {
            let Some(new) = self.stage(&old.at.stage) else { continue };
            damaged.remove(&old.at.stage);
            if old.succeeded() && new.order != old.order {
                self.stale.lock().push(old.order[1]..new.order[0]);
            }
        }
        self.damaged.extend(damaged);
        self.lives.push(past);
    }

    fn stage(&self, path: &str) -> Option<&PastStage> {
        self.lives.iter().find_map(|life| life.stage(&[], &attempt_at(path)))
    }

    fn ending(&self, path: &str) -> Option<&VisitEnd> {
        self.endings.get(path).map(|(end, _)| end)
    }

    fn error(&self, path: &str) -> Option<Error> {
        let error = self.ending(path)?.error.as_ref()?;
        Some(Error::new(serde_json::from_value(json!(error.kind)).ok()?, &error.message))
    }

    pub(super) fn last_order(&self) -> u64 {
        self.lives.iter().map(|life| life.last_order()).max().unwrap_or(0)
    }

    /// Why a resume would only fail in the same way, if the flow itself decided the failure at `path`.
    pub fn decided(&self, path: &str) -> Option<String> {
        use ErrorKind::{Condition, EmptyMessage, TooMany, Unconverged};
        let Error { kind, message } = self.error(path)?;
        matches!(kind, Condition | EmptyMessage | TooMany | Unconverged)
            .then(|| format!("{path}: {kind}: {message}"))
    }

    /// The run's branch, as its last commit left it.
    pub(super) fn branch(&self) -> Option<Branch> {
        let stages = self.lives.iter().flat_map(|life| &life.stages);
        let tips = stages.flat_map(|stage| {
            stage.events().filter_map(|event| match event {
                Event::BranchTip { branch, tip } => Some((stage.order[1], branch, tip)),
                _ => None,
            })
        });
        tips.max().map(|(_, name, tip)| Branch { name: name.clone(), tip: tip.clone() })
    }

    pub(super) fn is_settled(&self, path: &str, continues: bool) -> bool {
        let is_absorbed = || continues && self.error(path).is_some_and(|error| !is_cut(&error));
        self.is_replayed || self.ending(path).is_some_and(|end| end.ok) || is_absorbed()
    }

    pub(super) fn was_skipped(&self, path: &str) -> bool {
        self.ending(path).is_some_and(|end| end.skipped == Some(true))
    }

    /// Verdicts that ran together entered a ledger in an order that only the record knows.
    pub(super) fn precedent(&self, ledger: &str, path: &str) -> Precedent {
        let stands = self.is_replayed || self.carried.lock().contains(path);
        let own = self.endings.get(path).filter(|_| stands);
        Precedent {
            ids: own.map(|(_, ids)| ids.clone()).unwrap_or_default(),
            approved: own.and_then(|(end, _)| end.approved),
            taken: self.taken.get(ledger).cloned().unwrap_or_default(),
        }
    }

    /// How the visit ended, if that stands. Its files and its writes are then brought over.
    pub(super) fn carry(
        &self,
        visit: &Visit,
        view: &Arc<Tree>,
        shared: &Shared,
        log: &StageLog,
    ) -> Outcome<Option<Result<Value, Error>>> {
        let Some(stage) = self.stage(visit.path) else { return Ok(None) };
        let error = self.error(visit.path).filter(|_| !stage.succeeded());
        let stands = match &error {
            // How far it had got when it was cut is a matter of timing.
            _ if self.is_replayed => {
                error.as_ref().is_some_and(|it| it.kind == ErrorKind::Cancelled)
            }
            Some(error) => {
                stage.ending().is_some()
                    && (visit.site.is_settled || visit.continues && !is_cut(error))
            }
            None => stage.succeeded(),
        };
        if !stands {
            return Ok(None);
        }
        let mounts = lasting_mounts(view, &[], &shared.new_tmp(&log.run), Arc::default());
        let is_intact = |change: &&Change| {
            [&change.before, &change.after]
                .iter()
                .any(|held| holds(&mounts, &change.path, held.as_deref()))
        };
        let objection = if self.damaged.contains(visit.path) {
            Some("its files are missing or altered".into())
        } else if self.stale.lock().iter().any(|span| span.contains(&stage.order[0])) {
            Some("a visit before it was done again".into())
        } else {
            let changed = stage.changes().find(|change| !is_intact(change));
            changed.map(|change| format!("{} is not as it was", change.path))
        };
        if let Some(reason) = objection {
            self.stale.lock().push(stage.order[1]..u64::MAX);
            log.record(Event::NotCarried { reason })?;
            return Ok(None);
        }
        restore(stage, &mounts)?;
        copy_files(stage, log)?;
        log.record(Event::StageCarried {
            from: stage.origin.clone(),
            output: stage.output().cloned(),
            order: stage.order,
        })?;
        self.carried.lock().insert(visit.path.into());
        Ok(Some(match error {
            Some(error) => Err(error),
            None => Ok(output_of(stage)?),
        }))
    }

    /// In a replay, the ending of work that is not done again.
    pub(super) fn repeat(&self, visit: &Visit, work: &Work) -> Option<Worked> {
        if !self.is_replayed || matches!(work, Work::Agent(_) | Work::Check { .. }) {
            return None;
        }
        Some(match (self.error(visit.path), self.stage(visit.path)) {
            (Some(error), _) => Ok(Err(error)),
            (None, Some(stage)) => output_of(stage).map(Ok),
            (None, None) => Err(Failure::fault("The record has no such visit.")),
        })
    }
}

fn is_cut(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::Stopped | ErrorKind::Cancelled)
}

fn output_of(stage: &PastStage) -> Outcome<Value> {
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
