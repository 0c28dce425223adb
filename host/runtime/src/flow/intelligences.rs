//! Which model each agent of a flow is on.

use std::collections::BTreeMap;

use lockgate_assembly::{Config, ConfigSource, Setting};
use lockgate_flowfile::{Agent, BuiltinTool, Checked, Flow, Kind, Thinking};
use lockgate_home::Settings;
use lockgate_source::{Code, Diagnostic};

use crate::models::{WantedIntelligences, intelligence_named};
use crate::runtime::Runtime;

/// An intelligence that the home lacks.
pub(crate) struct LackingIntelligence {
    pub diagnostic: Diagnostic,
    /// Whether it is the one for agents that name none.
    pub is_default: bool,
}

/// The intelligence that `agent` is on, with `:LEVEL` after it if anything says how hard to think.
/// `chosen` is the operator's, and `of_flow` the `model` of the nearest flow that has one.
pub(super) fn intelligence_of(
    chosen: Option<&str>,
    of_flow: Option<&str>,
    of_node: Option<Thinking>,
    agent: &Agent,
) -> Setting<String> {
    let sources = [
        (chosen, ConfigSource::Command),
        (of_flow, ConfigSource::Flow),
        (agent.model.as_deref(), ConfigSource::Stage),
    ];
    let first = sources.into_iter().find_map(|(name, from)| Some((name?, from)));
    let (name, from) = first.unwrap_or(("default", ConfigSource::Home));
    let (plain, in_name) = Thinking::split_from(name);
    let level = in_name.filter(|_| chosen.is_some()).or(of_node).or(in_name).or(agent.thinking);
    Setting { value: level.map_or(plain.into(), |level| format!("{plain}:{level}")), from }
}

/// Finds each intelligence that an agent of the flow can be on.
pub(crate) fn intelligences_of(
    checked: &Checked,
    chosen: Option<&str>,
    runtime: &Runtime,
    settings: &Settings,
) -> (WantedIntelligences, Vec<LackingIntelligence>) {
    let mut diagnostics = Vec::new();
    let mut defined = Config::read(&runtime.home.root, &mut diagnostics).intelligences;
    defined.extend(runtime.own_intelligences());
    let lacking = diagnostics
        .into_iter()
        .map(|diagnostic| LackingIntelligence { diagnostic, is_default: false });
    let mut lacking = Vec::from_iter(lacking);
    let mut rows = BTreeMap::new();
    let mut unresolved = BTreeMap::new();
    for (Setting { value: name, from }, file) in named_in(checked, chosen) {
        match intelligence_named(&name, &defined, settings) {
            Some(row) => _ = rows.insert(name, (row, from)),
            None => _ = unresolved.insert(Thinking::split_from(&name).0.to_owned(), (from, file)),
        }
    }
    lacking.extend(unresolved.into_iter().map(|(name, (from, file))| {
        let named_by = file.map(|file| format!(" {file} names it.")).unwrap_or_default();
        let sentence = format!(
            "It is neither an intelligence of the home's, nor PROVIDER/MODEL for a provider that you \
             have.{named_by} Give --model, or define it:\n\
             lockgate intelligence set {} --provider PROVIDER --model MODEL [--base-url URL]",
            shlex::try_quote(&name).unwrap_or("NAME".into())
        );
        let diagnostic = Diagnostic::new(Code::IntelligenceUnresolved, name, sentence);
        LackingIntelligence { diagnostic, is_default: from == ConfigSource::Home }
    }));
    (rows, lacking)
}

/// The intelligence of each agent at each node, with the file that names it, if one does.
pub(crate) fn named_in<'a>(
    checked: &'a Checked,
    chosen: Option<&str>,
) -> Vec<(Setting<String>, Option<&'a str>)> {
    let mut all = Vec::new();
    for (node, flows) in checked.nodes() {
        let Kind::Agent(turn) = &node.kind else { continue };
        let named: Vec<_> =
            turn.agent.names().iter().filter_map(|name| checked.agents.get(name)).collect();
        let delegates =
            named.iter().any(|agent| agent.builtin_tools().any(|it| it == BuiltinTool::Subagent));
        let subagents = checked.agents.values().filter(|_| delegates).map(|agent| (agent, None));
        let flow: Option<&Flow> = flows.into_iter().rfind(|flow| flow.model.is_some());
        for (agent, thinking) in
            named.into_iter().map(|agent| (agent, turn.thinking)).chain(subagents)
        {
            let setting =
                intelligence_of(chosen, flow.and_then(|it| it.model.as_deref()), thinking, agent);
            let file = match setting.from {
                ConfigSource::Flow => flow.map(|flow| flow.file.as_str()),
                ConfigSource::Stage => Some(agent.file.as_str()),
                _ => None,
            };
            all.push((setting, file));
        }
    }
    all
}
