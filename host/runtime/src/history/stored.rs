//! What a stored run was asked to do, and whether its files are whole.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use lockgate_assembly::{Edition, Invocation, OPTION_NAMES, Request, RequestSource};
use lockgate_record::{
    Given, RECORD_FILE, RecordedStage, Run, RunHistory, RunStart, RunState, SEAL_FILE,
    Verification, hashes_in, open_kept,
};

use crate::error::StartError;

/// The first event of `run`, and what the operator gave it.
pub(crate) fn start_of(run: &Run) -> Result<(&RunStart, &Given), StartError> {
    let start = run
        .summary
        .start
        .as_ref()
        .ok_or_else(|| StartError::Unfit(format!("The run {} never started.", run.id)))?;
    if start.flow.as_ref().is_some_and(|flow| flow.contains('/') || flow.starts_with('.')) {
        return Err(StartError::Damaged(
            "its record names a flow that no assembly can have".into(),
        ));
    }
    let is_child = || StartError::Unfit("That is a child run. Name the run that holds it.".into());
    Ok((start, start.given.as_ref().ok_or_else(is_child)?))
}

/// The rules that the run's own copy of its workflow is read under.
pub(crate) fn edition_of(start: &RunStart) -> Edition {
    start.edition.map_or(Edition::FIRST, Edition)
}

/// Fills in what `run` was asked to do, for the assembly at `root`. Flags that are there already win.
pub(crate) fn repeat_invocation(
    run: &Run,
    root: &Path,
    mut invocation: Invocation,
) -> Result<Invocation, StartError> {
    let (start, given) = start_of(run)?;
    invocation.request = Some(RequestSource::Recorded(request_of(run)?));
    // A relative path needs its `./`, or it would be taken for a name in the home.
    invocation.target = Path::new(".")
        .join(root)
        .join(start.flow.as_deref().unwrap_or_default())
        .to_string_lossy()
        .into();
    let has = |flag: &str| invocation.flags.iter().any(|(name, _)| name == flag);
    if !has("intelligence") {
        invocation.only_intelligence =
            invocation.only_intelligence.or(given.only_intelligence.clone());
    }
    // Any other name would be taken for a slot, and a stranger's record must not supply one.
    let kept = given
        .options
        .iter()
        .filter(|(name, _)| OPTION_NAMES.contains(&name.as_str()) && !has(name));
    let kept: Vec<_> = kept.map(|(name, value)| (name.clone(), Some(value.clone()))).collect();
    invocation.flags.extend(kept);
    Ok(invocation)
}

pub(crate) fn request_of(run: &Run) -> Result<Request, StartError> {
    let (start, _) = start_of(run)?;
    let mut bytes = Vec::new();
    let read = open_kept(&run.folder, &start.request.file)
        .and_then(|mut file| Ok(file.read_to_end(&mut bytes)?));
    read.map_err(|error| StartError::Damaged(format!("{error:#}")))?;
    let via =
        ["task", "stdin"].into_iter().find(|via| *via == start.request.via).unwrap_or("argument");
    let extension = Some(start.request.file.extension()).filter(|text| Request::is_extension(text));
    Ok(Request { bytes, extension: extension.unwrap_or("txt").into(), via })
}

pub(crate) fn verified(run: &Run) -> Result<Verification, StartError> {
    Verification::of(run)
        .map_err(|error| StartError::Damaged(format!("its files cannot be read: {error}")))
}

pub(crate) fn history_of(run: &Run) -> Result<RunHistory, StartError> {
    RunHistory::of(run).map_err(|error| StartError::Damaged(format!("{error:#}")))
}

/// What is wrong with the files of `run`, by path. A record that cannot be trusted is an error.
pub(crate) fn damage_in(run: &Run) -> Result<BTreeMap<String, String>, StartError> {
    let problems = verified(run)?.problems;
    let vouching = [RECORD_FILE, SEAL_FILE].into_iter().filter(|_| run.state == RunState::Ended);
    match vouching.chain(["assembly"]).find_map(|path| problems.get_key_value(path)) {
        Some((path, problem)) => Err(StartError::Damaged(format!("{path} {problem}"))),
        None => Ok(problems),
    }
}

/// What is wrong with a file that `stage` left, given the `problems` of its whole run.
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
