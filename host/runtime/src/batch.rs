//! Many runs of one workflow, which share its files, their connections and a budget.

use std::path::PathBuf;
use std::sync::Arc;

use lockgate_assembly::{Config, Job, MAX_REQUEST_BYTES, Purpose, Request, RequestSource};
use lockgate_flowfile::Checked;
use lockgate_home::Settings;
use lockgate_record::Run;
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::ProviderKeys;

use crate::batch_state::{BatchHalt, BatchState};
use crate::error::StartError;
use crate::flow::input_of;
use crate::models::intelligence_named;
use crate::observer::Observer;
use crate::options::{RunOptions, Workflow};
use crate::prepare::{FlowLaunch, Prepared, Replier, needs_of};
use crate::runtime::Runtime;
use crate::workflow::LoadedWorkflow;

/// A workflow that has been read once, to be run on many inputs. Make one with [`Runtime::batch`].
pub struct Batch {
    runtime: Runtime,
    state: Arc<BatchState>,
    workflow: ReadWorkflow,
    options: RunOptions,
    config: Config,
    settings: Settings,
}

enum ReadWorkflow {
    Assembly(Box<Job>),
    Flow(Checked),
}

/// What one run of a batch has of its own. What it leaves out is the batch's.
#[derive(Clone, Default)]
pub struct BatchInput {
    pub request: String,
    pub workspace: Option<PathBuf>,
    /// The intelligence of every agent.
    pub intelligence: Option<String>,
}

impl Runtime {
    /// Reads `workflow` for a batch. Each run has `options`, but their `max_cost` holds for all the runs
    /// together. `first` is one of the inputs, which the workflow is checked with. This blocks.
    pub fn batch(
        &self,
        workflow: Workflow,
        mut options: RunOptions,
        first: &BatchInput,
    ) -> Result<Batch, StartError> {
        let (config, settings, _) = self.read_home()?;
        let most_dollars = options.limits.max_cost.take().map(|dollars| dollars.0);
        let state = Arc::new(BatchState {
            keys: settings.keys(&*self.secrets),
            most_dollars,
            ..BatchState::default()
        });
        let workflow = match workflow {
            Workflow::Assembly(target) => {
                let invocation =
                    RunOptions { request: None, ..with_input(&options, first) }.invocation(target);
                ReadWorkflow::Assembly(
                    self.check(invocation, purpose_of(&options))
                        .map_err(StartError::Refused)?
                        .into(),
                )
            }
            Workflow::Flow(target) => ReadWorkflow::Flow(self.read_flow(&target)?),
            Workflow::CheckedFlow(checked) => ReadWorkflow::Flow(*checked),
        };
        let mut config = config;
        config.intelligences.extend(self.own_intelligences());
        Ok(Batch {
            runtime: self.for_batch(state.clone()),
            state,
            workflow,
            options,
            config,
            settings,
        })
    }

    /// Gives a function that says why a request may be neither run nor stored, if that is so.
    pub fn request_check(&self) -> Result<impl Fn(&str) -> Option<&'static str>, StartError> {
        let keys = self.read_home()?.1.keys(&*self.secrets);
        Ok(move |request: &str| fault_of_request(request, &keys))
    }
}

fn fault_of_request(request: &str, keys: &ProviderKeys) -> Option<&'static str> {
    if request.len() > MAX_REQUEST_BYTES {
        return Some("The request passes the limit of 4 MiB.");
    }
    keys.are_in(request.as_bytes())
        .then_some("The request holds a provider's key. Take the key out.")
}

fn with_input(options: &RunOptions, input: &BatchInput) -> RunOptions {
    RunOptions {
        request: Some(RequestSource::Text(input.request.clone())),
        workspace: input.workspace.clone().or(options.workspace.clone()),
        only_intelligence: input.intelligence.clone().or(options.only_intelligence.clone()),
        ..options.clone()
    }
}

fn purpose_of(options: &RunOptions) -> Purpose {
    if options.script.is_some() { Purpose::ScriptedRun } else { Purpose::Run }
}

impl Batch {
    /// The workflow's name, as a record has it.
    pub fn name(&self) -> String {
        match &self.workflow {
            ReadWorkflow::Assembly(job) => job
                .flow_name(job.flow)
                .map_or(job.name.clone(), |flow| format!("{}/{flow}", job.name)),
            ReadWorkflow::Flow(checked) => checked.flow.name.clone(),
        }
    }

