//! All that can refuse a flow's run, beyond the checks of the file itself.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lockgate_assembly::{Edition, MAX_REQUEST_BYTES, Request, RequestSource};
use lockgate_flowfile::{BuiltinTool, Catalogue, Checked, LaunchConditions};
use lockgate_home::Settings;
use lockgate_record::{ImageKind, Run};
use lockgate_sandbox::fs::{DiskQuota, File};
use lockgate_source::{Code, Diagnostic, Environment, parse_timeout};
use lockgate_workspace::Repository;

use crate::directories::SharedPaths;
use crate::flow::check_programs::{self, ScriptOrigin};
use crate::flow::{FlowJob, PriorVisits, SOURCES_FOLDER, input_of};
use crate::history::{request_of, start_of};
use crate::prepare::{Needs, Prepared, Replier, RunOptions, StartError};
use crate::runtime::Runtime;
use crate::tool::Tool;
use crate::workflow::LoadedWorkflow;

/// A flow to run, and what on.
pub(crate) struct FlowLaunch {
    pub checked: Checked,
    /// The input's text, or its JSON if the flow's `input` is typed.
    pub input: Vec<u8>,
    /// The intelligence of every agent, whatever the files say.
    pub model: Option<String>,
    /// The bound on every agent's turn.
    pub timeout: Option<Duration>,
    /// What `diff` starts from, if not `HEAD`.
    pub base: Option<String>,
    pub edition: Edition,
    pub prior: Option<PriorVisits>,
    /// The directory of a stored run whose copies of the checks are to be used.
    pub checks_from: Option<PathBuf>,
}

impl FlowLaunch {
    /// The launch of a new run.
    pub(super) fn new(checked: Checked, options: &RunOptions) -> Result<Self, Diagnostic> {
        let invalid =
            |path: &str, sentence: &str| Diagnostic::new(Code::RequestInvalid, path, sentence);
        let is_foreign = |name: &String| !["timeout", "intelligence"].contains(&name.as_str());
        let flags = options.all_flags();
        if let Some((name, _)) = flags.iter().find(|(name, _)| is_foreign(name)) {
            return Err(invalid(&format!("--{name}"), "A flow file has no such option or slot."));
        }
        let input = match options.request.clone() {
            Some(RequestSource::Text(text)) => text.into_bytes(),
            Some(RequestSource::Bytes(bytes) | RequestSource::Recorded(Request { bytes, .. })) => {
                bytes
            }
            Some(RequestSource::File(path)) => read_input(&path).map_err(|error| {
                Diagnostic::new(Code::PathMissing, path, format!("It cannot be read: {error}."))
            })?,
            None => return Err(invalid("input", "There is no input. Give one as the request.")),
        };
        let intelligence = flags.into_iter().find(|(name, _)| name == "intelligence");
        Ok(Self {
            checked,
            input,
            model: options.only_intelligence.clone().or(intelligence.and_then(|(_, name)| name)),
            timeout: flow_timeout(options)?,
            base: options.base.clone(),
            edition: Edition::CURRENT,
            prior: None,
            checks_from: None,
        })
    }
}

/// The bound on an agent's turn that `options` give, if they give one.
pub(crate) fn flow_timeout(options: &RunOptions) -> Result<Option<Duration>, Diagnostic> {
    let given = options.all_flags().into_iter().find(|(name, _)| name == "timeout");
    let Some((_, text)) = given else { return Ok(None) };
    let sentence = "Write a time, as in 90, 10m or 1h.";
    let time = text.as_deref().and_then(parse_timeout);
    time.map(Some).ok_or(Diagnostic::new(Code::RequestInvalid, "--timeout", sentence))
}

