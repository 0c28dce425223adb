//! `run resume`: what can refuse it, and which of the donor's stages are out of the question.

pub(crate) mod flow;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_assembly::{Edition, Invocation, Job, Snapshot};
use lockgate_record::{
    Cause, RECORD_FILE, RecordedStage, Run, RunHistory, RunState, SEAL_FILE, excerpt, hashes_in,
};
use lockgate_source::{Code, Diagnostic};
use serde_json::json;

use crate::history::{
    PriorRun, ResumedRun, edition_of, history_of, repeat_invocation, start_of, verified,
};
use crate::home::Home;
use crate::log::Observer;
use crate::prepare::{Needs, Prepared, Replier, RunOptions, StartError};
use crate::workflow::LoadedWorkflow;

const MAX_EVIDENCE_BYTES: usize = 4096;

pub struct Resume {
    pub donor: Run,
    /// The flow's root entry from which nothing is carried.
    pub from: Option<String>,
    /// Its target and its request are the donor's, and so are the options that it leaves out.
    pub invocation: Invocation,
    pub start: RunOptions,
}

impl Resume {
    /// Returns the new run, and what its operator should know of the donor.
    pub async fn prepare(
        self,
        observer: Arc<dyn Observer>,
    ) -> Result<(Prepared, Vec<String>), StartError> {
        let Self { donor, from, invocation, start } = self;
        let (recorded, given) = start_of(&donor)?;
        if donor.state == RunState::Running {
            return Err(StartError::Unfit(format!("The run {} is still going.", donor.id)));
        } else if donor.summary.output.is_some() && from.is_none() {
            let advice =
                if recorded.flow_file { "" } else { " To do part of it again, add --from STAGE." };
            let words = format!("The run {} succeeded.{advice}", donor.id);
            return Err(StartError::Unfit(words));
        } else if given.workspace && invocation.workspace.is_none() {
            let sentence = "The run had a view of a directory, and a resumed run inherits none. Give it again.";
            return Err(StartError::Refused(vec![Diagnostic::new(
                Code::PathMissing,
                "--in",
                sentence,
            )]));
        }
        let mut notes = Vec::from_iter(
            donor.is_torn.then(|| "The last line of its record is torn, and is left out.".into()),
        );
        if recorded.flow_file {
            if from.is_some() {
                let sentence = "A flow file resumes from where it stopped.";
                let fault = Diagnostic::new(Code::RequestInvalid, "--from", sentence);
                return Err(StartError::Refused(vec![fault]));
            }
            let prepared = flow::resume(&donor, invocation, start, observer, &mut notes).await?;
            return Ok((prepared, notes));
        }
        let (root, edition) = match original_assembly(&donor, &start.home) {
            Some(root) => (root, Edition::CURRENT),
            None => {
                notes.push("Its assembly is not at hand, so the run's own copy is used.".into());
                (donor.folder.join("assembly"), edition_of(recorded))
            }
        };
        let invocation = repeat_invocation(&donor, &root, invocation)?;
        let problems = damage_in(&donor)?;
        let past = history_of(&donor)?;

        let (mut job, request) = start.job(invocation, Replier::Model, edition)?;
        job.name = recorded.assembly.clone();
        let afresh = entries_from(&job, from.as_deref())?;
        if job.assembly.snapshot.hash() != recorded.assembly_hash {
            allow_edits(&donor, &job, &afresh)?;
        }
        let kept: BTreeSet<&str> =
            entries(&job).into_iter().filter(|entry| !afresh.contains(entry)).collect();
        let objections = objections(&donor, &past, &kept, &problems)?;
        let (needs, workflow) = (Needs::of(&job), LoadedWorkflow::Assembly(job.into()));
        let mut prepared =
            Prepared::fit(workflow, request, needs, start, Replier::Model, observer).await?;
        prepared.continued_from = Some(past.id.clone());
        let lacking = given.grants.iter().filter(|grant| !prepared.granted.covers(grant));
        notes.extend(lacking.map(|grant| {
            format!("The run had {} {}, which this one has not.", grant.flag, grant.value)
        }));
        prepared.earlier =
            Some(PriorRun::Resumed(ResumedRun::new(past, objections, evidence(&donor)).into()));
        Ok((prepared, notes))
    }
}

