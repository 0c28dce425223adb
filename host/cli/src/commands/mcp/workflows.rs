//! The workflows that `mcp serve` offers, each as a tool.

use std::path::Path;

use lockgate_assembly::Purpose;
use lockgate_runtime::{RunOptions, Runtime, StartError, Workflow, offered_name};
use lockgate_source::{Code, Diagnostic, collapse_whitespace};
use rmcp::model::{Tool, object};
use serde_json::json;

use super::result;

/// A description is a stranger's text, which goes into the prompt of the agent that calls it.
const MAX_DESCRIPTION_CHARS: usize = 500;

pub struct ServedWorkflow {
    pub tool: Tool,
    /// The options of each of its runs, less the request.
    pub options: RunOptions,
    source: Source,
}

enum Source {
    Assembly(String),
    Flow(Box<lockgate_flowfile::Checked>),
}

impl ServedWorkflow {
    /// Finds and checks `target`, of either format. It takes only those `slots` that it declares.
    pub async fn find(
        target: &str,
        mut options: RunOptions,
        slots: &[(String, Option<String>)],
        project: Option<&Path>,
        runtime: &Runtime,
    ) -> Result<Self, StartError> {
        let found = runtime.find(target, project)?;
        let (name, description, input, source) = if let Workflow::CheckedFlow(checked) = found {
            let flow = checked.flow.clone();
            let input = Some(flow.input.to_string()).filter(|input| input != "string");
            (flow.name.clone(), flow.description.clone(), input, Source::Flow(checked))
        } else {
            let planned = runtime.check(options.invocation(target.into()), Purpose::Plan);
            let job = planned.map_err(StartError::Refused)?;
            let is_declared = |name: &str| job.assembly.slots.iter().any(|slot| slot.name == name);
            options.flags.extend(slots.iter().filter(|(name, _)| is_declared(name)).cloned());
            let name = job
                .flow_name(job.flow)
                .map_or(job.name.clone(), |flow| format!("{}-{flow}", job.name));
            let description = job.assembly[job.flow].description.clone();
            (name, description, None, Source::Assembly(target.into()))
        };
        let served = Self { tool: tool(&name, &description, input), options, source };
        served.rehearse(runtime).await?;
        Ok(served)
    }

    /// Finds now what would refuse every call, while there is still a person to tell.
    async fn rehearse(&self, runtime: &Runtime) -> Result<(), StartError> {
        match &self.source {
            Source::Flow(checked) => runtime.vet_flow(checked, &self.options).await,
            Source::Assembly(target) => {
                let purpose =
                    if self.options.script.is_some() { Purpose::ScriptedRun } else { Purpose::Run };
                let job = runtime.check(self.options.invocation(target.clone()), purpose);
                runtime.vet_assembly(&job.map_err(StartError::Refused)?, &self.options).await
            }
        }
    }

    pub fn workflow(&self) -> Workflow {
        match &self.source {
            Source::Assembly(target) => Workflow::assembly(target),
            Source::Flow(checked) => Workflow::CheckedFlow(checked.clone()),
        }
    }
}

/// Refuses two workflows of one name, and a slot that none of them declares.
pub fn check_all(
    served: &[ServedWorkflow],
    slots: &[(String, Option<String>)],
) -> Result<(), Diagnostic> {
    let invalid =
        |path: String, sentence| Err(Diagnostic::new(Code::RequestInvalid, path, sentence));
    for (at, workflow) in served.iter().enumerate() {
        if served[..at].iter().any(|earlier| earlier.tool.name == workflow.tool.name) {
            return invalid(
                workflow.tool.name.to_string(),
                "Two of the workflows would have this name. Rename one.",
            );
        }
    }
    match slots.iter().find(|slot| !served.iter().any(|it| it.options.flags.contains(slot))) {
        Some((name, _)) => invalid(
            format!("--{name}"),
            "It is no option of this command, and no workflow has such a slot.",
        ),
        None => Ok(()),
    }
}

/// `input` is the schema of a flow whose input is not a text.
fn tool(name: &str, description: &str, input: Option<String>) -> Tool {
    let description: String =
        collapse_whitespace(description).chars().take(MAX_DESCRIPTION_CHARS).collect();
    let description = format!(
        "Runs the workflow `{name}` in a sandbox, and returns its output and a diff that is not applied. \
         Its author describes it as: {description}"
    );
    let request = input.map_or("What the workflow is to do.".into(), |schema| {
        format!("The workflow's input, as JSON text of this shape: {schema}")
    });
    let parameters = json!({
        "type": "object",
        "properties": { "request": { "type": "string", "description": request } },
        "required": ["request"],
        "additionalProperties": false,
    });
    Tool::new(offered_name(name), description, object(parameters))
        .with_raw_output_schema(object(result::schema()).into())
}
