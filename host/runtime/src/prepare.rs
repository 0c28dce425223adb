//! Everything that can refuse a run, done before the run exists.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use lockgate_assembly::{Code, Fault, Invocation, Job, Purpose, Request};
use lockgate_sandbox::plugin::{self, Failure};
use lockgate_sandbox::{Builtin, Call, Entropy};

use crate::budget::{Budget, Limits};
use crate::directories::Directories;
use crate::grants::{Granted, Grants};
use crate::guests::{Guests, programs, unrunnable_programs};
use crate::helper::schema_vetter;
use crate::home::Home;
use crate::log::Observer;
use crate::models::{Models, blank_request};
use crate::plugins::Plugins;
use crate::script::Script;
use crate::settings::Settings;

/// What to run.
pub struct Start {
    pub invocation: Invocation,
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
    Refused(Vec<Fault>),
    #[error("{0:#}")]
    Script(anyhow::Error),
    #[error("{0:#}")]
    Machinery(#[from] anyhow::Error),
}

/// A run that is checked, compiled and ready to start.
pub struct Prepared {
    pub(crate) job: Job,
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
}

impl Prepared {
    pub async fn new(start: Start, observer: Arc<dyn Observer>) -> Result<Self, StartError> {
        let Start { invocation, home, grants, limits, script: script_path, correlation, id_file } =
            start;
        let purpose = if script_path.is_some() { Purpose::ScriptedRun } else { Purpose::Run };
        let refused = |fault| StartError::Refused(vec![fault]);
        let settings = Settings::read(&home).map_err(refused)?;
        let mut job =
            check_under(&settings, invocation, &home, purpose).map_err(StartError::Refused)?;
        let granted = Granted::new(grants, &settings.grants, &settings.key_variables(), &job);
        let (granted, budget) =
            (granted.map_err(refused)?, Budget::new(limits.over(settings.limits)));
        let request = job.request.take().ok_or_else(|| {
            let sentence = "There is no request. Give one as an argument, as @FILE, or on stdin.";
            refused(Fault::new(Code::RequestInvalid, "request", sentence))
        })?;
        let plugins = Plugins::of(&home)?;
        let mut faults = unrunnable_programs(&job, &plugins);
        let directories =
            Directories::open(&job, &home, &granted.revealed).map_err(|fault| faults.push(fault));
        if let Some(path) = id_file.as_ref().filter(|path| !path.with_file_name(".").is_dir()) {
            let sentence = "Its folder does not exist. Make it, or give --id-file another path.";
            faults.push(Fault::new(Code::PathMissing, path.to_string_lossy(), sentence));
        }
        let models = match &script_path {
            Some(path) => {
                Ok(Models::Scripted(Script::read(path).map_err(|error| bad_script(path, error))?))
            }
            None => Models::bind(&job, &settings, &plugins, &home)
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
                Guests::for_programs(programs(&job), plugins, &cache_home, time, &*watcher)?;
            if job.reachable().any(|(node, _)| node.has_agent()) {
                guests.add_for_agents(providers, &*watcher)?;
            }
            Ok::<_, StartError>((job, guests))
        });
        let (job, guests) = compiling.await.context("compiling failed")??;
        if let (Models::Scripted(script), Some(path)) = (&models, &script_path) {
            rehearse(script, &guests).await.map_err(|error| bad_script(path, error))?;
        }
        Ok(Self {
            job,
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
        })
    }
}

/// [`Job::check`], with what the home's `lockgate.yaml` says of the job.
pub fn check(invocation: Invocation, home: &Home, purpose: Purpose) -> Result<Job, Vec<Fault>> {
    check_under(&Settings::read(home).map_err(|fault| vec![fault])?, invocation, home, purpose)
}

fn check_under(
    settings: &Settings,
    mut invocation: Invocation,
    home: &Home,
    purpose: Purpose,
) -> Result<Job, Vec<Fault>> {
    let only = &mut invocation.only_intelligence;
    *only = only.take().or(settings.grants.only_intelligence.clone());
    Job::check(invocation, &home.root, purpose, &schema_vetter())
}

/// Has the scripted provider read each reply, so that a bad one is found before the run.
async fn rehearse(script: &Script, guests: &Guests) -> anyhow::Result<()> {
    // A flow of programs has no agent to reply to.
    let Ok(provider) = guests.provider(Builtin::Scripted.name()) else { return Ok(()) };
    for (place, options) in script.all() {
        let call = Call::bare(Entropy::fresh(), Duration::from_secs(60), Default::default());
        let request = plugin::Request { options, ..blank_request("scripted", "medium") };
        let answer = provider.turn(&call, &request, None, Arc::new(|_| {})).await.result;
        if let Err(Failure::Other(words)) = answer.map_err(|halt| anyhow!("{place} {halt}"))? {
            bail!("{place} must be a string or an array of blocks: {words}");
        }
    }
    Ok(())
}

fn bad_script(path: &Path, error: anyhow::Error) -> StartError {
    StartError::Script(error.context(format!("the script {} cannot be used", path.display())))
}
