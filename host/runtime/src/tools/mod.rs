//! The tools that a stage's agent has, and how the end of each call reads to it.

use std::time::Duration;

use lockgate_record::{FEEDBACK_BYTES, excerpt};
use lockgate_sandbox::plugin::{Decider, Offer, ToolSpec};
use lockgate_sandbox::{Call, Ends, Guest, Halt, World};
use serde_json::Value;

use crate::agent::{Arguments, ToolOutcome, Toolbox};
use crate::exec::{Role, StageContext};
use crate::failure::{Failure, Outcome};

/// For a call that gives no `timeout`, so that one stuck command does not use up the stage.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_RESULT_BYTES: usize = 1 << 20;

/// The host's side of the control tools.
pub(crate) trait Controller: Decider + Sync {
    /// Whether what has been decided leaves the agent nothing more to say.
    fn ends_the_turn(&self) -> bool;
}

pub(crate) struct StageTools<'a, C> {
    stage_context: &'a StageContext,
    pub controls: C,
    pub has_called: bool,
    /// Each with its plugin and that one's name.
    tools: Vec<(&'a (String, Guest), ToolSpec)>,
}

impl<'a, C: Controller> StageTools<'a, C> {
    /// With `only`, the agent has those tools and its controls, and no other.
    pub async fn new(
        stage_context: &'a StageContext,
        controls: C,
        timeout: Duration,
        only: Option<&[String]>,
    ) -> Outcome<Self> {
        let mut tools = Vec::new();
        for plugin in &stage_context.shared.guests.tools {
            let specs = describe(stage_context, plugin, &controls, timeout).await?;
            // The operator's plugins come last, so theirs win over a built-in's tool of the same name.
            tools.retain(|(_, earlier): &(_, ToolSpec)| {
                specs.iter().all(|spec| spec.name != earlier.name)
            });
            tools.extend(specs.into_iter().map(|spec| (plugin, spec)));
        }
        let granted = controls.granted();
        tools.retain(|(_, spec)| {
            only.is_none_or(|only| only.contains(&spec.name)) || granted.contains(&&*spec.name)
        });
        Ok(Self { stage_context, controls, has_called: false, tools })
    }
}

async fn describe(
    stage_context: &StageContext,
    (name, guest): &(String, Guest),
    controls: &impl Controller,
    timeout: Duration,
) -> Outcome<Vec<ToolSpec>> {
    let guests = &stage_context.shared.guests;
    let offer = if guest.implements(World::Tool) { Offer::new() } else { controls.offer() };
    let key = (name.clone(), offer);
    if let Some(specs) = guests.described.lock().get(&key) {
        return Ok(specs.clone());
    }
    let launcher = stage_context.launcher(Role::Worker);
    let call = Call { launcher, ..stage_context.log.new_call(name, timeout)? };
    let specs = guest.describe(&call, controls).await.result.or_else(|halt| {
        stage_context.log.run.propagate_fatal(&halt)?;
        Err(Failure::fault(format!("The {name} plugin {halt}.")))
    })?;
    if !guests.pins.contains_key(name) {
        guests.described.lock().insert(key, specs.clone());
    }
    Ok(specs)
}

impl<C: Controller> Toolbox for StageTools<'_, C> {
    fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|(_, spec)| spec.clone()).collect()
    }

    async fn call(
        &mut self,
        name: &str,
        arguments: Arguments,
        time_left: Duration,
    ) -> Outcome<ToolOutcome> {
        let Some(&((plugin, guest), _)) = self.tools.iter().find(|(_, spec)| spec.name == name)
        else {
            let names: Vec<&str> = self.tools.iter().map(|(_, spec)| spec.name.as_str()).collect();
            let text = Err(format!("There is no such tool. You have: {}.", names.join(", ")));
            return Ok(ToolOutcome { text, spent: Duration::ZERO, is_final: false });
        };
        let asked =
            arguments.get("timeout").and_then(Value::as_f64).filter(|seconds| *seconds > 0.0);
        let asked =
            asked.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        let timeout = asked.unwrap_or(DEFAULT_TIMEOUT).min(time_left);

        let stage_context = self.stage_context;
        self.has_called = true;
        let call = stage_context.call(&format!("{plugin}:{name}"), timeout, Role::Worker)?;
        let arguments = Value::Object(arguments);
        let outcome =
            guest.call_tool(&call, name, &arguments.to_string(), &mut self.controls).await;
        stage_context.save_progress()?;
        let text = match outcome.result {
            Ok(Ok(text) | Err(text)) if text.len() > MAX_RESULT_BYTES => {
                Err("The tool passed the limit of 1 MiB on its result.".into())
            }
            Ok(text) => text,
            Err(Halt::Limit(limit)) if limit.ends == Ends::Stage => {
                return Err(Failure::fault(format!("The agent passed {limit}.")));
            }
            Err(halt) => {
                stage_context.log.run.propagate_fatal(&halt)?;
                Err(format!("{}[The tool {halt}.]", excerpt(&outcome.printed, FEEDBACK_BYTES)))
            }
        };
        Ok(ToolOutcome { text, spent: outcome.elapsed, is_final: self.controls.ends_the_turn() })
    }
}
