//! The tools of the operator's MCP servers that a run is granted.

mod connection;
mod content;
mod process;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use lockgate_home::{McpServer, Settings};
use lockgate_record::{GrantKind, sha256_of};
use lockgate_sandbox::plugin::{ToolOutput, ToolSpec};
use lockgate_source::{Code, Diagnostic, did_you_mean};
use lockgate_workspace::ProviderKeys;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::error::StartError;
use crate::grants::ToolGrant;
use crate::runtime::Runtime;
use crate::tool::offered_name;
use connection::Connection;

/// Some providers refuse a request that has many more.
const MAX_GRANTED_TOOLS: usize = 100;

/// The granted tools, as their servers listed them when the run was prepared.
#[derive(Default)]
pub(crate) struct McpTools {
    pub tools: Vec<McpTool>,
    connections: Vec<Arc<Connection>>,
}

pub(crate) struct McpTool {
    pub listed: ListedTool,
    connection: Arc<Connection>,
}

/// A tool that a server has.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedTool {
    pub server: String,
    /// The server's own name for it.
    pub name: String,
    /// The name that models call it by.
    pub offered_as: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// Whether the home grants it to every run.
    pub granted: bool,
}

impl McpTool {
    pub fn spec(&self) -> ToolSpec {
        let ListedTool { offered_as, description, parameters, .. } = &self.listed;
        ToolSpec {
            name: offered_as.clone(),
            description: description.clone(),
            parameters: parameters.to_string(),
            writes: false,
        }
    }

    /// An error is a text for the agent.
    pub async fn call(
        &self,
        arguments: Map<String, Value>,
        keys: &ProviderKeys,
    ) -> Result<ToolOutput, String> {
        let result = self.connection.call(&self.listed.name, arguments).await;
        let result =
            result.map_err(|error| format!("The MCP server `{}` {error:#}", self.listed.server))?;
        content::output_of(result, keys)
    }
}

impl McpTools {
    /// Starts or reaches each server that `grants` name, and takes the tools that they name.
    pub async fn connect(
        grants: &[ToolGrant],
        runtime: &Runtime,
        settings: &Settings,
        keys: &ProviderKeys,
    ) -> Result<Self, Vec<Diagnostic>> {
        let names = grants.iter().map(|grant| grant.server.as_str());
        let (mut all, mut diagnostics) = Self::of_servers(names, runtime, settings, keys).await;
        let grants = Vec::from_iter(grants.iter().map(|grant| all.in_servers_spelling(grant)));
        if diagnostics.is_empty() {
            diagnostics.extend(grants.iter().filter_map(|grant| all.lacking(grant)));
        }
        all.tools.retain(|it| {
            grants.iter().any(|grant| grant.covers(&it.listed.server, &it.listed.name))
        });
        if all.tools.len() > MAX_GRANTED_TOOLS {
            let count = all.tools.len();
            diagnostics.push(refusal(format!(
                "It grants {count} tools, and the limit is {MAX_GRANTED_TOOLS}. Name those that are needed."
            )));
        }
        if diagnostics.is_empty() {
            return Ok(all);
        }
        all.close().await;
        Err(diagnostics)
    }

    /// Every tool of each of the servers `names` that answers, and what is wrong with the others.
    async fn of_servers(
        names: impl Iterator<Item = &str>,
        runtime: &Runtime,
        settings: &Settings,
        keys: &ProviderKeys,
    ) -> (Self, Vec<Diagnostic>) {
        let servers: BTreeMap<&str, Option<&McpServer>> =
            names.map(|it| (it, settings.mcp.get(it))).collect();
        let open = async |(&name, &server): (&&str, &Option<&McpServer>)| {
            let server = server.ok_or_else(|| unknown_server(name, settings))?;
            if offered_name(name) != name || name.contains("__") {
                return Err(refusal(format!(
                    "Rename the server `{name}`, with only letters, digits, `-` and single `_`."
                )));
            }
            let opened = Connection::open(server, runtime, keys).await;
            opened.map_err(|error| {
                let sentence = format!("The MCP server `{name}` {error:#}");
                Diagnostic::new(Code::ProviderUnreachable, Settings::shown(&runtime.home), sentence)
            })
        };
        let mut opening = Vec::new();
        for entry in &servers {
            opening.push(open(entry));
        }
        let mut all = Self::default();
        let mut diagnostics = Vec::new();
        for (name, opened) in servers.keys().zip(join_all(opening).await) {
            match opened {
                Ok((connection, tools)) => all.add(name, connection.into(), tools, keys),
                Err(diagnostic) => diagnostics.push(diagnostic),
            }
        }
        (all, diagnostics)
    }

