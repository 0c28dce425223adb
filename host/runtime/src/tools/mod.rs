//! The tools that a stage's agent has, and how the end of each call reads to it.

mod first_edition;
mod source;

use std::time::Duration;

use lockgate_flowfile::AgentTools;
use lockgate_record::{FEEDBACK_BYTES, ImageKind, REASON_BYTES, excerpt};
use lockgate_sandbox::fs::DeniedAccess;
use lockgate_sandbox::plugin::{Block, Decider, ToolOutput, ToolSpec};
use lockgate_sandbox::{Ends, Halt};
use serde_json::{Map, Value};

use crate::exec::StageContext;
use crate::failure::{Failure, Outcome};
use source::ToolSource;

const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_IMAGE_BYTES: usize = 4 << 20;
const MAX_TOLD_DENIALS: usize = 3;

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

#[derive(Default)]
pub(crate) struct ToolOutcome {
    /// What the agent is shown.
    pub content: Vec<Block>,
    /// Whether the tool did not do as it was asked.
    pub is_error: bool,
    /// Whether it is an error, or the work that was asked for failed.
    pub has_failed: bool,
    /// Whether the call may have changed a file, so that a call which failed before may now work.
    pub may_have_written: bool,
    /// The time to take off the agent's clock.
    pub spent: Duration,
    /// Whether the agent is to stop here, with no further reply.
    pub is_final: bool,
}

impl ToolOutcome {
    pub fn error(text: impl Into<String>) -> Self {
        let content = vec![Block::Text(text.into())];
        Self { content, is_error: true, has_failed: true, ..Self::default() }
    }

    /// Adds a line of the host's own to the tool's text.
    pub fn add_remark(&mut self, remark: &str) {
        match self.content.last_mut() {
            Some(Block::Text(text)) => {
                *text += if text.ends_with('\n') { "" } else { "\n" };
                *text += remark;
            }
            _ => self.content.push(Block::Text(remark.into())),
        }
    }
}

impl<'a, C: Controller> Toolbox<'a, C> {
    /// Gathers the stage's tools. With `only`, the agent has those and its controls, and no other.
    pub async fn new(
        stage: &'a StageContext,
        controls: C,
        timeout: Duration,
        only: Option<&AgentTools>,
    ) -> Outcome<Self> {
        let mut tools: Vec<(ToolSource, ToolSpec)> = Vec::new();
        for source in ToolSource::all_of(stage) {
            let specs = source.describe(stage, &controls, timeout).await?;
            // A later source's tool wins over an earlier one's of the same name.
            tools.retain(|(_, earlier)| specs.iter().all(|spec| spec.name != earlier.name));
            tools.extend(specs.into_iter().map(|spec| (source, spec)));
        }
        let granted = controls.granted();
        tools.retain(|(source, spec)| {
            only.is_none_or(|only| only.has(&spec.name, source.may_be_mcp()))
                || granted.contains(&&*spec.name)
        });
        Ok(Self { stage, controls, has_called: false, tools })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|(_, spec)| spec.clone()).collect()
    }

    /// Runs the tool `name` within `time_left`. The call is at `position` among those of its reply.
    pub async fn call(
        &mut self,
        name: &str,
        position: usize,
        mut arguments: Arguments,
        time_left: Duration,
    ) -> Outcome<ToolOutcome> {
        let exact = self.tools.iter().find(|(_, spec)| spec.name == name);
        // Some models have learnt the same tools as `Read` and `Bash`.
        let found =
            exact.or_else(|| self.tools.iter().find(|it| it.1.name.eq_ignore_ascii_case(name)));
        let Some((source, spec)) = found else {
            let names: Vec<&str> = self.tools.iter().map(|(_, spec)| spec.name.as_str()).collect();
            let text = format!("There is no such tool. You have: {}.", names.join(", "));
            return Ok(ToolOutcome::error(text));
        };
        let stage = self.stage;
        if let Some(log) = stage.replay.as_ref().filter(|log| log.is_first_edition)
            && source.is_built_in(stage)
        {
            if let Some(text) = first_edition::refusal(log, spec, name, position) {
                self.has_called |= exact.is_some();
                return Ok(ToolOutcome::error(text));
            }
            first_edition::keep_declared(&mut arguments, spec);
        }
        self.has_called = true;
        // Those of a hook are no business of the agent's.
        stage.slots.journal.take_untold_denials();
        let ended =
            source.call(stage, spec, position, arguments, time_left, &mut self.controls).await?;
        stage.save_progress()?;
        let mut outcome = match ended.result {
            Ok(result) => within_limits(result),
            Err(Halt::Limit(limit)) if limit.ends == Ends::Stage => {
                return Err(Failure::fault(format!("The agent passed {limit}.")));
            }
            Err(halt @ Halt::NotRecorded) => {
                let printed = excerpt(&ended.printed, REASON_BYTES / 2);
                return Err(Failure::fault(format!("The agent {halt}.\n{}", printed.trim_end())));
            }
            Err(halt) => {
                stage.run.budget.propagate_fatal(&halt)?;
                let printed = excerpt(&ended.printed, FEEDBACK_BYTES);
                ToolOutcome::error(format!("{printed}[The tool {halt}.]"))
            }
        };
        let denials = stage.slots.journal.take_untold_denials();
        for DeniedAccess { target, why, .. } in denials.iter().take(MAX_TOLD_DENIALS) {
            outcome.add_remark(&format!("[The sandbox denied {target}: {why}.]"));
        }
        tracing::debug!(stage = stage.log.name(), tool = spec.name, ok = !outcome.is_error, time = ?ended.elapsed, "a tool ran");
        Ok(ToolOutcome {
            may_have_written: spec.writes && !outcome.has_failed,
            spent: ended.elapsed,
            is_final: self.controls.ends_the_turn(),
            ..outcome
        })
    }
}

/// A tool's result, unless it is too large or has an image that is not what it says.
fn within_limits(result: Result<ToolOutput, String>) -> ToolOutcome {
    let outcome = result.map_or_else(ToolOutcome::error, |ToolOutput { content, failed }| {
        ToolOutcome { content, has_failed: failed, ..ToolOutcome::default() }
    });
    let mut images = outcome.content.iter().filter_map(Block::image);
    if outcome.content.iter().filter_map(Block::text).map(str::len).sum::<usize>() > MAX_TEXT_BYTES
    {
        ToolOutcome::error("The tool passed the limit of 1 MiB on its result.")
    } else if images.clone().map(|image| image.bytes.len()).sum::<usize>() > MAX_IMAGE_BYTES {
        ToolOutcome::error("The tool passed the limit of 4 MiB on its images.")
    } else if images
        .any(|it| ImageKind::of(&it.bytes).is_none_or(|kind| kind.media_type != it.media_type))
    {
        ToolOutcome::error(
            "The tool gave an image that is not the PNG, JPEG, GIF or WebP that it says.",
        )
    } else {
        outcome
    }
}
