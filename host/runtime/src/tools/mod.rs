//! The tools that a stage's agent has, and how the end of each call reads to it.

mod source;

use std::time::Duration;

use lockgate_record::{FEEDBACK_BYTES, excerpt};
use lockgate_sandbox::plugin::{Decider, ToolCall, ToolSpec};
use lockgate_sandbox::{Ends, Halt};
use serde_json::{Map, Value};

use crate::exec::StageContext;
use crate::failure::{Failure, Outcome};
use source::ToolSource;

const MAX_RESULT_BYTES: usize = 1 << 20;

pub(crate) type Arguments = Map<String, Value>;

/// The host's side of the control tools, through which an agent makes its decisions.
pub(crate) trait Controller: Decider + Sync {
    /// Whether what has been decided leaves the agent nothing more to say.
    fn ends_the_turn(&self) -> bool;
}

pub(crate) struct Toolbox<'a, C> {
    stage: &'a StageContext,
    pub controls: C,
    pub has_called: bool,
    tools: Vec<(ToolSource<'a>, ToolSpec)>,
}

pub(crate) struct ToolOutcome {
    /// The tool's text for the agent, or the error that it is told of.
    pub text: Result<String, String>,
    /// The time to take off the agent's clock.
    pub spent: Duration,
    /// Whether the agent is to stop here, with no further reply.
    pub is_final: bool,
}

impl<'a, C: Controller> Toolbox<'a, C> {
    /// Gathers the stage's tools. With `only`, the agent has those and its controls, and no other.
    pub async fn new(
        stage: &'a StageContext,
        controls: C,
        timeout: Duration,
        only: Option<&[String]>,
    ) -> Outcome<Self> {
        let mut tools: Vec<(ToolSource, ToolSpec)> = Vec::new();
        for source in ToolSource::all_of(stage) {
            let specs = source.describe(stage, &controls, timeout).await?;
            // A later source's tool wins over an earlier one's of the same name.
            tools.retain(|(_, earlier)| specs.iter().all(|spec| spec.name != earlier.name));
            tools.extend(specs.into_iter().map(|spec| (source, spec)));
        }
        let granted = controls.granted();
        tools.retain(|(_, spec)| {
            only.is_none_or(|only| only.contains(&spec.name)) || granted.contains(&&*spec.name)
        });
        Ok(Self { stage, controls, has_called: false, tools })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|(_, spec)| spec.clone()).collect()
    }

    /// Runs `call`, whose `arguments` have been parsed, within `time_left`.
    pub async fn call(
        &mut self,
        call: &ToolCall,
        arguments: Arguments,
        time_left: Duration,
    ) -> Outcome<ToolOutcome> {
        let Some(&(source, _)) = self.tools.iter().find(|(_, spec)| spec.name == call.name) else {
            let names: Vec<&str> = self.tools.iter().map(|(_, spec)| spec.name.as_str()).collect();
            let text = Err(format!("There is no such tool. You have: {}.", names.join(", ")));
            return Ok(ToolOutcome { text, spent: Duration::ZERO, is_final: false });
        };
        self.has_called = true;
        let stage = self.stage;
        let outcome = source.call(stage, call, arguments, time_left, &mut self.controls).await?;
        stage.save_progress()?;
        let text = match outcome.result {
            Ok(Ok(text) | Err(text)) if text.len() > MAX_RESULT_BYTES => {
                Err("The tool passed the limit of 1 MiB on its result.".into())
            }
            Ok(text) => text,
            Err(Halt::Limit(limit)) if limit.ends == Ends::Stage => {
                return Err(Failure::fault(format!("The agent passed {limit}.")));
            }
            Err(halt) => {
                stage.run.budget.propagate_fatal(&halt)?;
                Err(format!("{}[The tool {halt}.]", excerpt(&outcome.printed, FEEDBACK_BYTES)))
            }
        };
        let spent = outcome.elapsed;
        tracing::debug!(stage = stage.log.name(), tool = call.name, ok = text.is_ok(), time = ?spent, "a tool ran");
        Ok(ToolOutcome { text, spent, is_final: self.controls.ends_the_turn() })
    }
}
