//! Resuming an assembly's run: which edits are allowed, and which stages are ruled out from reuse.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use lockgate_assembly::{Edition, Job, Snapshot};
use lockgate_home::Home;
use lockgate_record::{Cause, RecordedStage, Run, RunHistory, RunState, WORKSPACE, excerpt};
use lockgate_source::{Code, Diagnostic};
use serde_json::json;

use crate::error::StartError;
use crate::history::{
    PriorRun, ResumedRun, damage_in, damage_to, edition_of, history_of, repeat_invocation, start_of,
};
use crate::options::RunOptions;
use crate::prepare::{Prepared, Replier, needs_of};
use crate::runtime::Runtime;
use crate::workflow::LoadedWorkflow;

const MAX_EVIDENCE_BYTES: usize = 4096;

pub(super) async fn prepare(
    runtime: &Runtime,
    stored: &Run,
    from: Option<&str>,
    options: RunOptions,
) -> Result<Prepared, StartError> {
    let (recorded, given) = start_of(stored)?;
    let mut notes = Vec::new();
    let (root, edition) = match original_assembly(stored, &runtime.home) {
        Some(root) => (root, Edition::CURRENT),
        None => {
            notes.push("Its assembly cannot be found, so the run's own copy is used.".into());
            (stored.folder.join("assembly"), edition_of(recorded))
        }
    };
    let invocation = repeat_invocation(stored, &root, options.invocation(String::new()))?;
    let problems = damage_in(stored)?;
    let history = history_of(stored)?;
    let (mut job, request) =
        runtime.read_job(invocation, &options, Replier::Model, edition).await?;
    job.name = recorded.assembly.clone();
    let afresh = entries_from(&job, from)?;
    if job.assembly.snapshot.hash() != recorded.assembly_hash {
        allow_edits(stored, &job, &afresh)?;
    }
    let kept: BTreeSet<&str> =
        entries(&job).into_iter().filter(|entry| !afresh.contains(entry)).collect();
    let mut ruled_out = ruled_out(stored, &history, &kept, &problems)?;
    let needs = needs_of(&job);
    let workflow = LoadedWorkflow::Assembly(job.into());
    let mut prepared =
        runtime.prepare_loaded(workflow, request, needs, options, Replier::Model).await?;
    let lacking = given.grants.iter().filter(|grant| !prepared.granted.covers(grant));
    notes.extend(lacking.map(|grant| {
        format!("The run had {} {}, which this one has not.", grant.flag, grant.value)
    }));
    prepared.notes = notes;
    for (reason, stage) in ruled_out.iter_mut().zip(&history.stages) {
        *reason = reason.take().or_else(|| prepared.natives.changed_for(stage));
    }
    let resumed = ResumedRun::new(history, ruled_out, evidence(stored));
    prepared.prior = Some(PriorRun::Resumed(resumed.into()));
    Ok(prepared)
}

/// For each stage, why it cannot be reused whatever the view holds. `kept` are the root entries
/// before `--from`, and `problems` those of the stored run's files.
fn ruled_out(
    stored: &Run,
    history: &RunHistory,
    kept: &BTreeSet<&str>,
    problems: &BTreeMap<String, String>,
) -> Result<Vec<Option<String>>, StartError> {
    let at_start = stored.summary.start.iter().flat_map(|start| start.on_top_of());
    let at_start = at_start.flat_map(|start| &start.changes);
    let mut writers: HashMap<String, u64> =
        at_start.map(|it| (format!("{WORKSPACE}/{}", it.path), 0)).collect();
    for stage in history.stages.iter().filter(|stage| stage.succeeded()) {
        for change in stage.changes() {
            let first = writers.entry(stage.place_of(&change.path)).or_insert(u64::MAX);
            *first = stage.order[0].min(*first);
        }
    }
    let reason = |stage: &RecordedStage| {
        let entry = stage.root_entry();
        match damage_to(stage, problems) {
            _ if !kept.contains(entry) => Ok(Some("--from names it or an earlier stage".into())),
            // A run that ended was synced, so this is no power cut's doing.
            Some(damage) if stage.succeeded() && stored.state == RunState::Ended => {
                let message = format!("{damage}. To do that work again, add --from {entry}");
                Err(StartError::Damaged(message))
            }
            Some(damage) => Ok(Some(damage)),
            None => Ok(dropped_sight(stage, &writers).map(|path| {
                format!("it saw {path}, which a stage that did not finish had changed")
            })),
        }
    };
    history.stages.iter().map(reason).collect()
}

