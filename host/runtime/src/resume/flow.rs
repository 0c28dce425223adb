//! Resuming and replaying the run of a flow file, from the run's own copy of its sources.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::{Edition, Invocation};
use lockgate_flowfile::{Catalogue, Checked};
use lockgate_record::{Run, RunHistory, RunState};
use lockgate_source::{Code, Diagnostic, parse_duration};

use super::{damage_in, damage_to};
use crate::flow::{PriorVisits, SOURCES_FOLDER};
use crate::history::{edition_of, history_of, request_of, start_of};
use crate::log::Observer;
use crate::prepare::{FlowLaunch, Prepared, RunOptions, StartError};

pub(crate) async fn resume(
    donor: &Run,
    invocation: Invocation,
    start: RunOptions,
    observer: Arc<dyn Observer>,
    notes: &mut Vec<String>,
) -> Result<Prepared, StartError> {
    let invalid = |flag: &str, sentence| {
        StartError::Refused(vec![Diagnostic::new(
            Code::RequestInvalid,
            format!("--{flag}"),
            sentence,
        )])
    };
    let frozen =
        invocation.flags.iter().map(|(name, _)| name.as_str()).find(|name| *name != "timeout");
    if let Some(flag) =
        frozen.or(invocation.only_intelligence.as_ref().map(|_| "only-intelligence"))
    {
        return Err(invalid(
            flag,
            "A flow resumes with the settings that it started with. Only --timeout can change.",
        ));
    }
    let timeout = invocation.flags.first().map(|(_, text)| {
        text.as_deref()
            .and_then(time_of)
            .ok_or_else(|| invalid("timeout", "Write a time, as in 90s, 10m or 1h."))
    });
    let mut visits = PriorVisits::default();
    add_life(&mut visits, donor)?;
    if start.home.holds(donor) {
        let older = donor.resumed_runs(&start.home.runs());
        // What a lost or damaged life did is done again.
        let _ = older.iter().try_for_each(|run| add_life(&mut visits, run));
    }
    if let Some(words) = donor.summary.failed_at.as_ref().and_then(|at| visits.decided(&at.stage)) {
        return Err(StartError::Unfit(format!(
            "The flow itself decided its failure, and would again: {words}"
        )));
    }
    let mut launch = launch_of(donor, own_copy(donor)?, invocation.workspace)?;
    launch.timeout = timeout.transpose()?.or(launch.timeout);
    let file = start.home.host_paths_of(donor).map(|paths| paths.assembly);
    let name = &launch.checked.flow.name;
    let is_kept = |now: &[u8]| {
        launch.checked.sources.get(&format!("flows/{name}.md")).is_some_and(|kept| **kept == *now)
    };
    if file.and_then(|file| std::fs::read(file).ok()).is_some_and(|now| !is_kept(&now)) {
        notes.push(format!(
            "{name}.md has changed since the run started. The run goes on with its own copy."
        ));
    }
    let mut prepared = launch
        .prepare_after(Some(visits), Some(&donor.folder), Edition::CURRENT, start, observer)
        .await?;
    prepared.continued_from = Some(start_of(donor)?.0.run.clone());
    Ok(prepared)
}

fn add_life(visits: &mut PriorVisits, run: &Run) -> Result<(), StartError> {
    let (problems, past) = (damage_in(run)?, history_of(run)?);
    let own = past.stages.iter().filter(|stage| stage.lineage.is_empty());
    let (damaged, damage): (HashSet<String>, Vec<String>) = own
        .filter_map(|stage| Some((stage.at.stage.clone(), damage_to(stage, &problems)?)))
        .unzip();
    let of_sources = problems
        .iter()
        .find(|(path, _)| path.starts_with(SOURCES_FOLDER))
        .map(|(path, problem)| format!("{path} {problem}"));
    // A run that ended was synced, so damage to it is no power cut's doing.
    match of_sources.or(damage.into_iter().next().filter(|_| run.state == RunState::Ended)) {
        Some(damage) => return Err(StartError::Damaged(damage)),
        None => visits.add_older(run, past.into(), damaged),
    }
    Ok(())
}

/// With `against`, the flow and its checks are read afresh.
pub(crate) async fn replay(
    run: &Run,
    against: Option<&str>,
    workspace: Option<PathBuf>,
    past: &Arc<RunHistory>,
    start: RunOptions,
    observer: Arc<dyn Observer>,
) -> Result<Prepared, StartError> {
    let checked = match against {
        Some(target) => {
            Catalogue::new(&start.home.root, None).check(target).map_err(StartError::Flow)?
        }
        None => own_copy(run)?,
    };
    let (visits, kept) =
        (PriorVisits::replaying(run, past.clone()), against.is_none().then_some(&*run.folder));
    let edition = if against.is_some() { Edition::CURRENT } else { edition_of(start_of(run)?.0) };
    launch_of(run, checked, workspace)?
        .prepare_after(Some(visits), kept, edition, start, observer)
        .await
}

fn own_copy(run: &Run) -> Result<Checked, StartError> {
    let name = Some(&start_of(run)?.0.assembly)
        .filter(|name| !name.contains('/') && !name.ends_with(".md"));
    let name =
        name.ok_or_else(|| StartError::Damaged("its record has a path for a flow's name".into()))?;
    Catalogue::of_snapshot(run.folder.join(SOURCES_FOLDER)).check(name).map_err(StartError::Flow)
}

fn launch_of(
    run: &Run,
    checked: Checked,
    workspace: Option<PathBuf>,
) -> Result<FlowLaunch, StartError> {
    let given = start_of(run)?.1;
    let timeout = given.options.get("timeout").and_then(|text| time_of(text));
    Ok(FlowLaunch {
        checked,
        input: request_of(run)?.bytes,
        workspace,
        model: given.only_intelligence.clone(),
        timeout,
    })
}

/// A duration, or bare seconds.
fn time_of(text: &str) -> Option<Duration> {
    parse_duration(text).or_else(|| parse_duration(&format!("{text}s")))
}
