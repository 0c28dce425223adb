//! All that can refuse a flow's run, beyond the checks of the file itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::{Edition, MAX_REQUEST_BYTES, Request};
use lockgate_flowfile::{Checked, Launch};
use lockgate_sandbox::fs::DiskQuota;
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::Repository;
use serde_json::Value;

use crate::directories::SharedPaths;
use crate::flow::check_programs::{self, CheckSource};
use crate::flow::{FlowJob, PriorVisits};
use crate::log::Observer;
use crate::prepare::{Needs, Prepared, Replier, RunOptions, StartError};
use crate::settings::Settings;
use crate::workflow::LoadedWorkflow;

/// A flow to run, and what on.
pub struct FlowLaunch {
    pub checked: Checked,
    /// Text, or JSON if the flow's `input` is typed.
    pub input: Vec<u8>,
    pub workspace: Option<PathBuf>,
    /// Every agent's, whatever the files say.
    pub model: Option<String>,
    /// The bound on every agent's turn.
    pub timeout: Option<Duration>,
}

impl FlowLaunch {
    pub async fn prepare(
        self,
        start: RunOptions,
        observer: Arc<dyn Observer>,
    ) -> Result<Prepared, StartError> {
        self.prepare_after(None, None, Edition::CURRENT, start, observer).await
    }

    /// `kept` is a run whose copies of the checks are to be used.
    pub(crate) async fn prepare_after(
        self,
        earlier: Option<PriorVisits>,
        kept: Option<&Path>,
        edition: Edition,
        start: RunOptions,
        observer: Arc<dyn Observer>,
    ) -> Result<Prepared, StartError> {
        let Self { checked, input: bytes, workspace, model, timeout } = self;
        let refused = |fault| StartError::Refused(vec![fault]);
        let (input, settings) =
            (input_of(&checked, &bytes)?, Settings::read(&start.home).map_err(refused)?);
        let is_replayed = earlier.as_ref().is_some_and(|earlier| earlier.is_replayed);
        let replier = if is_replayed { Replier::Record } else { Replier::Model };
        let model = settings.grants.only_intelligence.clone().or(model);
        let hidden = kept.filter(|_| is_replayed).map(Path::to_owned).into_iter().collect();
        let places = SharedPaths { workspace: workspace.clone(), hidden, ..SharedPaths::default() };

        let open_directories = || {
            let revealed = start.grants.revealed(&settings.grants).map_err(refused)?;
            places.open(&start.home, &revealed, &settings.keys()).map_err(refused)
        };
        let repository = match workspace.as_deref().filter(|_| checked.uses_git()) {
            Some(folder) => open_repository(folder, checked.commits() && !is_replayed)
                .or_else(|fault| open_directories().and(Err(refused(fault))))?,
            None => None,
        };
        let branch = earlier.as_ref().filter(|_| !is_replayed).and_then(PriorVisits::branch);
        if let Some((repository, branch)) = repository.as_ref().zip(branch) {
            repository.check_tip(&branch).map_err(|error| {
                StartError::Unfit(format!("The run cannot go on with its branch: {error:#}"))
            })?;
        }
        let scripts = check_programs::named_in(&checked);
        let checks = match kept {
            _ if scripts.is_empty() => BTreeMap::new(),
            Some(run) => check_programs::read_all(scripts, CheckSource::Run(run), edition),
            None => {
                let space = DiskQuota::new(&start.home.cache, u64::MAX, Arc::default());
                check_programs::read_all(
                    scripts,
                    CheckSource::View(&open_directories()?.view(&space)),
                    edition,
                )
            }
        };
        let faults = checked.faults_at(&Launch {
            has_script: &|script| {
                checks
                    .get(script)
                    .map_or(Ok(()), |read| read.as_ref().map(drop).map_err(Clone::clone))
            },
            has_workspace: workspace.is_some(),
            is_repository: repository.is_some(),
            may_commit: is_replayed || start.grants.allow_commit,
            somebody_there: is_replayed || observer.can_ask(),
        });
        if !faults.is_empty() {
            // A wrong --in would explain them, so it is named instead.
            open_directories()?;
            return Err(StartError::Flow(faults));
        }
        let checks =
            checks.into_iter().filter_map(|(script, read)| Some((script, read.ok()?))).collect();
        let job = FlowJob {
            checked,
            edition,
            input,
            workspace,
            repository,
            model,
            timeout,
            checks,
            earlier,
        };
        let needs = Needs {
            places,
            programs: job.checks.values().cloned().collect(),
            has_agents: !job.checked.agents.is_empty(),
            intelligences: match start.needs_models(replier) {
                true => {
                    job.intelligences(&start.home.root, &settings).map_err(StartError::Refused)?
                }
                false => BTreeMap::new(),
            },
        };
        let extension = if job.input.is_string() { "txt" } else { "json" }.into();
        let request = Request { bytes, extension, via: "argument" };
        let (unknown, workflow) = (unknown_tools(&job.checked), LoadedWorkflow::Flow(job.into()));
        let prepared = Prepared::fit(workflow, request, needs, start, replier, observer).await?;
        // A plugin names its tools only when it is called.
        let guests = &prepared.guests;
        let has_plugin = guests.tools.iter().any(|(name, _)| guests.pins.contains_key(name));
        match unknown.is_empty() || has_plugin || is_replayed {
            true => Ok(prepared),
            false => Err(StartError::Refused(unknown)),
        }
    }
}

/// The repository that `folder` is in. A failure is found here, before any agent is paid.
fn open_repository(folder: &Path, commits: bool) -> Result<Option<Repository>, Diagnostic> {
    let unusable = |error: anyhow::Error| {
        let sentence = format!("Its git repository cannot be used: {error:#}");
        Diagnostic::new(Code::PathMissing, folder.to_string_lossy(), sentence)
    };
    let repository = Repository::open(folder).map_err(unusable)?;
    repository
        .iter()
        .filter(|_| commits)
        .try_for_each(Repository::check_commit)
        .map_err(unusable)?;
    Ok(repository)
}

fn unknown_tools(checked: &Checked) -> Vec<Diagnostic> {
    let listed = ["read", "grep", "find", "ls", "write", "edit", "bash", "subagent"];
    let is_known = |tool: &str| listed.contains(&tool) || matches!(tool, "submit" | "verdict");
    let faults = checked.agents.values().filter_map(|agent| {
        let tool = agent.tools.iter().find(|tool| !is_known(tool))?;
        let sentence = format!(
            "There is no tool `{tool}`. Use {}, or add a plugin that has it.",
            listed.join(", ")
        );
        Some(Diagnostic::new(Code::NotRunnable, &agent.file, sentence))
    });
    faults.collect()
}

pub(crate) fn input_of(checked: &Checked, bytes: &[u8]) -> Result<Value, StartError> {
    let schema = &checked.flow.input;
    let read = || {
        if bytes.len() > MAX_REQUEST_BYTES {
            return Err("It passes the limit of 4 MiB. Share large files with --in.".to_owned());
        }
        let text =
            str::from_utf8(bytes).or(Err("It is not UTF-8."))?.trim_start_matches('\u{FEFF}');
        if schema.is_string() {
            return Ok(text.replace("\r\n", "\n").into());
        }
        // An enum's value needs no quotes.
        let value = serde_json::from_str(text).unwrap_or_else(|_| text.trim().into());
        schema
            .check(&value)
            .map(|()| value)
            .map_err(|why| format!("It must be JSON of the type {schema}: {why}"))
    };
    read().map_err(|sentence| {
        StartError::Refused(vec![Diagnostic::new(Code::RequestInvalid, "input", sentence)])
    })
}
