//! Refusing a flow whose agents list a tool that its run would not have.

use std::collections::BTreeSet;
use std::time::Duration;

use lockgate_flowfile::{Agent, BuiltinTool, Checked};
use lockgate_home::Settings;
use lockgate_sandbox::plugin::NoDecisions;
use lockgate_sandbox::{Call, Entropy};
use lockgate_source::{Code, Diagnostic, did_you_mean};

use crate::guests::Guests;
use crate::mcp::McpTools;
use crate::runtime::Runtime;

const DESCRIBE_TIME: Duration = Duration::from_mins(1);

impl Runtime {
    /// A diagnostic for each kind of fault in each agent's `tools`. Without `granted`, any tool of one
    /// of the home's MCP servers passes.
    pub(super) async fn lacking_tools(
        &self,
        checked: &Checked,
        guests: &Guests,
        settings: &Settings,
        granted: Option<&McpTools>,
    ) -> Vec<Diagnostic> {
        let mut known: BTreeSet<String> =
            BuiltinTool::listable().map(|it| it.to_string()).collect();
        known.extend(self.tools.iter().map(|tool| tool.name().into()));
        known
            .extend(granted.iter().flat_map(|it| &it.tools).map(|it| it.listed.offered_as.clone()));
        for (_, plugin) in guests.tools.iter().filter(|(name, _)| guests.pins.contains_key(name)) {
            let call = Call::bare(Entropy::fresh(), DESCRIBE_TIME, Default::default());
            // A plugin that cannot say is a fault of the first stage that has an agent.
            let Ok(specs) = plugin.describe(&call, &NoDecisions).await.result else {
                return Vec::new();
            };
            known.extend(specs.into_iter().map(|spec| spec.name));
        }
        let of_agent = |agent: &Agent| {
            let sentences = faults_of(agent, &known, settings, granted.is_some());
            Vec::from_iter(
                sentences.into_iter().map(|it| Diagnostic::new(Code::NotRunnable, &agent.file, it)),
            )
        };
        checked.agents.values().flat_map(|agent| of_agent(agent)).collect()
    }
}

fn faults_of(
    agent: &Agent,
    known: &BTreeSet<String>,
    settings: &Settings,
    needs_grants: bool,
) -> Vec<String> {
    let mut sentences = Vec::new();
    let mut unknown = Vec::new();
    let grant = |server, tool| {
        shlex::try_quote(&format!("{server}/{tool}")).unwrap_or_default().into_owned()
    };
    let is_lacking = |name: &&String| !known.contains(*name) && BuiltinTool::named(name).is_none();
    for name in agent.tools.named.iter().filter(is_lacking) {
        match (name.split_once('('), name.split_once("__")) {
            (Some((tool, _)), _) => sentences.push(format!(
                "Lockgate cannot hold a tool to a scope, as `{name}` asks. Take it out of `tools`, or \
                 write `{tool}` for the whole tool, which still reaches only the sandbox."
            )),
            (_, Some((server, tool))) if settings.mcp.contains_key(server) => sentences.extend(
                needs_grants.then(|| format!("It lists `{name}`. To grant that, add:\n--allow-tool {}", grant(server, tool))),
            ),
            (_, Some((server, tool))) => sentences.push(format!(
                "There is no tool `{name}`. Take it out of `tools`, or add the server `{server}` under \
                 `mcp` in lockgate.yaml, and run with --allow-tool {}", grant(server, tool)
            )),
            (None, None) => unknown.push(name.as_str()),
        }
    }
    let servers =
        agent.tools.mcp_prefixes.iter().filter_map(|prefix| Some(prefix.split_once("__")?.0));
    sentences.extend(servers.filter(|it| !settings.mcp.contains_key(*it)).map(|server| {
        format!("It lists the tools of `{server}`. Take them out of `tools`, or add that server under `mcp` in lockgate.yaml.")
    }));
    if let Some(first) = unknown.first() {
        let names = || known.iter().map(String::as_str);
        sentences.push(format!(
            "There is no tool `{}`.{} Take {} out of `tools`, or add a plugin or an MCP server that does \
             that work. The tools: {}.",
            unknown.join("` or `"),
            did_you_mean(first, names()),
            if unknown.len() == 1 { "it" } else { "them" },
            Vec::from_iter(names()).join(", "),
        ));
    }
    sentences
}
