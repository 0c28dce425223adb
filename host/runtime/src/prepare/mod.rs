//! Everything that can refuse a run, done before the run exists.

mod flow;

pub use flow::FlowLaunch;
pub(crate) use flow::input_of;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use lockgate_assembly::{
    ConfigSource, Edition, Intelligence, Invocation, Job, Program, Purpose, Request,
};
use lockgate_sandbox::fs::ProviderKeys;
use lockgate_sandbox::plugin::{self, Failure};
use lockgate_sandbox::{Builtin, Call, Entropy};
use lockgate_source::{Code, Diagnostic};

use crate::budget::{Budget, Limits};
use crate::directories::{Directories, SharedPaths};
use crate::grants::{Granted, Grants};
use crate::guests::{Guests, programs, unrunnable};
use crate::helper::schema_vetter;
use crate::history::PriorRun;
use crate::home::Home;
use crate::log::Observer;
use crate::models::{Models, Script, blank_request};
use crate::plugins::Plugins;
use crate::settings::Settings;
use crate::workflow::LoadedWorkflow;

/// How a run is to go, whatever it runs.
pub struct RunOptions {
    pub home: Home,
    /// On top of those in `lockgate.yaml`.
    pub grants: Grants,
    pub limits: Limits,
    /// Replies that stand in for every model.
    pub script: Option<PathBuf>,
    /// The caller's own tag for the run.
    pub correlation: Option<String>,
    /// Where to write the run's id, once it has one.
    pub id_file: Option<PathBuf>,
}

/// Why there is no run.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the run is refused")]
    Refused(Vec<Diagnostic>),
    #[error("the flow is refused")]
    Flow(Vec<lockgate_flowfile::Fault>),
    #[error("{0:#}")]
    Script(anyhow::Error),
    /// The run to resume or to replay is not in a state for that.
    #[error("{0}")]
    Unfit(String),
    #[error("the run is damaged: {0}")]
    Damaged(String),
    #[error("{0:#}")]
    Machinery(#[from] anyhow::Error),
}

/// A run that is checked, compiled and ready to start.
pub struct Prepared {
    pub(crate) workflow: LoadedWorkflow,
    pub(crate) request: Request,
    pub(crate) guests: Guests,
    pub(crate) models: Models,
    pub(crate) directories: Directories,
    pub(crate) granted: Granted,
    pub(crate) budget: Budget,
    pub(crate) home: Home,
    pub(crate) correlation: Option<String>,
    pub(crate) id_file: Option<PathBuf>,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) earlier: Option<PriorRun>,
    pub(crate) continued_from: Option<String>,
}

/// What answers a run's agents.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replier {
    /// Or the script, if there is one.
    Model,
    Record,
}

/// What a workflow asks of the machine.
pub(crate) struct Needs {
    pub places: SharedPaths,
    pub programs: Vec<Program>,
    pub has_agents: bool,
    /// Each with the rung that names it.
    pub intelligences: BTreeMap<String, (Intelligence, ConfigSource)>,
}

impl Needs {
    pub fn of(job: &Job) -> Self {
        let named = || {
            job.reachable()
                .filter(|(node, _)| node.has_agent())
                .map(|(_, options)| options.intelligence)
        };
        let rows = named().filter_map(|set| {
            Some((set.value.clone(), (job.config.intelligences.get(&set.value)?.clone(), set.from)))
        });
        Self {
            places: SharedPaths::of(job),
            programs: programs(job).cloned().collect(),
            has_agents: named().next().is_some(),
            intelligences: rows.collect(),
        }
    }
}

impl RunOptions {
    pub(crate) fn needs_models(&self, replier: Replier) -> bool {
        replier == Replier::Model && self.script.is_none()
    }

    /// The checked job, and its request.
    pub(crate) fn job(
        &self,
        invocation: Invocation,
        replier: Replier,
        edition: Edition,
    ) -> Result<(Job, Request), StartError> {
        let purpose = if self.needs_models(replier) { Purpose::Run } else { Purpose::ScriptedRun };
        let mut job =
            check_under(edition, invocation, &self.home, purpose).map_err(StartError::Refused)?;
        let request = job.request.take().ok_or_else(|| {
            let sentence = "There is no request. Give one as an argument, as @FILE, or on stdin.";
            StartError::Refused(vec![Diagnostic::new(Code::RequestInvalid, "request", sentence)])
        })?;
        Ok((job, request))
    }
}