/// Reads one byte past the limit at most, which is enough to be refused.
fn read_input(path: &str) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Runtime {
    /// Finds and checks a flow by its path, or by its name among those shipped and the home's.
    pub(crate) fn read_flow(&self, target: &str) -> Result<Checked, StartError> {
        Catalogue::new(&self.home.root, None).check(target).map_err(StartError::Flow)
    }

    pub(crate) async fn prepare_flow(
        &self,
        launch: FlowLaunch,
        options: RunOptions,
    ) -> Result<Prepared, StartError> {
        let is_replayed = launch.prior.as_ref().is_some_and(|prior| prior.is_replayed);
        let replier = if is_replayed { Replier::Record } else { Replier::Model };
        let bytes = launch.input.clone();
        let runtime = self.clone();
        let read = move || runtime.flow_job(launch, &options, replier).map(|job| (job, options));
        let ((job, needs), options) = tokio::task::spawn_blocking(read).await??;
        let of_text = if job.input.is_string() { "txt" } else { "json" };
        let extension = job.image.as_ref().map_or(of_text, |(kind, _)| kind.extension).into();
        let request = Request { bytes, extension, via: "argument" };
        let unknown = unknown_tools(&job.checked, &self.tools);
        let workflow = LoadedWorkflow::Flow(job.into());
        let prepared = self.prepare_loaded(workflow, request, needs, options, replier).await?;
        // A plugin names its tools only when it is called.
        let guests = &prepared.guests;
        let has_plugin = guests.tools.iter().any(|(name, _)| guests.pins.contains_key(name));
        if !unknown.is_empty() && !has_plugin && !is_replayed {
            return Err(StartError::Refused(unknown));
        }
        Ok(prepared)
    }

    /// Reads the repository and the checks, and sees that the flow can run on them. This blocks.
    fn flow_job(
        &self,
        launch: FlowLaunch,
        options: &RunOptions,
        replier: Replier,
    ) -> Result<(FlowJob, Needs), StartError> {
        let FlowLaunch { checked, input, model, timeout, base, edition, prior, checks_from } =
            launch;
        let image =
            ImageKind::of(&input).map(|kind| (kind, File::from_bytes(input.clone().into())));
        let input = input_of(&checked, &input)?;
        let settings = Settings::read(&self.home)?;
        let is_replayed = replier == Replier::Record;
        let workspace = options.workspace.clone();
        let hidden = Vec::from_iter(checks_from.clone().filter(|_| is_replayed));
        let paths = SharedPaths { workspace: workspace.clone(), hidden, ..SharedPaths::default() };
        let open_directories = || {
            let revealed = options.grants.revealed(&settings.grants)?;
            paths.open(self, &revealed, &settings.keys(&*self.secrets))
        };
        let mut repository =
            match workspace.as_deref().filter(|_| checked.uses_git() || base.is_some()) {
                Some(folder) => {
                    open_repository(folder, checked.commits() && !is_replayed, &self.environment)
                        .or_else(|diagnostic| open_directories().and(Err(diagnostic)))?
                }
                None => None,
            };
        let base = base.map(|name| set_base(repository.as_mut(), &name)).transpose()?;
        let branch = prior.as_ref().filter(|_| !is_replayed).and_then(PriorVisits::branch);
        if let Some((repository, branch)) = repository.as_ref().zip(branch) {
            repository.check_tip(&branch).map_err(|error| {
                StartError::Unfit(format!("The run cannot go on with its branch: {error:#}"))
            })?;
        }
        let scripts = check_programs::named_in(&checked);
        let checks = match &checks_from {
            _ if scripts.is_empty() => BTreeMap::new(),
            Some(run) => check_programs::read_all(scripts, ScriptOrigin::Run(run), edition),
            None => {
                // The view is only read, so nothing is ever put in this quota's folder.
                let disk = DiskQuota::new(&self.home.cache, u64::MAX, Arc::default());
                let view = open_directories()?.view(&disk);
                check_programs::read_all(scripts, ScriptOrigin::View(&view), edition)
            }
        };
        let has_script = |script: &str| match checks.get(script) {
            Some(Err(why)) => Err(why.clone()),
            _ => Ok(()),
        };
        let diagnostics = checked.diagnostics_at(&LaunchConditions {
            has_script: &has_script,
            has_workspace: workspace.is_some(),
            is_repository: repository.is_some(),
            may_commit: is_replayed || options.grants.allow_commit,
            somebody_there: is_replayed || options.observer().can_ask(),
        });
        if !diagnostics.is_empty() {
            // A wrong workspace would explain them, so it is named instead.
            open_directories()?;
            return Err(StartError::Flow(diagnostics));
        }
        let checks =
            checks.into_iter().filter_map(|(script, read)| Some((script, read.ok()?))).collect();
        let model = settings.grants.only_intelligence.clone().or(model);
        let job = FlowJob {
            checked,
            edition,
            input,
            image,
            workspace,
            repository,
            base,
            model,
            timeout,
            checks,
            prior,
        };
        let intelligences = if replier.needs_models(options) {
            job.intelligences(self, &settings).map_err(StartError::Refused)?
        } else {
            BTreeMap::new()
        };
        let programs = job.checks.values().cloned().collect();
        let has_agents = !job.checked.agents.is_empty();
        let replayed_programs =
            job.prior.as_ref().filter(|_| is_replayed).map(PriorVisits::native_programs);
        Ok((job, Needs { paths, programs, has_agents, intelligences, replayed_programs }))
    }
}

