//! `run replay`: a run done again with its recorded replies, in a directory that is thrown away.

mod compare;

pub use compare::ReplayDifference;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use lockgate_assembly::{Edition, Invocation};
use lockgate_record::{Event, Given, Grant, RecordedStage, Run, RunHistory};
use lockgate_sandbox::fs::{DiskQuota, Overlay};
use lockgate_source::{Code, Diagnostic};
use tempfile::TempDir;

use crate::budget::Limits;
use crate::exec::lasting_mounts;
use crate::grants::Grants;
use crate::history::{
    PriorRun, changed_in_base, edition_of, history_of, holds, repeat_invocation, start_of, verified,
};
use crate::home::Home;
use crate::log::Observer;
use crate::prepare::{Needs, Prepared, Replier, RunOptions, StartError};
use crate::resume::flow;
use crate::stop::StopHandle;
use crate::workflow::LoadedWorkflow;
use compare::first_difference;

#[derive(Clone)]
pub struct Replay {
    /// An assembly, or one of its flows, to take the place of the run's own copy.
    pub against: Option<String>,
    pub workspace: Option<PathBuf>,
    /// The declared slots.
    pub flags: Vec<(String, Option<String>)>,
    pub home: Home,
    pub grants: Grants,
    pub limits: Limits,
}

pub struct Replayed {
    pub stages: usize,
    pub difference: Option<ReplayDifference>,
}

impl Replay {
    pub async fn of(
        self,
        run: &Run,
        observer: Arc<dyn Observer>,
        stop: StopHandle,
    ) -> Result<Replayed, StartError> {
        if let Some((path, problem)) = verified(run)?.problems.pop_first() {
            return Err(StartError::Damaged(format!("{path} {problem}")));
        }
        let (recorded, given) = start_of(run)?;
        if run.summary.was_stopped {
            let words = "A signal or a budget ended the run, so it has no ending of its own to compare. Resume it, and replay that.";
            return Err(StartError::Unfit(words.into()));
        }
        let past = Arc::new(history_of(run)?);
        let scratch =
            TempDir::with_prefix("lockgate-").context("no temporary folder can be made")?;
        let mut prepared = self.prepare(run, &past, observer).await?;
        let faults: Vec<Diagnostic> = missing_grants(&past, &prepared)
            .chain(missing_plugins(&past, run, &prepared))
            .chain(changed_file(&past, &prepared, given, &scratch)?)
            .collect();
        if !faults.is_empty() {
            return Err(StartError::Refused(faults));
        }
        let is_edited = prepared.workflow.hash() != recorded.assembly_hash;
        prepared.home.root = scratch.path().join("home");
        prepared.earlier = Some(PriorRun::Replayed(past.clone()));
        let finished = prepared.run(stop).await?;
        let again = Run::read_alone(&finished.folder);
        if again.summary.was_stopped || again.summary.ending.is_none() {
            let reason = finished.ending.reason.unwrap_or_default();
            return Err(StartError::Unfit(format!("The replay did not finish: {reason}")));
        }
        let difference = first_difference([run, &again], [&past, &history_of(&again)?], is_edited);
        Ok(Replayed { stages: past.stages.len(), difference })
    }

    async fn prepare(
        self,
        run: &Run,
        past: &Arc<RunHistory>,
        observer: Arc<dyn Observer>,
    ) -> Result<Prepared, StartError> {
        let Self { against, workspace, flags, home, grants, limits } = self;
        let start =
            RunOptions { home, grants, limits, script: None, correlation: None, id_file: None };
        let (recorded, given) = start_of(run)?;
        if recorded.flow_file {
            return flow::replay(run, against.as_deref(), workspace, past, start, observer).await;
        }
        let invocation = Invocation {
            target: String::new(),
            request: None,
            flags,
            workspace,
            only_intelligence: None,
        };
        let mut invocation = repeat_invocation(run, &run.folder.join("assembly"), invocation)?;
        let edition = if against.is_some() { Edition::CURRENT } else { edition_of(recorded) };
        if let Some(target) = against {
            invocation.target =
                lockgate_assembly::with_flow(&target, recorded.flow.as_deref(), &start.home.root);
        }
        let (mut job, request) = start.job(invocation, Replier::Record, edition)?;
        job.config.defaults = lockgate_assembly::Authored::of_home(&given.home_options);
        // The view must lack what it lacked then, though the assembly is now read from elsewhere.
        let assembly = job
            .workspace
            .iter()
            .zip(&given.assembly_in_workspace)
            .map(|(top, path)| top.join(path));
        let mut needs = Needs::of(&job);
        needs.places.hidden = assembly.chain([run.folder.clone()]).collect();
        Prepared::fit(
            LoadedWorkflow::Assembly(job.into()),
            request,
            needs,
            start,
            Replier::Record,
            observer,
        )
        .await
    }
}

fn events(past: &RunHistory) -> impl Iterator<Item = &Event> {
    past.stages.iter().flat_map(RecordedStage::events)
}

fn missing_grants(past: &RunHistory, prepared: &Prepared) -> impl Iterator<Item = Diagnostic> {
    let used = events(past).flat_map(|event| {
        if let Event::Granted { grants } = event { grants.as_slice() } else { &[] }
    });
    let missing = used.filter(|grant| !prepared.granted.covers(grant)).collect::<BTreeSet<_>>();
    missing.into_iter().map(|Grant { flag, value }| {
        let value = shlex::try_quote(value).unwrap_or_default();
        Diagnostic::new(
            Code::RequestInvalid,
            flag,
            format!("The run used a grant that this replay lacks. Add {flag} {value}"),
        )
    })
}

/// The operator's tools that the run's agents called, and this home lacks.
fn missing_plugins(
    past: &RunHistory,
    run: &Run,
    prepared: &Prepared,
) -> impl Iterator<Item = Diagnostic> {
    let called = events(past).filter_map(|event| match event {
        Event::GuestCall { guest, .. } => Some(guest.split_once(':')?.0),
        _ => None,
    });
    let was_added =
        |name: &str| run.summary.start.iter().any(|start| start.plugins.contains_key(name));
    let missing: BTreeSet<&str> = called
        .filter(|name| was_added(name) && !prepared.guests.pins.contains_key(*name))
        .collect();
    let sentence = "The run used this plugin. Add it with `lockgate plugin add`.";
    missing.into_iter().map(move |name| Diagnostic::new(Code::NotRunnable, name, sentence))
}

/// The first file of a shared directory that is not as the run found it.
fn changed_file(
    past: &RunHistory,
    prepared: &Prepared,
    given: &Given,
    scratch: &TempDir,
) -> anyhow::Result<Option<Diagnostic>> {
    let space = DiskQuota::new(scratch.path(), u64::MAX, Arc::default());
    let (view, declared) =
        (prepared.directories.view(&space), prepared.directories.declared(&space)?);
    let mounts = lasting_mounts(&view, &declared, &Overlay::empty(&space), Arc::default());
    let stages = || past.stages.iter().filter(|stage| !stage.is_called);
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
            .find(|(path, held)| !is_from_the_run(path) && !holds(&mounts, path, *held));
        // A name that a folder has gained need not matter. If it does, a verdict or an output will show it.
        path.map(|(path, _)| (stage, path))
            .or_else(|| Some((stage, changed_in_base(stage, &mounts).filter(|_| has_no_view)?)))
    });
    Ok(differing.map(|(stage, path)| {
        let denial = mounts.journal.denials().0.into_iter().find(|denial| denial.target == path);
        let advice = match denial.and_then(|denial| denial.allow) {
            Some((flag, glob)) => {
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