    /// Finds what is wrong with `input`, as far as can be told without opening its directory.
    pub fn check(&self, input: &BatchInput) -> Result<(), StartError> {
        let invalid =
            |code, path: &str, sentence: String| Err(Diagnostic::new(code, path, sentence).into());
        let is_defined = |name: &&String| {
            intelligence_named(name, &self.config.intelligences, &self.settings).is_some()
        };
        if let Some(sentence) = fault_of_request(&input.request, &self.state.keys) {
            return invalid(Code::RequestInvalid, "request", sentence.into());
        } else if let Some(folder) = input.workspace.as_ref().filter(|it| !it.is_dir()) {
            return invalid(
                Code::PathMissing,
                "in",
                format!("There is no directory {}.", folder.display()),
            );
        } else if let Some(name) = input
            .intelligence
            .as_ref()
            .filter(|it| self.options.script.is_none() && !is_defined(it))
        {
            let sentence = format!(
                "`{name}` is neither an intelligence of the home's, nor PROVIDER/MODEL for a provider that you have."
            );
            return invalid(Code::IntelligenceUnresolved, "intelligence", sentence);
        }
        match &self.workflow {
            ReadWorkflow::Assembly(job) => {
                self.job_for(job, &with_input(&self.options, input)).map(drop)
            }
            ReadWorkflow::Flow(checked) => input_of(checked, input.request.as_bytes()).map(drop),
        }
    }

    fn job_for(&self, job: &Job, options: &RunOptions) -> Result<Job, StartError> {
        let mut job = job.clone();
        job.workspace = options.workspace.clone();
        job.only_intelligence =
            options.only_intelligence.clone().or(self.settings.grants.only_intelligence.clone());
        if let Some(name) = &job.only_intelligence {
            let row = intelligence_named(name, &self.config.intelligences, &self.settings);
            job.config.intelligences.extend(row.map(|row| (name.clone(), row)));
        }
        let diagnostics = job.unmet_needs(purpose_of(options));
        if diagnostics.is_empty() { Ok(job) } else { Err(StartError::Refused(diagnostics)) }
    }

    /// Prepares a run of the workflow on `input`, as [`Runtime::prepare`] does.
    pub async fn prepare(
        &self,
        input: &BatchInput,
        observer: Arc<dyn Observer>,
    ) -> Result<Prepared, StartError> {
        let options = RunOptions { observer: Some(observer), ..with_input(&self.options, input) };
        match &self.workflow {
            ReadWorkflow::Assembly(job) => {
                let job = self.job_for(job, &options)?;
                let request = Request {
                    bytes: input.request.clone().into(),
                    extension: "txt".into(),
                    via: "argument",
                };
                let needs = needs_of(&job);
                self.runtime
                    .prepare_loaded(
                        LoadedWorkflow::Assembly(job.into()),
                        request,
                        needs,
                        options,
                        Replier::Model,
                    )
                    .await
            }
            ReadWorkflow::Flow(checked) => {
                self.runtime
                    .prepare_flow(FlowLaunch::new(checked.clone(), &options)?, options)
                    .await
            }
        }
    }

    /// Prepares a run that takes over the work of `stored`, which was a run on `input`.
    pub async fn prepare_resume(
        &self,
        stored: &Run,
        input: &BatchInput,
        observer: Arc<dyn Observer>,
    ) -> Result<Prepared, StartError> {
        // A stored run has its own copy of the workflow, which a resume may fall back on.
        if let (ReadWorkflow::Assembly(job), Some(start)) = (&self.workflow, &stored.summary.start)
            && job.assembly.snapshot.hash() != start.assembly_hash
        {
            return Err(StartError::Unfit("The assembly has been edited since that run.".into()));
        }
        let mut options = RunOptions {
            observer: Some(observer),
            request: None,
            ..with_input(&self.options, input)
        };
        if let ReadWorkflow::Flow(_) = self.workflow {
            // A flow resumes with the settings that it started with.
            options.flags.retain(|(name, _)| name == "timeout");
            options = RunOptions {
                only_intelligence: None,
                intelligence: None,
                retries: None,
                local_context: None,
                ..options
            };
        }
        self.runtime.prepare_resume(stored, None, options).await
    }

    /// Counts dollars that were spent elsewhere, such as in an earlier start, against `max_cost`.
    pub fn count_spent(&self, dollars: f64) {
        self.state.spend(dollars);
    }

    /// What has been spent, in US dollars.
    pub fn spent(&self) -> f64 {
        *self.state.dollars.lock()
    }

    pub fn halt(&self) -> Option<&BatchHalt> {
        self.state.halt.get()
    }
}
