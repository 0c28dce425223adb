//! A flow that has been launched: all that its run reads, and which model each agent is on.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use lockgate_assembly::{Config, ConfigSource, Edition, Intelligence, Program, Setting};
use lockgate_flowfile::{Agent, Checked, Kind};
use lockgate_home::Settings;
use lockgate_record::ImageKind;
use lockgate_sandbox::fs::File;
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::Repository;
use serde_json::Value;

use super::check_programs::kept_path;
use super::input::image_mention;
use super::reuse::PriorVisits;
use crate::models::WantedIntelligences;
use crate::runtime::Runtime;

/// The folder in a run's directory that has its copy of the flow's files.
pub(crate) const SOURCES_FOLDER: &str = "sources";
const UNRESOLVED: &str = "It is neither an intelligence of the home's, nor PROVIDER/MODEL for a \
    provider that you have. Give --model, or define it:\n\
    lockgate intelligence set NAME --provider PROVIDER --model MODEL [--base-url URL]";

pub(crate) struct FlowJob {
    pub checked: Checked,
    /// The rules that its checks run under.
    pub edition: Edition,
    pub input: Value,
    /// The input's file, if it is an image.
    pub image: Option<(ImageKind, Arc<File>)>,
    pub workspace: Option<PathBuf>,
    pub(crate) repository: Option<Repository>,
    /// The commit that `diff` starts from, if it is not `HEAD`.
    pub base: Option<String>,
    pub model: Option<String>,
    pub timeout: Option<Duration>,
    /// The checks' programs as they were at launch, by their paths in the flow.
    pub checks: BTreeMap<String, Program>,
    pub prior: Option<PriorVisits>,
}

impl FlowJob {
    /// What the run keeps, by its path in the run's sources.
    pub fn sources(&self) -> impl Iterator<Item = (String, &[u8])> {
        let checks =
            self.checks.iter().map(|(script, program)| (kept_path(script), &*program.file.bytes));
        self.checked.sources.iter().map(|(path, bytes)| (path.clone(), &**bytes)).chain(checks)
    }

    /// The name and the file of the input, if that is an image and `text` has its value.
    pub fn image_named_in(&self, text: &str) -> Option<(String, &File)> {
        let (kind, file) =
            self.image.as_ref().filter(|(kind, _)| text.contains(&image_mention(*kind)))?;
        Some((format!("request.{}", kind.extension), file))
    }

    pub fn repository(&self) -> anyhow::Result<&Repository> {
        self.repository.as_ref().context("the workspace is not in a git repository")
    }

    /// The intelligence that `agent` is on. `of_flow` is the `model` of the nearest flow that has one.
    pub fn intelligence(&self, of_flow: Option<&str>, agent: &Agent) -> Setting<String> {
        let rungs = [
            (self.model.as_deref(), ConfigSource::Command),
            (of_flow, ConfigSource::Flow),
            (agent.model.as_deref(), ConfigSource::Stage),
        ];
        let (name, from) = rungs
            .into_iter()
            .find_map(|(name, from)| Some((name?, from)))
            .unwrap_or(("default", ConfigSource::Home));
        Setting { value: name.into(), from }
    }

    /// Finds each intelligence that an agent of the run can be on.
    pub(crate) fn intelligences(
        &self,
        runtime: &Runtime,
        settings: &Settings,
    ) -> Result<WantedIntelligences, Vec<Diagnostic>> {
        let mut diagnostics = Vec::new();
        let mut wanted = BTreeMap::new();
        let mut config = Config::read(&runtime.home.root, &mut diagnostics);
        config.intelligences.extend(runtime.own_intelligences());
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
        let mut rows = BTreeMap::new();
        for (name, rung) in wanted {
            match config.intelligences.get(&name).cloned().or_else(|| at_provider(&name, settings))
            {
                Some(row) => _ = rows.insert(name, (row, rung)),
                None => diagnostics.push(Diagnostic::new(
                    Code::IntelligenceUnresolved,
                    name,
                    UNRESOLVED,
                )),
            }
        }
        if diagnostics.is_empty() { Ok(rows) } else { Err(diagnostics) }
    }
}

/// What a name of the form `PROVIDER/MODEL` stands for.
fn at_provider(name: &str, settings: &Settings) -> Option<Intelligence> {
    let (provider, model) = name.split_once('/')?;
    settings.provider(provider)?;
    Some(Intelligence { provider: Some(provider.into()), model: model.into(), reasoning: "medium" })
}
