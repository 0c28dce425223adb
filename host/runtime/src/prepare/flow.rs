//! All that can refuse a flow's run, beyond the checks of the file itself.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Context;
use lockgate_assembly::{Edition, MAX_REQUEST_BYTES, Request, RequestSource};
use lockgate_flowfile::{Catalogue, Checked, LaunchConditions};
use lockgate_home::Settings;
use lockgate_record::{ImageKind, Run};
use lockgate_sandbox::fs::File;
use lockgate_source::{Code, Diagnostic, Environment};
use lockgate_workspace::Repository;

use crate::directories::SharedPaths;
use crate::flow::check_programs::{self, ScriptOrigin};
use crate::flow::{FlowJob, FlowSettings, PriorVisits, SOURCES_FOLDER, input_of, intelligences_of};
use crate::history::{edition_of, request_of, start_of};
use crate::prepare::{Needs, Prepared, Replier, RunOptions, StartError};
use crate::runtime::Runtime;
use crate::workflow::LoadedWorkflow;

/// A flow to run, and what on.
pub(crate) struct FlowLaunch {
    pub checked: Checked,
    /// The input's text, or its JSON if the flow's `input` is typed.
    pub input: Vec<u8>,
    /// The intelligence of every agent, whatever the files say.
    pub model: Option<String>,
    pub settings: FlowSettings,
    /// What `diff` starts from, if not `HEAD`.
    pub base: Option<String>,
    pub edition: Edition,
    pub prior: Option<PriorVisits>,
    /// The directory of a stored run whose copies of the checks are to be used.
    pub checks_from: Option<PathBuf>,
}

impl FlowLaunch {
    /// The launch of a new run.
    pub fn new(checked: Checked, options: &RunOptions) -> Result<Self, Diagnostic> {
        let invalid =
            |path: &str, sentence: &str| Diagnostic::new(Code::RequestInvalid, path, sentence);
        let mut settings = FlowSettings::default();
        let mut intelligence = None;
        for (name, value) in options.all_flags() {
            match (name.as_str(), value) {
                ("intelligence", Some(value)) => intelligence = Some(value),
                (_, value) => settings.set(&name, value.as_deref())?,
            }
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
        Ok(Self {
            checked,
            input,
            model: options.only_intelligence.clone().or(intelligence),
            settings,
            base: options.base.clone(),
            edition: Edition::CURRENT,
            prior: None,
            checks_from: None,
        })
    }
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
        self.catalogue(None).check(target).map_err(StartError::Flow)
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
        let workflow = LoadedWorkflow::Flow(job.into());
        self.prepare_loaded(workflow, request, needs, options, replier).await
    }

    /// Reads the repository and the checks, and sees that the flow can run on them. This blocks.
    fn flow_job(
        &self,
        launch: FlowLaunch,
        options: &RunOptions,
        replier: Replier,
    ) -> Result<(FlowJob, Needs), StartError> {
        let FlowLaunch { checked, input, model, settings: own, base, edition, prior, checks_from } =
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
                let view = open_directories()?.view_to_read();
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
            settings: own,
            checks,
            prior,
        };
        let intelligences = if replier.needs_models(options) {
            let (wanted, lacking) =
                intelligences_of(&job.checked, job.model.as_deref(), self, &settings);
            if !lacking.is_empty() {
                return Err(StartError::Refused(
                    lacking.into_iter().map(|it| it.diagnostic).collect(),
                ));
            }
            wanted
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
        let mut settings = FlowSettings::default();
        given.options.iter().try_for_each(|(name, value)| settings.set(name, Some(value)))?;
        Ok(Self {
            checks_from: checked.is_none().then(|| run.folder.clone()),
            checked: checked.map_or_else(|| own_copy(run), Ok)?,
            input: request_of(run)?.bytes,
            model: given.only_intelligence.clone(),
            settings,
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
    let is_first = edition_of(start_of(run)?.0) == Edition::FIRST;
    let catalogue = if is_first { Catalogue::of_first_snapshot } else { Catalogue::of_snapshot };
    catalogue(run.folder.join(SOURCES_FOLDER)).check(name).map_err(StartError::Flow)
}
