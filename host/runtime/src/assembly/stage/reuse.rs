//! What a stage takes from an earlier run: all of its work, or word of how that run failed.

use std::io::{self, Read};
use std::sync::Arc;

use lockgate_assembly::NodeId;
use lockgate_record::{CARRIED_FILE, EVIDENCE, Event, RecordedStage, content_path, open_in};
use lockgate_sandbox::fs::File;
use walkdir::WalkDir;

use super::decisions::LoopAnswer;
use crate::assembly::{AssemblyExecutor, Position};
use crate::exec::{Artifact, lasting_mounts};
use crate::failure::{Failure, Outcome};
use crate::history::PriorRun;
use crate::log::StageLog;

pub(super) struct Reused {
    pub output: Option<Artifact>,
    pub answer: Option<LoopAnswer>,
    pub chose: Option<String>,
}

/// The donor's work for this node, if it still stands.
pub(super) fn take(
    flow: &Arc<AssemblyExecutor>,
    id: NodeId,
    place: &Position,
    inputs: &[Artifact],
) -> Outcome<Option<Reused>> {
    let (shared, log) = (&flow.shared, flow.log_at(id, place));
    let Some(donor) = shared.donor() else { return Ok(None) };
    let Some(position) = donor.past.position(&flow.log.lineage, &log.at) else { return Ok(None) };
    flow.log.check_not_stopped()?;
    let mounts = lasting_mounts(&shared.view, &shared.declared, &flow.tmp(), flow.journal());
    let (stage, order) = match donor.carry(position, inputs, &mounts, shared, &flow.log)? {
        Ok(standing) => standing,
        Err(reason) => {
            reason.map_or(Ok(()), |reason| log.record(Event::NotCarried { reason }))?;
            return Ok(None);
        }
    };
    copy_files(stage, &log)?;
    let mut carried = Reused { output: None, answer: None, chose: None };
    if let Some(kept) = stage.output().cloned() {
        let file = File::from_host(&log.run.writer.folder().join(&kept.path))?;
        if !kept.path.starts_with(&log.at.stage_folder()) || file.sha256()? != kept.sha256 {
            return Err(Failure::fault(format!(
                "The donor's {} is not what it recorded.",
                kept.path
            )));
        }
        carried.output = Some(Artifact { name: flow.node(id).name.clone(), kept, file });
    }
    log.record(Event::StageCarried {
        from: stage.origin.clone(),
        output: stage.output().cloned(),
        order,
    })?;
    for event in stage.events() {
        match event {
            Event::ToolCall(decided) if decided.tool == "continue" => {
                let reason = decided.reason.clone().unwrap_or_default();
                carried.answer = Some(LoopAnswer { again: decided.decision == "continue", reason });
            }
            Event::Chose { chose, .. } => {
                carried.chose = Some(chose.clone());
                log.record(event.clone())?;
            }
            _ => {}
        }
    }
    place.started.cancel();
    Ok(Some(carried))
}

/// Brings all that the stage left into this run, which so never needs its donor again.
pub(crate) fn copy_files(stage: &RecordedStage, log: &StageLog) -> Outcome<()> {
    let (folder, writer) = (log.at.stage_folder(), &log.run.writer);
    let changed = stage.files().into_iter().flat_map(|files| &files.changed);
    let mut paths: Vec<String> =
        changed.filter_map(|change| change.content().map(content_path)).collect();
    for entry in WalkDir::new(stage.run_folder.join(&folder)).follow_root_links(false) {
        let entry = entry.map_err(io::Error::from)?;
        let path = entry
            .path()
            .strip_prefix(&stage.run_folder)
            .ok()
            .filter(|_| entry.file_type().is_file());
        paths.extend(path.map(|path| path.to_string_lossy().into_owned()));
    }
    for path in paths.iter().filter(|path| !writer.has(path)) {
        let file = open_in(&stage.run_folder, path)?;
        let _room = log.run.within_budget(log.run.space.reserve(file.metadata()?.len()))?;
        writer.keep(path, file)?;
    }
    let lines = stage.entries.iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n"));
    let lines = lines.collect::<io::Result<String>>()?;
    writer.keep(&format!("{folder}/{CARRIED_FILE}"), lines.as_bytes())?;
    Ok(())
}

/// Word of the donor's failure, for the first stage to run afresh if that is an agent at the flow's root.
pub(super) fn evidence(
    flow: &AssemblyExecutor,
    id: NodeId,
    place: &Position,
) -> Outcome<Option<Artifact>> {
    let (log, name) = (flow.log_at(id, place), format!("{EVIDENCE}.json"));
    let bytes = match &flow.shared.earlier {
        None => None,
        Some(PriorRun::Resumed(donor)) => {
            let is_plain = flow.log.lineage.is_empty()
                && flow.flow().steps.contains(&id)
                && flow.node(id).stage().is_some();
            donor.evidence.lock().take().filter(|_| is_plain && flow.node(id).has_agent())
        }
        Some(PriorRun::Replayed(past)) => {
            let stage = past.stage(&flow.log.lineage, &log.at);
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
