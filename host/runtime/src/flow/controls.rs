//! The host's side of `submit`, `verdict` and `subagent`.

use lockgate_assembly::MAX_SUBFLOW_CALLS;
use lockgate_flowfile::Schema;
use lockgate_record::{Event, ToolDecision};
use lockgate_sandbox::plugin::{Accepted, Decider, Decision, Ruling};
use serde_json::{Value, json};

use super::sandboxed::SandboxExecutor;
use super::turn::ActiveAgent;
use crate::exec::StageContext;
use crate::failure::{Failure, StepError};
use crate::tools::Controller;

/// What a turn must end with.
#[derive(Clone, Copy)]
pub(super) enum Wanted<'a> {
    Text,
    Typed(&'a Schema),
    /// A call of `verdict`, which may close the obligations that have these ids.
    Verdict(&'a [String]),
}

pub(super) struct TurnControls<'a> {
    executor: &'a SandboxExecutor,
    stage: &'a StageContext,
    active: &'a ActiveAgent<'a>,
    wanted: Wanted<'a>,
    calls_made: u32,
    pub answer: Option<Value>,
    /// What ended the run during a decision.
    pub broken: Option<Failure>,
}

impl<'a> TurnControls<'a> {
    pub fn new(
        executor: &'a SandboxExecutor,
        stage: &'a StageContext,
        active: &'a ActiveAgent,
        wanted: Wanted<'a>,
    ) -> Self {
        Self { executor, stage, active, wanted, calls_made: 0, answer: None, broken: None }
    }

    fn accept(&mut self, tool: &str, decision: &str, answer: Value) -> Ruling {
        let decided = ToolDecision {
            tool: tool.into(),
            decision: decision.into(),
            ..ToolDecision::default()
        };
        self.stage
            .log
            .record(Event::ToolCall(decided))
            .map_err(|error| self.break_off(error.into()))?;
        self.answer = Some(answer);
        Ok(Accepted::Done)
    }

    fn break_off(&mut self, failure: Failure) -> String {
        self.broken = Some(failure);
        "The work cannot go on.".into()
    }

    async fn delegate(&mut self, name: &str, task: String) -> Ruling {
        let agents = &self.executor.job.checked.agents;
        let agent = agents.get(name).ok_or_else(|| format!("There is no agent `{name}`."))?;
        self.calls_made += 1;
        let frame = self.active.frame;
        match self.executor.subagent(self.stage, frame, agent, task, self.calls_made).await {
            Ok(answer) => Ok(Accepted::Answer(answer)),
            Err(StepError::Recoverable(error)) => Err(format!("It failed ({}).", error.kind)),
            Err(StepError::Fatal(failure)) => Err(self.break_off(failure)),
        }
    }
}

/// A tool's arguments are an object, so any other type goes in a field.
fn is_wrapped(schema: &Schema) -> bool {
    schema.json_schema()["type"] != "object"
}

impl Controller for TurnControls<'_> {
    fn ends_the_turn(&self) -> bool {
        self.answer.is_some() || self.broken.is_some()
    }
}

impl Decider for TurnControls<'_> {
    fn granted(&self) -> Vec<&'static str> {
        let is_shallow = (self.stage.log.run.lineage.len() as u64) < MAX_SUBFLOW_CALLS;
        let offers = [
            ("submit", self.active.answer_tools.submit.is_some()),
            ("verdict", self.active.answer_tools.verdict),
            ("subagent", is_shallow && self.active.agent.tools.has("subagent", false)),
        ];
        offers.into_iter().filter_map(|(name, is_on)| is_on.then_some(name)).collect()
    }

    fn parameters(&self, decision: &str) -> Option<String> {
        let object = |properties: Value, required: &[&str]| json!({ "type": "object", "properties": properties, "required": required });
        let agents = &self.executor.job.checked.agents;
        let parameters = match (decision, &self.active.answer_tools.submit) {
            ("submit", Some(schema)) if is_wrapped(schema) => {
                object(json!({ "value": schema.json_schema() }), &["value"])
            }
            ("submit", Some(schema)) => schema.json_schema(),
            ("subagent", _) => {
                let each: Vec<String> = agents
                    .values()
                    .map(|agent| format!("{}: {}", agent.name, agent.description))
                    .collect();
                let agent = json!({ "type": "string", "enum": Vec::from_iter(agents.keys()), "description": each.join("\n") });
                object(json!({ "agent": agent, "task": { "type": "string" } }), &["agent", "task"])
            }
            _ => return None,
        };
        Some(parameters.to_string())
    }

    async fn decide(&mut self, decision: Decision) -> Ruling {
        let tool = decision.name();
        let is_open = self.granted().contains(&tool) && !self.ends_the_turn();
        match (decision, self.wanted) {
            (Decision::Submit { arguments }, Wanted::Typed(schema)) if is_open => {
                let arguments: Value =
                    serde_json::from_str(&arguments).map_err(|error| error.to_string())?;
                let value = if is_wrapped(schema) { arguments["value"].clone() } else { arguments };
                schema.check(&value)?;
                self.accept(tool, "submit", value)
            }
            (
                Decision::Verdict { approved, remarks, resolved, raised },
                Wanted::Verdict(closable),
            ) if is_open => {
                if let Some(id) = resolved.iter().find(|id| !closable.contains(id)) {
                    return Err(format!(
                        "`{id}` is not an open obligation of yours. Those are: [{}].",
                        closable.join(", ")
                    ));
                } else if raised.iter().any(|text| text.trim().is_empty()) {
                    return Err("What is raised must not be blank.".into());
                }
                let call = json!({ "approved": approved, "remarks": remarks, "resolved": resolved, "raised": raised });
                self.accept(tool, if approved { "approve" } else { "reject" }, call)
            }
            (Decision::Subagent { agent, task }, _) if is_open => self.delegate(&agent, task).await,
            (_, wanted) => {
                let advice = match wanted {
                    _ if !is_open => "",
                    Wanted::Text => " This time, give your answer as the text of your reply.",
                    Wanted::Typed(_) => " This time, answer with `submit`.",
                    Wanted::Verdict(_) => " This time, answer with `verdict`.",
                };
                Err(format!("`{tool}` is not available now.{advice}"))
            }
        }
    }
}