/// The repository that `folder` is in. A failure is found here, before any agent is paid.
fn open_repository(
    folder: &Path,
    commits: bool,
    environment: &Environment,
) -> Result<Option<Repository>, Diagnostic> {
    let unusable = |error: anyhow::Error| {
        let sentence = format!("Its git repository cannot be used: {error:#}");
        Diagnostic::new(Code::PathMissing, folder.to_string_lossy(), sentence)
    };
    let repository = Repository::open(folder, environment).map_err(unusable)?;
    repository
        .iter()
        .filter(|_| commits)
        .try_for_each(Repository::check_commit)
        .map_err(unusable)?;
    Ok(repository)
}

/// Makes the flow's `diff` start at `name`, and returns the id of that commit.
fn set_base(repository: Option<&mut Repository>, name: &str) -> Result<String, Diagnostic> {
    let base = repository.context("--in names no git repository").and_then(|it| it.set_base(name));
    base.map_err(|error| {
        Diagnostic::new(
            Code::ValueInvalid,
            "--base",
            format!("`{name}` cannot be used: {error:#}."),
        )
    })
}

/// A diagnostic for each agent that lists a tool which is neither built in nor one of `own_tools`.
fn unknown_tools(checked: &Checked, own_tools: &[Arc<dyn Tool>]) -> Vec<Diagnostic> {
    let builtin = BuiltinTool::listable().map(|tool| tool.to_string());
    let listed: Vec<String> =
        builtin.chain(own_tools.iter().map(|own| own.name().into())).collect();
    let is_known = |tool: &str| {
        BuiltinTool::named(tool).is_some() || own_tools.iter().any(|own| own.name() == tool)
    };
    let diagnostics = checked.agents.values().filter_map(|agent| {
        let tool = agent.tools.iter().find(|tool| !is_known(tool))?;
        let sentence = format!(
            "There is no tool `{tool}`. Use {}, or add a plugin that has it.",
            listed.join(", ")
        );
        Some(Diagnostic::new(Code::NotRunnable, &agent.file, sentence))
    });
    diagnostics.collect()
}

impl FlowLaunch {
    /// The launch that repeats the stored `run`. Its flow and checks are the run's own copies, or
    /// else `checked` and the workspace's.
    pub fn of_stored(
        run: &Run,
        checked: Option<Checked>,
        edition: Edition,
        prior: PriorVisits,
    ) -> Result<Self, StartError> {
        let given = start_of(run)?.1;
        Ok(Self {
            checks_from: checked.is_none().then(|| run.folder.clone()),
            checked: checked.map_or_else(|| own_copy(run), Ok)?,
            input: request_of(run)?.bytes,
            model: given.only_intelligence.clone(),
            timeout: given.options.get("timeout").and_then(|text| parse_timeout(text)),
            base: given.base.clone(),
            edition,
            prior: Some(prior),
        })
    }
}

fn own_copy(run: &Run) -> Result<Checked, StartError> {
    let name = Some(&start_of(run)?.0.assembly)
        .filter(|name| !name.contains('/') && !name.ends_with(".md"));
    let name =
        name.ok_or_else(|| StartError::Damaged("its record has a path for a flow's name".into()))?;
    Catalogue::of_snapshot(run.folder.join(SOURCES_FOLDER)).check(name).map_err(StartError::Flow)
}
