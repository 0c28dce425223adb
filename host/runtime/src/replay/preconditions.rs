//! What a replay must have of the stored run's grants, plugins and files.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use lockgate_record::{Event, Given, Grant, GrantKind, RecordedStage, Run, RunHistory};
use lockgate_sandbox::fs::{DiskQuota, Overlay};
use lockgate_source::{Code, Diagnostic};

use crate::error::StartError;
use crate::files::lasting_mounts;
use crate::grants::grant_for;
use crate::history::{changed_in_base, holds, start_of};
use crate::prepare::Prepared;

/// Refuses a replay that lacks something which `run` depended on. `scratch` is an empty folder.
pub(crate) fn check(
    run: &Run,
    history: &RunHistory,
    prepared: &Prepared,
    scratch: &Path,
) -> Result<(), StartError> {
    let diagnostics: Vec<Diagnostic> = missing_grants(history, prepared)
        .chain(missing_plugins(history, run, prepared))
        .chain(changed_file(history, prepared, start_of(run)?.1, scratch)?)
        .collect();
    if diagnostics.is_empty() { Ok(()) } else { Err(StartError::Refused(diagnostics)) }
}

fn events(history: &RunHistory) -> impl Iterator<Item = &Event> {
    history.stages.iter().flat_map(RecordedStage::events)
}

fn missing_grants(history: &RunHistory, prepared: &Prepared) -> impl Iterator<Item = Diagnostic> {
    let used = events(history).flat_map(|event| {
        if let Event::Granted { grants } = event { grants.as_slice() } else { &[] }
    });
    // The record answers for a confined program.
    let needed = used.filter(|grant| grant.flag != GrantKind::AllowExec);
    let missing = needed.filter(|grant| !prepared.granted.covers(grant)).collect::<BTreeSet<_>>();
    missing.into_iter().map(|Grant { flag, value }| {
        let value = shlex::try_quote(value).unwrap_or_default();
        Diagnostic::new(
            Code::RequestInvalid,
            flag.to_string(),
            format!("The run used a grant that this replay lacks. Add {flag} {value}"),
        )
    })
}

/// The operator's tools that the run's agents called, and this home lacks.
fn missing_plugins(
    history: &RunHistory,
    run: &Run,
    prepared: &Prepared,
) -> impl Iterator<Item = Diagnostic> {
    let called = events(history).filter_map(|event| match event {
        Event::GuestCall { guest, .. } => Some(guest.split_once(':')?.0),
        _ => None,
    });
    let was_added =
        |name: &str| run.summary.start.iter().any(|start| start.plugins.contains_key(name));
    let missing: BTreeSet<&str> = called
        .filter(|name| was_added(name) && !prepared.guests.pins.contains_key(*name))
        .collect();
    let sentence = "The run used this plugin. Add it with `lockgate plugin add`, after rebuilding it \
        if it was made for Lockgate 0.1.";
    missing.into_iter().map(move |name| Diagnostic::new(Code::NotRunnable, name, sentence))
}

/// The first file of a shared directory that is not as the run found it.
fn changed_file(
    history: &RunHistory,
    prepared: &Prepared,
    given: &Given,
    scratch: &Path,
) -> anyhow::Result<Option<Diagnostic>> {
    let quota = DiskQuota::new(scratch, u64::MAX, Arc::default());
    let view = prepared.directories.view(&quota);
    prepared.starting_point.iter().try_for_each(|start| start.put_into(&view))?;
    let declared = prepared.directories.declared(&quota)?;
    let mounts = lasting_mounts(&view, &declared, &Overlay::empty(&quota), Arc::default());
    let stages = || history.stages.iter().filter(|stage| !stage.is_called);
    let mut writers: HashMap<&str, Vec<[u64; 2]>> = HashMap::new();
    for stage in stages() {
        stage
            .changes()
            .for_each(|change| writers.entry(&change.path).or_default().push(stage.order));
    }
    let has_no_view = given.workspace && prepared.workflow.workspace().is_none();
    let differing = stages().find_map(|stage| {
        let is_from_the_run = |path: &str| {
            let mut writers = writers.get(path).into_iter().flatten();
            path.starts_with("/tmp/")
                || writers.any(|other| *other != stage.order && other[0] < stage.order[1])
        };
        let path = stage
            .read_set()
            .find(|(path, held)| !is_from_the_run(path) && !holds(&mounts, path, held));
        // A name that a folder has gained need not matter. If it does, a verdict or an output will show it.
        path.map(|(path, _)| (stage, path))
            .or_else(|| Some((stage, changed_in_base(stage, &mounts).filter(|_| has_no_view)?)))
    });
    Ok(differing.map(|(stage, path)| {
        let denial = mounts.journal.denials().0.into_iter().find(|denial| denial.target == path);
        let advice = match denial.and_then(|denial| denial.allow) {
            Some((permission, glob)) => {
                let flag = grant_for(permission);
                let glob = shlex::try_quote(&glob).unwrap_or_default();
                format!("It is hidden now. Add {flag} {glob}")
            }
            None if has_no_view && path.starts_with("/workspace") => {
                "Give the run's directory again, with --in DIR.".into()
            }
            None => "It differs now. Give the directory as it was before the run, with none of \
                     the run's changes."
                .into(),
        };
        Diagnostic::new(
            Code::PathMissing,
            path,
            format!("{} depended on it. {advice}", stage.name()),
        )
    }))
}
