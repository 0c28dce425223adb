//! Everything that can refuse a run, done before the run exists.

mod assembly;
mod flow;
mod flow_tools;
mod programs;
mod vet;

pub(crate) use assembly::needs_of;
pub(crate) use flow::FlowLaunch;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use lockgate_assembly::{Edition, Program, Request};
use lockgate_home::{Home, Plugins, Settings};
use lockgate_sandbox::plugin;
use lockgate_sandbox::{Builtin, Call, Entropy};
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::ProviderKeys;

use crate::directories::{Directories, SharedPaths};
use crate::error::StartError;
use crate::grants::Granted;
use crate::guests::{Guests, unrunnable};
use crate::history::{PriorRun, StartingPoint};
use crate::limits::RunLimits;
use crate::mcp::McpTools;
use crate::models::{Binder, Models, Script, WantedIntelligences, blank_request};
use crate::native::NativePrograms;
use crate::observer::Observer;
use crate::options::{RunOptions, Workflow};
use crate::runtime::Runtime;
use crate::stop::StopHandle;
use crate::workflow::LoadedWorkflow;

/// A run that is checked, compiled and ready to start. Dropping it leaves nothing behind.
pub struct Prepared {
    pub(crate) runtime: Runtime,
    /// The home that the run is made in. A run that is thrown away has a temporary one.
    pub(crate) home: Home,
    pub(crate) workflow: LoadedWorkflow,
    pub(crate) request: Request,
    pub(crate) guests: Guests,
    pub(crate) models: Models,
    pub(crate) directories: Directories,
    pub(crate) granted: Granted,
    pub(crate) natives: NativePrograms,
    pub(crate) mcp: McpTools,
    pub(crate) starting_point: Option<StartingPoint>,
    pub(crate) keys: ProviderKeys,
    pub(crate) limits: RunLimits,
    pub(crate) stop: StopHandle,
    pub(crate) observer: Arc<dyn Observer>,
    pub(crate) correlation: Option<String>,
    pub(crate) id_file: Option<PathBuf>,
    pub(crate) prior: Option<PriorRun>,
    pub(crate) continued_from: Option<String>,
    pub(crate) notes: Vec<String>,
}

impl Prepared {
    /// A handle that can stop this run from any thread, before or after it starts.
    pub fn stop_handle(&self) -> StopHandle {
        self.stop.clone()
    }

    /// What the operator should know of the run that this one resumes.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Has the view start at `point`, if the directory is still fit for that.
    pub(crate) fn start_from(
        &mut self,
        mut point: Option<StartingPoint>,
    ) -> Result<(), StartError> {
        if let Some(point) = &mut point {
            point
                .fit_to(&self.directories.view_to_read(), self.workflow.workspace())
                .map_err(StartError::Refused)?;
        }
        self.starting_point = point;
        Ok(())
    }
}

/// What answers a run's agents.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Replier {
    /// The models answer, or the script if there is one.
    Model,
    /// A stored run's replies answer.
    Record,
}

impl Replier {
    fn needs_models(self, options: &RunOptions) -> bool {
        self == Self::Model && options.script.is_none()
    }
}

/// What a workflow asks of the machine.
#[derive(Default)]
pub(crate) struct Needs {
    pub paths: SharedPaths,
    pub programs: Vec<Program>,
    pub has_agents: bool,
    pub intelligences: WantedIntelligences,
    /// In a replay, the native programs that the stored run had.
    pub replayed_programs: Option<Vec<String>>,
}

impl Runtime {
    /// Checks `workflow` and `options`, compiles what they need, and sees that each model's server
    /// and each granted MCP server answers. Nothing of the workflow runs, and nothing is written but the compile cache.
    pub async fn prepare(
        &self,
        workflow: Workflow,
        options: RunOptions,
    ) -> Result<Prepared, StartError> {
        let earlier = options.on_top_of.as_deref();
        let point = earlier
            .map(|run| StartingPoint::after(run, options.workspace.as_deref()))
            .transpose()?;
        let mut prepared = self.prepare_new(workflow, options).await?;
        prepared.start_from(point)?;
        Ok(prepared)
    }

