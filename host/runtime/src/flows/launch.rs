//! All that can refuse a flow's run, beyond the checks of the file itself.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lockgate_assembly::{
    Code, Config, Fault, Intelligence, MAX_REQUEST_BYTES, Program, ProgramKind, Request, Rung,
    Setting, SourceFile,
};
use lockgate_flowfile::{Agent, Checked, Kind, Launch};
use lockgate_record::{open_in, sha256_of};
use lockgate_sandbox::fs::{Space, Tree};
use serde_json::Value;

use super::earlier::PastVisits;
use crate::directories::Places;
use crate::git::Repository;
use crate::guests::MAX_WASM_BYTES;
use crate::log::Observer;
use crate::prepare::{Needs, Prepared, Replier, Start, StartError};
use crate::settings::Settings;
use crate::workflow::Workflow;

/// In a run's directory.
pub(crate) const SOURCES_FOLDER: &str = "sources";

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

pub(crate) struct FlowJob {
    pub checked: Checked,
    pub input: Value,
    pub workspace: Option<PathBuf>,
    repository: Option<Repository>,
    pub model: Option<String>,
    pub timeout: Option<Duration>,
    /// As they were at launch, by their paths in the flow.
    pub checks: BTreeMap<String, Program>,
    pub earlier: Option<PastVisits>,
}

impl FlowLaunch {
    pub async fn prepare(
        self,
        start: Start,
        observer: Arc<dyn Observer>,
    ) -> Result<Prepared, StartError> {
        self.prepare_after(None, None, start, observer).await
    }

    /// `kept` is a run whose copies of the checks are to be used.
    pub(crate) async fn prepare_after(
        self,
        earlier: Option<PastVisits>,
        kept: Option<&Path>,
        start: Start,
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
        let places = Places { workspace: workspace.clone(), hidden, ..Places::default() };

        let scripts = checked.nodes().into_iter().filter_map(|(node, _)| match &node.kind {
            Kind::Check { script, .. } => Some(script.clone()),
            _ => None,
        });
        let view = places
            .open(&start.home, &start.grants.revealed(&settings.grants).map_err(refused)?)
            .map_err(refused)?;
        let view = view.view(&Space::new(&start.home.cache, u64::MAX, Arc::default()));
        let (mut room, repository) =
            (MAX_WASM_BYTES, workspace.as_deref().and_then(Repository::open));
        let checks: BTreeMap<_, _> = (BTreeSet::from_iter(scripts).into_iter())
            .map(|script| (script.clone(), read_check(&script, &view, kept, &mut room)))
            .collect();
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
            return Err(StartError::Flow(faults));
        }
        let checks =
            checks.into_iter().filter_map(|(script, read)| Some((script, read.ok()?))).collect();
        let job =
            FlowJob { checked, input, workspace, repository, model, timeout, checks, earlier };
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
        let (unknown, workflow) = (unknown_tools(&job.checked), Workflow::Flow(job.into()));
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

fn unknown_tools(checked: &Checked) -> Vec<Fault> {
    let listed = ["read", "grep", "find", "ls", "write", "edit", "bash", "subagent"];
    let is_known = |tool: &str| listed.contains(&tool) || matches!(tool, "submit" | "verdict");
    let faults = checked.agents.values().filter_map(|agent| {
        let tool = agent.tools.iter().find(|tool| !is_known(tool))?;
        let sentence = format!(
            "There is no tool `{tool}`. Use {}, or add a plugin that has it.",
            listed.join(", ")
        );
        Some(Fault::new(Code::NotRunnable, &agent.file, sentence))
    });
    faults.collect()
}

pub(super) fn input_of(checked: &Checked, bytes: &[u8]) -> Result<Value, StartError> {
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
        StartError::Refused(vec![Fault::new(Code::RequestInvalid, "input", sentence)])
    })
}

/// Where a run keeps a check. Its own path is likely to start with a dot, which copies of a run drop.
fn kept_path(script: &str) -> String {
    format!("checks/{}", sha256_of(script.as_bytes()).unwrap_or_default())
}

