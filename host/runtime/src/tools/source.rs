//! The places that an agent's tools come from.

use std::time::Duration;

use lockgate_record::{Event, WORKSPACE};
use lockgate_sandbox::fs::Access;
use lockgate_sandbox::plugin::{Offer, ToolOutput, ToolSpec};
use lockgate_sandbox::{Call, CallOutcome, Guest, World};
use serde_json::Value;

use super::{Arguments, Controller, first_edition};
use crate::bounded::bounded;
use crate::engine::ToolSetting;
use crate::exec::{Role, StageContext};
use crate::failure::{Failure, Outcome};
use crate::history::ReplayLog;
use crate::mcp::McpTool;
use crate::tool::Tool;

#[derive(Clone, Copy)]
pub(super) enum ToolSource<'a> {
    /// A built-in or an operator's plugin, which runs in the sandbox.
    Wasm { plugin: &'a str, guest: &'a Guest },
    /// A tool of the program that embeds the runtime.
    Rust(&'a dyn Tool),
    /// A granted tool of an MCP server.
    Mcp(&'a McpTool),
    /// In a replay, the record stands in for each tool that ran outside the sandbox.
    Recorded(&'a ReplayLog),
}

impl<'a> ToolSource<'a> {
    /// The sources of `stage`: the built-ins, then the operator's plugins and MCP tools, then the caller's tools.
    pub fn all_of(stage: &'a StageContext) -> Vec<Self> {
        let plugins = stage.run.guests.tools.iter();
        let mut sources: Vec<_> =
            plugins.map(|(plugin, guest)| Self::Wasm { plugin, guest }).collect();
        sources.extend(stage.run.mcp.tools.iter().map(Self::Mcp));
        match &stage.replay {
            Some(log) => sources.push(Self::Recorded(log)),
            None => sources.extend(stage.run.runtime.tools.iter().map(|tool| Self::Rust(&**tool))),
        }
        sources
    }

    /// Whether its tools are those of MCP servers. In a replay the record cannot tell, so they may be.
    pub fn may_be_mcp(self) -> bool {
        matches!(self, Self::Mcp(_) | Self::Recorded(_))
    }

    pub fn is_built_in(self, stage: &StageContext) -> bool {
        matches!(self, Self::Wasm { plugin, .. } if !stage.run.guests.pins.contains_key(plugin))
    }

    pub async fn describe(
        self,
        stage: &StageContext,
        controls: &impl Controller,
        timeout: Duration,
    ) -> Outcome<Vec<ToolSpec>> {
        match self {
            Self::Wasm { plugin, guest } => {
                describe_plugin(stage, plugin, guest, controls, timeout).await
            }
            Self::Rust(tool) => Ok(vec![ToolSpec {
                name: tool.name().into(),
                description: tool.description().into(),
                parameters: tool.parameters().to_string(),
                writes: false,
            }]),
            Self::Mcp(tool) => Ok(vec![tool.spec()]),
            Self::Recorded(log) => {
                // No model reads these, so a name is enough.
                let spec = |name: &String| ToolSpec {
                    name: name.clone(),
                    description: String::new(),
                    parameters: "{}".into(),
                    writes: false,
                };
                Ok(log.external_tools.iter().map(spec).collect())
            }
        }
    }

    /// Calls the tool of `spec`. The call is at `position` among those of its reply.
    pub async fn call(
        self,
        stage: &StageContext,
        spec: &ToolSpec,
        position: usize,
        arguments: Arguments,
        time_left: Duration,
        controls: &mut impl Controller,
    ) -> Outcome<CallOutcome<Result<ToolOutput, String>>> {
        let name = &spec.name;
        let stop = &stage.run.budget.stop;
        let record_external = || {
            stage.run.budget.check_not_stopped()?;
            Outcome::Ok(stage.log.record(Event::ExternalCall { tool: name.clone() })?)
        };
        Ok(match self {
            Self::Wasm { plugin, guest } => {
                let mut rights =
                    stage.call(&format!("{plugin}:{name}"), time_left, Role::Worker)?;
                for view in rights.mounts.iter_mut().filter(|mount| mount.at == WORKSPACE) {
                    view.access = if spec.writes { Access::Write } else { Access::Read };
                }
                if name == "edit" && stage.replays_first_edition() {
                    rights.env.push((first_edition::VARIABLE.into(), String::new()));
                }
                guest
                    .call_tool(&rights, name, &Value::Object(arguments).to_string(), controls)
                    .await
            }
            Self::Rust(tool) => {
                record_external()?;
                let checked = async {
                    let result = tool.call(Value::Object(arguments)).await;
                    let (Ok(text) | Err(text)) = &result;
                    if stage.run.keys.are_in(text.as_bytes()) {
                        return Err("The result holds a provider's key, so it is withheld.".into());
                    }
                    result.map(Into::into)
                };
                bounded(checked, time_left, stop).await
            }
            Self::Mcp(tool) => {
                record_external()?;
                bounded(tool.call(arguments, &stage.run.keys), time_left, stop).await
            }
            Self::Recorded(log) => {
                record_external()?;
                let lost = || Failure::fault("The record has no result for a call of a tool.");
                let result = log.result(position).ok_or_else(lost)?.map(Into::into);
                bounded(std::future::ready(result), time_left, stop).await
            }
        })
    }
}

async fn describe_plugin(
    stage: &StageContext,
    name: &str,
    guest: &Guest,
    controls: &impl Controller,
    timeout: Duration,
) -> Outcome<Vec<ToolSpec>> {
    let guests = &stage.run.guests;
    let offer = if guest.implements(World::Tool) { Offer::new() } else { controls.offer() };
    let key = ToolSetting {
        builtin: name.into(),
        offer,
        interpreters: guests.lazy.interpreter_names(),
        native_programs: stage.run.natives.names.clone(),
    };
    let described = (!guests.pins.contains_key(name)).then_some(&guests.lazy.engine.described);
    if let Some(specs) = described.and_then(|all| all.lock().get(&key).cloned()) {
        return Ok(specs);
    }
    let launcher = Some(stage.launcher(Role::Worker));
    let call = Call { launcher, ..stage.bare_call(name, timeout)? };
    let specs = guest.describe(&call, controls).await.result.or_else(|halt| {
        stage.run.budget.propagate_fatal(&halt)?;
        Err(Failure::fault(format!("The {name} plugin {halt}.")))
    })?;
    if let Some(described) = described {
        described.lock().insert(key, specs.clone());
    }
    Ok(specs)
}
