//! What a flow's run takes from the run that it resumes or replays.

use std::collections::{HashMap, HashSet};
use std::io::read_to_string;
use std::sync::Arc;

use lockgate_flowfile::ErrorKind;
use lockgate_record::{Event, Run, VisitEnd, open_kept};
use lockgate_sandbox::fs::Tree;
use serde_json::{Value, json};

use super::{Error, Visit, Work, Worked, attempt_at};
use crate::again::{Past, PastStage, holds, restore};
use crate::failure::{Failure, Outcome};
use crate::git::Branch;
use crate::log::StageLog;
use crate::run::Shared;
use crate::stage::{copy_files, lasting_mounts};

pub(crate) struct PastVisits {
    pub past: Arc<Past>,
    /// A replay does all the work again, but for what only a person or git could.
    pub is_replayed: bool,
    endings: HashMap<String, VisitEnd>,
    /// The paths of those whose files cannot be trusted.
    damaged: HashSet<String>,
}

impl PastVisits {
    pub fn new(run: &Run, past: Arc<Past>, is_replayed: bool, damaged: HashSet<String>) -> Self {
        let endings = run.entries.iter().filter_map(|entry| match &entry.event {
            Event::VisitEnd(end) => Some((entry.at.as_ref()?.stage.clone(), end.clone())),
            _ => None,
        });
        Self { past, is_replayed, endings: endings.collect(), damaged }
    }

    fn error(&self, path: &str) -> Option<Error> {
        let error = self.endings.get(path)?.error.as_ref()?;
        Some(Error::new(serde_json::from_value(json!(error.kind)).ok()?, &error.message))
    }

    /// Why a resume would only fail in the same way, if the flow itself decided the failure at `path`.
    pub fn decided(&self, path: &str) -> Option<String> {
        use ErrorKind::{Condition, EmptyMessage, TooMany, Unconverged};
        let Error { kind, message } = self.error(path)?;
        matches!(kind, Condition | EmptyMessage | TooMany | Unconverged)
            .then(|| format!("{path}: {kind}: {message}"))
    }

    /// The run's branch, as its last commit left it.
    pub fn branch(&self) -> Option<Branch> {
        self.past.stages.iter().flat_map(PastStage::events).rev().find_map(|event| match event {
            Event::BranchTip { branch, tip } => {
                Some(Branch { name: branch.clone(), tip: tip.clone() })
            }
            _ => None,
        })
    }

    pub(super) fn is_settled(&self, path: &str, continues: bool) -> bool {
        let is_absorbed = || continues && self.error(path).is_some_and(|error| !is_cut(&error));
        self.is_replayed || self.endings.get(path).is_some_and(|end| end.ok) || is_absorbed()
    }

    /// How the visit ended, if that stands. Its files and its writes are then brought over.
    pub(super) fn carry(
        &self,
        visit: &Visit,
        view: &Arc<Tree>,
        shared: &Shared,
        log: &StageLog,
    ) -> Outcome<Option<Result<Value, Error>>> {
        let Some(stage) = self.past.stage(&[], &log.at) else {
            // Its block ended without it, so it was cut before it began.
            let is_skipped =
                visit.site.is_settled && (!self.is_replayed || visit.site.cut.is_cancelled());
            return Ok(is_skipped.then(|| Err(Error::cancelled())));
        };
        let error = self
            .error(visit.path)
            .filter(|error| visit.site.is_settled || visit.continues && !is_cut(error));
        if self.is_replayed || !stage.succeeded() && error.is_none() {
            return Ok(None);
        } else if self.damaged.contains(visit.path) {
            log.record(Event::NotCarried { reason: "its files are missing or altered".into() })?;
            return Ok(None);
        }
        let mounts = lasting_mounts(view, &[], &shared.new_tmp(&log.run), Arc::default());
        let is_intact = |change: &&lockgate_record::Change| {
            [&change.before, &change.after]
                .iter()
                .any(|held| holds(&mounts, &change.path, held.as_deref()))
        };
        if let Some(change) = stage.changes().find(|change| !is_intact(change)) {
            let words = format!(
                "{} has changed since {} wrote to it. Put it back as it was, and resume the same run.",
                change.path, visit.path
            );
            return Err(log.located(Failure::fault(words)));
        }
        restore(stage, &mounts)?;
        copy_files(stage, log)?;
        log.record(Event::StageCarried {
            from: stage.origin.clone(),
            output: stage.output().cloned(),
            order: stage.order,
        })?;
        Ok(Some(match error {
            Some(error) => Err(error),
            None => Ok(output_of(stage)?),
        }))
    }

    /// In a replay, the ending of work that is not done again.
    pub(super) fn repeat(&self, visit: &Visit, work: &Work) -> Option<Worked> {
        let stage = self.is_replayed.then(|| self.past.stage(&[], &attempt_at(visit.path)))?;
        match (self.error(visit.path), work, stage) {
            (Some(error), ..) if error.kind == ErrorKind::Cancelled => Some(Ok(Err(error))),
            (_, Work::Agent(_) | Work::Check { .. }, _) => None,
            (Some(error), ..) => Some(Ok(Err(error))),
            (None, _, Some(stage)) => Some(output_of(stage).map(Ok)),
            (None, _, None) => Some(Err(Failure::fault("The record has no such visit."))),
        }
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