    async fn prepare_new(
        &self,
        workflow: Workflow,
        options: RunOptions,
    ) -> Result<Prepared, StartError> {
        let checked = match workflow {
            Workflow::Assembly(_) if options.base.is_some() => {
                let sentence = "An assembly has no `diff` that could start there.";
                return Err(Diagnostic::new(Code::RequestInvalid, "--base", sentence).into());
            }
            Workflow::Assembly(target) => {
                let invocation = options.invocation(target);
                let (job, request) =
                    self.read_job(invocation, &options, Replier::Model, Edition::CURRENT).await?;
                let needs = needs_of(&job);
                let workflow = LoadedWorkflow::Assembly(job.into());
                return self
                    .prepare_loaded(workflow, request, needs, options, Replier::Model)
                    .await;
            }
            Workflow::Flow(target) => self.read_flow(&target)?,
            Workflow::CheckedFlow(checked) => *checked,
        };
        self.prepare_flow(FlowLaunch::new(checked, &options)?, options).await
    }

    /// Finds, checks and compiles all that a workflow of either format needs.
    pub(crate) async fn prepare_loaded(
        &self,
        workflow: LoadedWorkflow,
        request: Request,
        mut needs: Needs,
        options: RunOptions,
        replier: Replier,
    ) -> Result<Prepared, StartError> {
        let mut settings = Settings::read(&self.home)?;
        if needs.replayed_programs.is_some() {
            // A stranger's record must not have a native program run for the asking.
            settings.grants.allow_exec.clear();
        }
        let slots = &needs.paths.slots;
        let granted =
            Granted::new(&options.grants, &settings, &self.environment, &*self.secrets, slots)?;
        let limits = RunLimits::from(options.limits.over(settings.limits));
        let plugins = Plugins::of(&self.home)?;
        let batch = self.batch.as_deref();
        let keys = batch.map_or_else(|| settings.keys(&*self.secrets), |batch| batch.keys.clone());

        let recorded = needs.replayed_programs.as_deref().unwrap_or_default();
        let natives = NativePrograms::prepare(self, &granted.exec, recorded, &needs.paths, &keys);
        // A directory that cannot be shared would explain the failure, so it is named instead.
        let natives =
            natives.or_else(|it| needs.paths.open(self, &granted.revealed, &keys).and(Err(it)))?;
        needs.programs.retain(|program| !natives.interprets(program));
        let is_flow = matches!(workflow, LoadedWorkflow::Flow(_));
        let judges = needs
            .programs
            .iter()
            .filter(|it| replier == Replier::Model && (is_flow || it.is_gate()));
        let judges: Vec<Program> = judges.cloned().collect();

        let mut diagnostics: Vec<Diagnostic> =
            needs.programs.iter().filter_map(|program| unrunnable(program, &plugins)).collect();
        // This comes first, since it can add to the keys.
        let models = match &options.script {
            Some(path) => {
                Ok(Models::Scripted(Script::read(path).map_err(|error| bad_script(path, error))?))
            }
            None if replier == Replier::Record => Ok(Models::Recorded),
            None => {
                let binder = Binder::new(self, &settings, &plugins, &keys);
                let bound = Models::bind(&needs.intelligences, binder).await;
                bound.map_err(|more| diagnostics.extend(more))
            }
        };
        if limits.cost.or(batch.and_then(|batch| batch.most_dollars)).is_some() {
            diagnostics.extend(models.iter().flat_map(Models::unpriced));
        }
        // A replay sends nothing and keeps nothing.
        if replier == Replier::Model {
            let files =
                workflow.files().into_iter().chain([("request".into(), request.bytes.as_slice())]);
            diagnostics.extend(leaks(files, &keys));
        }
        let directories = needs.paths.open(self, &granted.revealed, &keys);
        let directories = directories.map_err(|diagnostic| diagnostics.push(diagnostic));
        diagnostics.extend(options.id_file.as_deref().and_then(missing_id_folder));
        let (Ok(models), Ok(directories), []) = (models, directories, diagnostics.as_slice())
        else {
            return Err(StartError::Refused(diagnostics));
        };

        let observer = options.observer();
        let uses_tools = needs.has_agents && replier == Replier::Model;
        let guests = self.load_guests(needs, &models, plugins, limits, observer.clone()).await?;
        if let (Models::Scripted(script), Some(path)) = (&models, &options.script) {
            rehearse(script, &guests).await.map_err(|error| bad_script(path, error))?;
        }
        tracing::debug!(workflow = workflow.name(), ?limits, "a run is prepared");
        let mut prepared = Prepared {
            runtime: self.clone(),
            home: self.home.clone(),
            workflow,
            request,
            guests,
            models,
            directories,
            granted,
            natives,
            mcp: McpTools::default(),
            starting_point: None,
            keys,
            limits,
            stop: StopHandle::default(),
            observer,
            correlation: options.correlation,
            id_file: options.id_file,
            prior: None,
            continued_from: None,
            notes: Vec::new(),
        };
        let missing = prepared.missing_programs(&judges).await;
        if !missing.is_empty() {
            return Err(StartError::Refused(missing));
        } else if !uses_tools {
            return Ok(prepared);
        }
        let connecting =
            McpTools::connect(&prepared.granted.tools, self, &settings, &prepared.keys);
        prepared.mcp = connecting.await.map_err(StartError::Refused)?;
        if let LoadedWorkflow::Flow(job) = &prepared.workflow {
            let lacking = self
                .lacking_tools(&job.checked, &prepared.guests, &settings, Some(&prepared.mcp))
                .await;
            if !lacking.is_empty() {
                return Err(StartError::Refused(lacking));
            }
        }
        Ok(prepared)
    }