impl Prepared {
    /// For an assembly.
    pub async fn new(
        invocation: Invocation,
        start: RunOptions,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, StartError> {
        let (job, request) = start.job(invocation, Replier::Model, Edition::CURRENT)?;
        let needs = Needs::of(&job);
        Self::fit(
            LoadedWorkflow::Assembly(job.into()),
            request,
            needs,
            start,
            Replier::Model,
            observer,
        )
        .await
    }

    /// Finds, checks and compiles all that the workflow needs.
    pub(crate) async fn fit(
        workflow: LoadedWorkflow,
        request: Request,
        needs: Needs,
        start: RunOptions,
        replier: Replier,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, StartError> {
        let RunOptions { home, grants, limits, script: script_path, correlation, id_file } = start;
        let refused = |fault| StartError::Refused(vec![fault]);
        let settings = Settings::read(&home).map_err(refused)?;
        let granted =
            Granted::new(grants, &settings.grants, &settings.key_variables(), &needs.places.slots);
        let (granted, budget) =
            (granted.map_err(refused)?, Budget::new(limits.over(settings.limits)));
        let plugins = Plugins::of(&home)?;
        let mut faults: Vec<Diagnostic> =
            needs.programs.iter().filter_map(|program| unrunnable(program, &plugins)).collect();
        let keys = settings.keys();
        // A replay sends nothing and keeps nothing.
        if replier == Replier::Model {
            faults.extend(leaks(&workflow, &request, &keys));
        }
        let directories =
            needs.places.open(&home, &granted.revealed, &keys).map_err(|fault| faults.push(fault));
        if let Some(path) = id_file.as_ref().filter(|path| !path.with_file_name(".").is_dir()) {
            let sentence = "Its folder does not exist. Make it, or give --id-file another path.";
            faults.push(Diagnostic::new(Code::PathMissing, path.to_string_lossy(), sentence));
        }
        let models = match &script_path {
            Some(path) => {
                Ok(Models::Scripted(Script::read(path).map_err(|error| bad_script(path, error))?))
            }
            None if replier == Replier::Record => Ok(Models::Recorded),
            None => Models::bind(&needs.intelligences, &settings, &plugins, &home)
                .await
                .map_err(|more| faults.extend(more)),
        };
        let (Ok(models), Ok(directories), []) = (models, directories, faults.as_slice()) else {
            return Err(StartError::Refused(faults));
        };

        let (providers, cache_home, watcher) = (models.plugins(), home.clone(), observer.clone());
        let compiling = tokio::task::spawn_blocking(move || {
            let time = budget.compile_time;
            // The workflow's guests come first, since they can be refused.
            let mut guests =
                Guests::for_programs(&needs.programs, plugins, &cache_home, time, &*watcher)?;
            if needs.has_agents {
                guests.add_for_agents(providers, &*watcher)?;
            }
            Ok::<_, StartError>(guests)
        });
        let guests = compiling.await.context("compiling failed")??;
        if let (Models::Scripted(script), Some(path)) = (&models, &script_path) {
            rehearse(script, &guests).await.map_err(|error| bad_script(path, error))?;
        }
        Ok(Self {
            workflow,
            request,
            guests,
            models,
            directories,
            granted,
            budget,
            home,
            correlation,
            id_file,
            observer,
            earlier: None,
            continued_from: None,
        })
    }
}

/// [`Job::check`], with what the home's `lockgate.yaml` says of the job.
pub fn check(
    invocation: Invocation,
    home: &Home,
    purpose: Purpose,
) -> Result<Job, Vec<Diagnostic>> {
    check_under(Edition::CURRENT, invocation, home, purpose)
}

fn check_under(
    edition: Edition,
    mut invocation: Invocation,
    home: &Home,
    purpose: Purpose,
) -> Result<Job, Vec<Diagnostic>> {
    let settings = Settings::read(home).map_err(|fault| vec![fault])?;
    let only = &mut invocation.only_intelligence;
    *only = only.take().or(settings.grants.only_intelligence.clone());
    Job::check_under(edition, invocation, &home.root, purpose, &schema_vetter())
}

/// The files that would take a provider's key to a model and into the run's directory.
fn leaks(workflow: &LoadedWorkflow, request: &Request, keys: &ProviderKeys) -> Vec<Diagnostic> {
    let files = workflow.files().into_iter().chain([("request".into(), request.bytes.as_slice())]);
    let sentence = "It holds a provider's key, which no guest can be given. Take the key out.";
    let leaking = files.filter(|(_, bytes)| keys.are_in(bytes));
    leaking.map(|(path, _)| Diagnostic::new(Code::RequestInvalid, path, sentence)).collect()
}

/// Has the scripted provider read each reply, so that a bad one is found before the run.
async fn rehearse(script: &Script, guests: &Guests) -> anyhow::Result<()> {
    // A flow of programs has no agent to reply to.
    let Ok(provider) = guests.provider(Builtin::Scripted.name()) else { return Ok(()) };
    for (place, options) in script.structured() {
        let call = Call::bare(Entropy::fresh(), Duration::from_secs(60), Default::default());
        let request = plugin::Request { options, ..blank_request("scripted", "medium") };
        let answer = provider.turn(&call, &request, None, Arc::new(|_| {})).await.result;
        // A halt says nothing of the script, and the run reports it if it comes again.
        if let Ok(Err(Failure::Other(words))) = answer {
            bail!("{place} must be a string or an array of blocks: {words}");
        }
    }
    Ok(())
}

fn bad_script(path: &Path, error: anyhow::Error) -> StartError {
    StartError::Script(error.context(format!("the script {} cannot be used", path.display())))
}