/// For each stage, why it cannot be carried whatever the view holds. `kept` are the root entries
/// before `--from`, and `problems` those of the donor's files.
fn objections(
    donor: &Run,
    past: &RunHistory,
    kept: &BTreeSet<&str>,
    problems: &BTreeMap<String, String>,
) -> Result<Vec<Option<String>>, StartError> {
    let mut writers: HashMap<String, u64> = HashMap::new();
    for stage in past.stages.iter().filter(|stage| stage.succeeded()) {
        for change in stage.changes() {
            let first = writers.entry(stage.place_of(&change.path)).or_insert(u64::MAX);
            *first = stage.order[0].min(*first);
        }
    }
    let objection = |stage: &RecordedStage| {
        let entry = stage.root_entry();
        match damage_to(stage, problems) {
            _ if !kept.contains(entry) => Ok(Some("--from says so".into())),
            // A run that ended was synced, so this is no power cut's doing.
            Some(damage) if stage.succeeded() && donor.state == RunState::Ended => {
                let words = format!("{damage}. To do that work again, add --from {entry}");
                Err(StartError::Damaged(words))
            }
            Some(damage) => Ok(Some(damage)),
            None => Ok(dropped_sight(stage, &writers).map(|path| {
                format!("it saw {path}, which a stage that did not finish had changed")
            })),
        }
    };
    past.stages.iter().map(objection).collect()
}

/// The assembly where it was, so that an edit to it is never passed over. `None` if it is gone, or
/// the run is from elsewhere.
fn original_assembly(donor: &Run, home: &Home) -> Option<PathBuf> {
    let original = home.host_paths_of(donor).map(|paths| PathBuf::from(paths.assembly));
    original.filter(|root| root.join("ASSEMBLY.md").is_file())
}

/// What is wrong with the donor's files. A record that cannot be trusted is an error.
pub(crate) fn damage_in(donor: &Run) -> Result<BTreeMap<String, String>, StartError> {
    let problems = verified(donor)?.problems;
    let vouching = [RECORD_FILE, SEAL_FILE].into_iter().filter(|_| donor.state == RunState::Ended);
    match vouching.chain(["assembly"]).find_map(|path| problems.get_key_value(path)) {
        Some((path, problem)) => Err(StartError::Damaged(format!("{path} {problem}"))),
        None => Ok(problems),
    }
}

pub(crate) fn damage_to(
    stage: &RecordedStage,
    problems: &BTreeMap<String, String>,
) -> Option<String> {
    let folder = format!("{}{}/", stage.prefix(), stage.at.stage_folder());
    let inside =
        problems.range(folder.clone()..).next().filter(|(path, _)| path.starts_with(&folder));
    let mut named = stage.entries.iter().flat_map(hashes_in);
    let (path, problem) = inside.or_else(|| {
        named.find_map(|(path, _)| problems.get_key_value(&(stage.prefix() + &path)))
    })?;
    Some(format!("{path} {problem}"))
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
    let sentence = format!("--from takes one of the flow's root entries: {}.", all.join(", "));
    let position = position.ok_or(StartError::Refused(vec![Diagnostic::new(
        Code::ValueInvalid,
        name,
        sentence,
    )]))?;
    Ok(all.split_off(position))
}

/// An edit is fine only inside the entries that run afresh.
fn allow_edits(donor: &Run, job: &Job, afresh: &[&str]) -> Result<(), StartError> {
    let copy = Snapshot::of_assembly(&donor.folder.join("assembly"), &mut Vec::new());
    let copy = copy.filter(|copy| {
        Some(&copy.hash()) == donor.summary.start.as_ref().map(|start| &start.assembly_hash)
    });
    let copy =
        copy.ok_or_else(|| StartError::Damaged("its copy of the assembly was altered".into()))?;
    let (all, flow) = (entries(job), Path::new(&job.assembly[job.flow].path));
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
        "It has changed since the run. Undo that, or add --from {} to do the work that it bears on again.",
        all[position]
    );
    Err(StartError::Refused(vec![Diagnostic::new(Code::RequestInvalid, path, sentence)]))
}

/// How the donor failed, as JSON for the agent that takes up the work.
fn evidence(donor: &Run) -> Option<Vec<u8>> {
    let ending = donor.summary.ending.as_ref().filter(|ending| ending.cause != Cause::Success)?;
    let at = donor.summary.failed_at.as_ref();
    let with_reason_of = |bytes| {
        let reason = ending.reason.as_ref().map(|reason| excerpt(reason.as_bytes(), bytes));
        let (stage, retry) = (at.map(|at| &at.stage), at.map(|at| at.retry));
        json!({ "donor": donor.id, "stage": stage, "retry": retry, "exit": ending.exit, "cause": ending.cause, "reason": reason }).to_string()
    };
    // JSON's escapes can take six bytes for one.
    [2048, 512]
        .map(with_reason_of)
        .into_iter()
        .find(|text| text.len() <= MAX_EVIDENCE_BYTES)
        .map(Into::into)
}
