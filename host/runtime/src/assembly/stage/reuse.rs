//! What a stage takes from an earlier run: all of its work, or word of how that run failed.

use std::io::Read;
use std::sync::Arc;

use lockgate_assembly::NodeId;
use lockgate_record::{EVIDENCE, Event, open_in};
use lockgate_sandbox::fs::File;

use super::decisions::LoopAnswer;
use crate::artifact::Artifact;
use crate::assembly::AssemblyExecutor;
use crate::assembly::executor::Position;
use crate::context::RunContext;
use crate::failure::{Failure, Outcome};
use crate::files::lasting_mounts;
use crate::history::{PriorRun, ReuseDecision, copy_files};

pub(super) struct Reused {
    pub output: Option<Artifact>,
    pub answer: Option<LoopAnswer>,
    pub chose: Option<String>,
}

/// Takes the resumed run's work for this node, if that still stands.
pub(super) fn take(
    executor: &Arc<AssemblyExecutor>,
    id: NodeId,
    place: &Position,
    inputs: &[Artifact],
) -> Outcome<Option<Reused>> {
    let RunContext { files, budget, .. } = &*executor.context;
    let log = executor.log_at(id, place);
    let Some(resumed) = executor.context.resumed() else { return Ok(None) };
    let Some(position) = resumed.history.position(&log.run.lineage, &log.at) else {
        return Ok(None);
    };
    budget.check_not_stopped()?;
    let mounts = lasting_mounts(&files.view, &files.declared, &executor.tmp(), executor.journal());
    let (stage, order) = match resumed.decide(position, inputs, &mounts, files, &log.run.writer)? {
        ReuseDecision::Reuse { stage, order } => (stage, order),
        ReuseDecision::Unfinished => return Ok(None),
        ReuseDecision::Invalidated(reason) => {
            log.record(Event::NotCarried { reason })?;
            return Ok(None);
        }
    };
    tracing::debug!(stage = log.name(), from = stage.origin, "a stage is reused");
    copy_files(stage, &log, budget)?;
    let mut reused = Reused { output: None, answer: None, chose: None };
    if let Some(kept) = stage.output().cloned() {
        let file = File::from_host(&log.run.writer.folder().join(&kept.path))?;
        if !kept.path.starts_with(&log.at.stage_folder()) || file.sha256()? != kept.sha256 {
            return Err(Failure::fault(format!(
                "The earlier run's {} has changed since it was recorded.",
                kept.path
            )));
        }
        reused.output = Some(Artifact { name: executor.node(id).name.clone(), kept, file });
    }
    log.record(Event::StageCarried {
        from: stage.origin.clone(),
        output: stage.output().cloned(),
        order,
    })?;
    for event in stage.events() {
        match event {
            Event::ToolCall(decided) => {
                reused.answer = LoopAnswer::recorded_in(decided).or(reused.answer);
            }
            Event::Chose { chose, .. } => {
                reused.chose = Some(chose.clone());
                log.record(event.clone())?;
            }
            _ => {}
        }
    }
    place.started.cancel();
    Ok(Some(reused))
}

/// Word of the resumed run's failure, for the first stage to run afresh if that is an agent at the flow's root.
pub(super) fn evidence(
    executor: &AssemblyExecutor,
    id: NodeId,
    place: &Position,
) -> Outcome<Option<Artifact>> {
    let log = executor.log_at(id, place);
    let name = format!("{EVIDENCE}.json");
    let bytes = match &executor.context.prior {
        None => None,
        Some(PriorRun::Resumed(resumed)) => {
            let is_plain = executor.log.lineage.is_empty()
                && executor.flow().steps.contains(&id)
                && executor.node(id).stage().is_some();
            resumed.evidence.lock().take().filter(|_| is_plain && executor.node(id).has_agent())
        }
        Some(PriorRun::Replayed(history)) => {
            let stage = history.stage(&executor.log.lineage, &log.at);
            let found = stage.and_then(|stage| {
                Some((stage, stage.received().iter().find(|input| input.name == name)?))
            });
            let Some((stage, input)) = found else { return Ok(None) };
            let mut bytes = Vec::new();
            open_in(&stage.run_folder, &input.file.path)?.read_to_end(&mut bytes)?;
            Some(bytes)
        }
    };
    let Some(bytes) = bytes else { return Ok(None) };
    let kept =
        log.run.writer.keep(&format!("{}/{name}", log.at.stage_folder()), bytes.as_slice())?;
    Ok(Some(Artifact { name: EVIDENCE.into(), kept, file: File::from_bytes(bytes.into()) }))
}