/// Reads through the view, so that a flow cannot have a secret file run and its lines printed.
fn read_check(
    script: &str,
    view: &Tree,
    kept: Option<&Path>,
    room: &mut usize,
) -> Result<Program, String> {
    let name =
        script.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
    let mut bytes = Vec::new();
    let most = *room as u64 + 1;
    let read = match kept {
        Some(run) => open_in(run, &format!("{SOURCES_FOLDER}/{}", kept_path(script)))
            .and_then(|file| file.take(most).read_to_end(&mut bytes)),
        None => {
            let missing = "It is not a file in the view of --in. If git ignores it, add --reveal.";
            view.file(&name).ok_or(missing)?.reader().take(most).read_to_end(&mut bytes)
        }
    };
    let left = room.checked_sub(read.map_err(|error| format!("It cannot be read: {error}."))?);
    *room = left.unwrap_or(0);
    left.ok_or("With it, the flow's checks pass the limit of 128 MiB.")?;
    if bytes.starts_with("\u{FEFF}".as_bytes()) {
        bytes.drain(..3);
    }
    let kind = match bytes.starts_with(b"\0asm") {
        true => ProgramKind::Wasm,
        false => ProgramKind::Script { interpreter: "bash".into(), options: Vec::new() },
    };
    let file = SourceFile { bytes: bytes.into(), executable: true };
    Ok(Program { path: script.into(), name, sha256: file.sha256(), file, kind })
}

impl FlowJob {
    /// What the run keeps, by its path in the run's sources.
    pub fn sources(&self) -> impl Iterator<Item = (String, &[u8])> {
        let checks =
            self.checks.iter().map(|(script, program)| (kept_path(script), &*program.file.bytes));
        self.checked.sources.iter().map(|(path, bytes)| (path.clone(), &**bytes)).chain(checks)
    }

    pub fn repository(&self) -> anyhow::Result<&Repository> {
        self.repository.as_ref().context("the workspace is not in a git repository")
    }

    /// `of_flow` is the `model` of the nearest flow that has one.
    pub fn intelligence(&self, of_flow: Option<&str>, agent: &Agent) -> Setting<String> {
        let rungs = [
            (self.model.as_deref(), Rung::Command),
            (of_flow, Rung::Flow),
            (agent.model.as_deref(), Rung::Stage),
        ];
        let (name, from) = rungs
            .into_iter()
            .find_map(|(name, from)| Some((name?, from)))
            .unwrap_or(("default", Rung::Home));
        Setting { value: name.into(), from }
    }

    /// Each model that an agent of the run can be on.
    fn intelligences(
        &self,
        home: &Path,
        settings: &Settings,
    ) -> Result<BTreeMap<String, (Intelligence, Rung)>, Vec<Fault>> {
        let (mut faults, mut wanted) = (Vec::new(), BTreeMap::new());
        let config = Config::read(home, &mut faults);
        for (node, flows) in self.checked.nodes() {
            let Kind::Agent(turn) = &node.kind else { continue };
            let named: Vec<_> = turn
                .agent
                .names()
                .iter()
                .filter_map(|name| self.checked.agents.get(name))
                .collect();
            let delegates =
                named.iter().any(|agent| agent.tools.iter().any(|tool| tool == "subagent"));
            let agents = if delegates { self.checked.agents.values().collect() } else { named };
            let of_flow = flows.iter().rev().find_map(|flow| flow.model.as_deref());
            wanted.extend(
                agents
                    .into_iter()
                    .map(|agent| self.intelligence(of_flow, agent))
                    .map(|set| (set.value, set.from)),
            );
        }
        let rows = wanted.into_iter().filter_map(|(name, rung)| {
            let of_provider = name.split_once('/').filter(|(provider, _)| settings.provider(provider).is_some());
            let of_provider = of_provider.map(|(provider, model)| Intelligence { provider: Some(provider.into()), model: model.into(), reasoning: "medium" });
            let row = config.intelligences.get(&name).cloned().or(of_provider);
            let sentence = "It is neither an intelligence of the home's, nor PROVIDER/MODEL for a provider that you have. Give --model, or define it:\n\
                lockgate intelligence set NAME --provider PROVIDER --model MODEL [--base-url URL]";
            faults.extend(row.is_none().then(|| Fault::new(Code::IntelligenceUnresolved, &name, sentence)));
            Some((name, (row?, rung)))
        });
        let rows = rows.collect();
        if faults.is_empty() { Ok(rows) } else { Err(faults) }
    }
}