/// The assembly where it was, so that an edit to it is never passed over. `None` if it is gone, or
/// the run is from elsewhere.
fn original_assembly(stored: &Run, home: &Home) -> Option<PathBuf> {
    let original = home.host_paths_of(stored).map(|paths| PathBuf::from(paths.assembly));
    original.filter(|root| root.join("ASSEMBLY.md").is_file())
}

/// A change that `stage` noticed, and that no stage which passed accounts for. `writers` has the
/// start of the first such stage to change each path.
fn dropped_sight<'a>(
    stage: &'a RecordedStage,
    writers: &HashMap<String, u64>,
) -> Option<&'a String> {
    let is_kept = |path: &&String| {
        writers.get(&stage.place_of(path)).is_some_and(|start| *start < stage.order[1])
    };
    stage.files()?.noticed.iter().find(|path| !is_kept(path))
}

fn entries(job: &Job) -> Vec<&str> {
    job.assembly[job.flow].steps.iter().map(|&id| job.assembly[id].id.as_str()).collect()
}

/// The root entries from the one that `name` names, with its number or without.
fn entries_from<'a>(job: &'a Job, name: Option<&str>) -> Result<Vec<&'a str>, StartError> {
    let (Some(name), mut all) = (name, entries(job)) else { return Ok(Vec::new()) };
    let mut nodes = job.assembly[job.flow].steps.iter().map(|&id| &job.assembly[id]);
    let position =
        all.iter().position(|id| *id == name).or_else(|| nodes.position(|node| node.name == name));
    let sentence = format!(
        "--from takes one of the numbered entries of the flow's own folder: {}.",
        all.join(", ")
    );
    let position = position.ok_or(StartError::Refused(vec![Diagnostic::new(
        Code::ValueInvalid,
        name,
        sentence,
    )]))?;
    Ok(all.split_off(position))
}

/// An edit is fine only inside the entries that run afresh.
fn allow_edits(stored: &Run, job: &Job, afresh: &[&str]) -> Result<(), StartError> {
    let copy = Snapshot::of_assembly(&stored.folder.join("assembly"), &mut Vec::new());
    let copy = copy.filter(|copy| {
        Some(&copy.hash()) == stored.summary.start.as_ref().map(|start| &start.assembly_hash)
    });
    let copy =
        copy.ok_or_else(|| StartError::Damaged("its copy of the assembly was altered".into()))?;
    let all = entries(job);
    let flow = Path::new(&job.assembly[job.flow].path);
    let number = |name: &str| name.split('-').next()?.parse::<u64>().ok();
    // A file that is gone counts from the entry that now stands in its place.
    let position_of = |path: &str| {
        let entry = number(Path::new(path).strip_prefix(flow).ok()?.iter().next()?.to_str()?)?;
        all.iter().position(|id| number(id) >= Some(entry)).or(all.len().checked_sub(1))
    };
    let is_inert = |path: &str| Path::new(path).ends_with("README.md") && !path.contains("skills/");
    let edited =
        job.assembly.snapshot.paths_unlike(&copy).into_iter().filter(|path| !is_inert(path));
    let Some((position, path)) = edited.map(|path| (position_of(&path).unwrap_or(0), path)).min()
    else {
        return Ok(());
    };
    if position >= all.len() - afresh.len() {
        return Ok(());
    }
    let sentence = format!(
        "It has changed since the run. Undo that, or add --from {} to run again the stages that it affects.",
        all[position]
    );
    Err(StartError::Refused(vec![Diagnostic::new(Code::RequestInvalid, path, sentence)]))
}

/// How the stored run failed, as JSON for the agent that takes up the work.
fn evidence(stored: &Run) -> Option<Vec<u8>> {
    let ending = stored.summary.ending.as_ref().filter(|ending| ending.cause != Cause::Success)?;
    let at = stored.summary.failed_at.as_ref();
    let with_reason_of = |bytes| {
        let reason = ending.reason.as_ref().map(|reason| excerpt(reason.as_bytes(), bytes));
        let (stage, retry) = (at.map(|at| &at.stage), at.map(|at| at.retry));
        json!({ "donor": stored.id, "stage": stage, "retry": retry, "exit": ending.exit, "cause": ending.cause, "reason": reason }).to_string()
    };
    // JSON's escapes can take six bytes for one.
    [2048, 512]
        .map(with_reason_of)
        .into_iter()
        .find(|text| text.len() <= MAX_EVIDENCE_BYTES)
        .map(Into::into)
}