    fn add(
        &mut self,
        server: &str,
        connection: Arc<Connection>,
        mut tools: Vec<rmcp::model::Tool>,
        keys: &ProviderKeys,
    ) {
        // A provider's cache of the prompt holds only while the order does.
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        tools.dedup_by(|one, other| one.name == other.name);
        let mut taken: HashSet<String> =
            self.tools.iter().map(|it| it.listed.offered_as.clone()).collect();
        for tool in tools {
            let mut offered_as = offered_name(&format!("{server}__{}", tool.name));
            if !taken.insert(offered_as.clone()) {
                let hash =
                    sha256_of(format!("{server}/{}", tool.name).as_bytes()).unwrap_or_default();
                offered_as = offered_name(&format!("{offered_as}_{hash:.8}"));
            }
            let mut listed = ListedTool {
                server: server.into(),
                offered_as,
                description: tool.description.as_deref().unwrap_or_default().into(),
                parameters: tool.schema_as_json_value(),
                name: tool.name.into(),
                granted: false,
            };
            if keys.are_in(format!("{} {}", listed.description, listed.parameters).as_bytes()) {
                listed.description = "[Its description holds a key, so it is withheld.]".into();
                listed.parameters = serde_json::json!({ "type": "object" });
            }
            self.tools.push(McpTool { listed, connection: connection.clone() });
        }
        self.connections.push(connection);
    }

    /// A grant may spell a tool as models call it, which is all that an agent's file tells of it.
    fn in_servers_spelling(&self, ToolGrant { server, tool }: &ToolGrant) -> ToolGrant {
        let own = self.tools.iter().map(|it| &it.listed).filter(|it| it.server == *server);
        let meant = |tool: &String| {
            let exact = own.clone().find(|it| it.name == *tool);
            let found = exact
                .or_else(|| own.clone().find(|it| it.offered_as == format!("{server}__{tool}")));
            found.map_or(tool, |it| &it.name).clone()
        };
        ToolGrant { server: server.clone(), tool: tool.as_ref().map(meant) }
    }

    fn lacking(&self, ToolGrant { server, tool }: &ToolGrant) -> Option<Diagnostic> {
        let names = self
            .tools
            .iter()
            .filter(|it| it.listed.server == *server)
            .map(|it| it.listed.name.as_str());
        let tool = tool.as_ref().filter(|tool| !names.clone().any(|name| name == *tool))?;
        let nearest = did_you_mean(tool, names);
        Some(refusal(format!(
            "`{server}` has no tool `{tool}`.{nearest} See: lockgate mcp list {server}"
        )))
    }

    /// Ends each session, and each server that was started.
    pub async fn close(&self) {
        join_all(self.connections.iter().map(|connection| connection.close())).await;
    }
}

fn refusal(sentence: String) -> Diagnostic {
    Diagnostic::new(Code::ValueInvalid, GrantKind::AllowTool.to_string(), sentence)
}

fn unknown_server(name: &str, settings: &Settings) -> Diagnostic {
    let nearest = did_you_mean(name, settings.mcp.keys().map(String::as_str));
    refusal(format!(
        "The home has no MCP server `{name}`.{nearest} Add it to lockgate.yaml:\n\
         mcp: {{ {name}: {{ command: [PROGRAM, ARGUMENT] }} }}"
    ))
}

impl Runtime {
    /// Lists the tools of the home's MCP server `only`, or of all of them. Each is started for that, and
    /// then ended. There is a diagnostic for each that does not answer.
    pub async fn mcp_tools(
        &self,
        only: Option<&str>,
    ) -> Result<(Vec<ListedTool>, Vec<Diagnostic>), StartError> {
        let settings = Settings::read(&self.home)?;
        let standing = ToolGrant::all_in(&settings.grants.allow_tool)?;
        let names =
            only.map_or_else(|| settings.mcp.keys().map(String::as_str).collect(), |it| vec![it]);
        let keys = settings.keys(&*self.secrets);
        let (all, diagnostics) =
            McpTools::of_servers(names.into_iter(), self, &settings, &keys).await;
        all.close().await;
        let listed = all.tools.into_iter().map(|McpTool { listed, .. }| ListedTool {
            granted: standing.iter().any(|grant| grant.covers(&listed.server, &listed.name)),
            ..listed
        });
        Ok((listed.collect(), diagnostics))
    }
}