    async fn load_guests(
        &self,
        needs: Needs,
        models: &Models,
        plugins: Plugins,
        limits: RunLimits,
        observer: Arc<dyn Observer>,
    ) -> Result<Guests, StartError> {
        let runtime = self.clone();
        let providers = models.plugins();
        let is_replay = matches!(models, Models::Recorded);
        let load = move || {
            let engine = runtime.engine()?;
            // The workflow's guests come first, since they can be refused.
            let mut guests = Guests::for_programs(
                &needs.programs,
                plugins,
                engine,
                limits.compile_time,
                observer,
            )?;
            if needs.has_agents {
                guests.add_for_agents(providers, is_replay)?;
            }
            Ok(guests)
        };
        tokio::task::spawn_blocking(load).await?
    }
}

fn missing_id_folder(id_file: &Path) -> Option<Diagnostic> {
    let sentence = "Its folder does not exist. Make it, or give --id-file another path.";
    let is_missing = !id_file.with_file_name(".").is_dir();
    is_missing.then(|| Diagnostic::new(Code::PathMissing, id_file.to_string_lossy(), sentence))
}

/// The files that would take a provider's key to a model and into the run's directory.
fn leaks<'a>(
    files: impl Iterator<Item = (String, &'a [u8])>,
    keys: &ProviderKeys,
) -> Vec<Diagnostic> {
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
        let answer = provider.turn(&call, &request, None, Arc::new(())).await.result;
        // A halt says nothing of the script, and the run reports it if it comes again.
        if let Ok(Err(plugin::Failure { message, .. })) = answer {
            bail!("{place} must be a string or an array of blocks: {message}");
        }
    }
    Ok(())
}

fn bad_script(path: &Path, error: anyhow::Error) -> StartError {
    StartError::Script(error.context(format!("the script {} cannot be used", path.display())))
}
