//! Resuming the run of a flow file, from the run's own copy of its sources.

use std::collections::HashSet;

use lockgate_assembly::Edition;
use lockgate_flowfile::Checked;
use lockgate_home::Home;
use lockgate_record::{Run, RunState};
use lockgate_source::{Code, Diagnostic};

use crate::error::StartError;
use crate::flow::{PriorVisits, SOURCES_FOLDER};
use crate::history::{damage_in, damage_to, history_of};
use crate::options::RunOptions;
use crate::prepare::{FlowLaunch, Prepared};
use crate::runtime::Runtime;

pub(super) async fn prepare(
    runtime: &Runtime,
    stored: &Run,
    options: RunOptions,
) -> Result<Prepared, StartError> {
    refuse_new_settings(&options)?;
    let home = &runtime.home;
    let mut visits = PriorVisits::default();
    add_run(&mut visits, stored)?;
    if home.holds(stored) {
        let older = stored.resumed_runs(&home.runs());
        // What a lost or damaged run did is done again.
        let _ = older.iter().try_for_each(|run| add_run(&mut visits, run));
    }
    let failed_at = stored.summary.failed_at.as_ref();
    if let Some(error) = failed_at.and_then(|at| visits.decided(&at.stage)) {
        let message = format!("The flow itself decided its failure, and would again: {error}");
        return Err(StartError::Unfit(message));
    }
    let mut launch = FlowLaunch::of_stored(stored, None, Edition::CURRENT, visits)?;
    for (name, value) in options.all_flags() {
        launch.settings.set(&name, value.as_deref())?;
    }
    let note = edit_note(stored, &launch.checked, home);
    let mut prepared = runtime.prepare_flow(launch, options).await?;
    prepared.notes.extend(note);
    Ok(prepared)
}

fn refuse_new_settings(options: &RunOptions) -> Result<(), Diagnostic> {
    let flags = options.all_flags().into_iter().map(|(name, _)| name);
    let only_intelligence = options.only_intelligence.as_ref().map(|_| "only-intelligence".into());
    let Some(flag) = flags.chain(only_intelligence).find(|name| name != "timeout") else {
        return Ok(());
    };
    let sentence =
        "A flow resumes with the settings that it started with. Only --timeout can change.";
    Err(Diagnostic::new(Code::RequestInvalid, format!("--{flag}"), sentence))
}

/// A note for the operator, if the flow's file is no longer as the run's own copy has it.
fn edit_note(stored: &Run, own_copy: &Checked, home: &Home) -> Option<String> {
    let now = std::fs::read(home.host_paths_of(stored)?.assembly).ok()?;
    let name = &own_copy.flow.name;
    let kept = own_copy.sources.get(&format!("flows/{name}.md"));
    kept.is_none_or(|kept| **kept != *now).then(|| {
        format!("{name}.md has changed since the run started. The run goes on with its own copy.")
    })
}

fn add_run(visits: &mut PriorVisits, run: &Run) -> Result<(), StartError> {
    let problems = damage_in(run)?;
    let history = history_of(run)?;
    let own = history.stages.iter().filter(|stage| stage.lineage.is_empty());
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
        None => visits.add_older(run, history.into(), damaged),
    }
    Ok(())
}
