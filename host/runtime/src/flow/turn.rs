//! An agent's visit, and its attempts.

use std::time::Duration;

use lockgate_assembly::{ConfigSource, LocalContext, Setting, Skill};
use lockgate_flowfile::{Agent, DEFAULT_TURN_TIME, ErrorKind, Turn};
use lockgate_record::{Cause, Event, REASON_BYTES, SkillSource, excerpt};
use lockgate_sandbox::fs::{Access, File};
use serde_json::json;

use super::controls::{TurnControls, Wanted};
use super::conversation::AnswerTools;
use super::error::{NodeResult, failed};
use super::frame::Frame;
use super::intelligences::intelligence_of;
use super::node_executor::{AgentTask, LeafVisit};
use super::sandboxed::SandboxExecutor;
use crate::agent::{AgentLoop, Prompt, Transcript, TurnEnd};
use crate::exec::{StageContext, model_options, option};
use crate::failure::{Failure, Outcome, StepError};
use crate::history::InputHashes;
use crate::models::BoundModel;
use crate::surroundings::Surroundings;
use crate::tools::Toolbox;

const ASK_FOR_TEXT: &str = "Your reply was empty. Give your answer now, as the text of your reply.";

/// An agent at work on one stage.
pub(super) struct ActiveAgent<'a> {
    pub agent: &'a Agent,
    pub frame: &'a Frame<'a>,
    pub answer_tools: AnswerTools,
    pub system: String,
    model: BoundModel,
    intelligence: Setting<String>,
    timeout: Duration,
}

impl SandboxExecutor {
    /// Puts `agent` on its model. `keys` are those of a script that fit it, the most specific first.
    pub(super) fn active_agent<'a>(
        &self,
        agent: &'a Agent,
        frame: &'a Frame,
        node: Option<&Turn>,
        keys: &[&str],
    ) -> Outcome<ActiveAgent<'a>> {
        let thinking = node.and_then(|node| node.thinking);
        let intelligence = intelligence_of(self.job.model.as_deref(), frame.model, thinking, agent);
        let model = self
            .context
            .models
            .for_agent(&intelligence.value, || keys.iter().map(|key| key.to_string()).collect());
        let model = model
            .ok_or_else(|| Failure::fault(format!("The agent `{}` has no model.", agent.name)))?;
        let timeout = self
            .job
            .settings
            .timeout
            .or(node.and_then(|node| node.timeout))
            .or(frame.timeout)
            .unwrap_or(DEFAULT_TURN_TIME);
        Ok(ActiveAgent {
            agent,
            frame,
            answer_tools: AnswerTools::default(),
            system: String::new(),
            model,
            intelligence,
            timeout,
        })
    }

    /// Gives the stage the rights and skills of `agent`, and records its start. Returns the system prompt.
    pub(super) fn start_agent(
        &self,
        stage: &mut StageContext,
        agent: &Agent,
        frame: &Frame,
        node: Option<&Turn>,
        values: Option<InputHashes>,
    ) -> Outcome<String> {
        stage.slots.view_access = if agent.writes() { Access::Write } else { Access::Read };
        for skill in &agent.skills {
            for (path, bytes) in &skill.files {
                stage.slots.skills.add(
                    &format!("{}/{path}", skill.name),
                    &File::of_skill(bytes.clone(), false),
                )?;
            }
        }
        let ActiveAgent { model, intelligence, timeout, .. } =
            self.active_agent(agent, frame, node, &[])?;
        let mut options = model_options(&model, &intelligence);
        options.extend([
            option("agent", json!(agent.name), ConfigSource::Stage),
            option("timeout", json!(timeout.as_secs()), ConfigSource::Stage),
        ]);
        let own = agent.skills.iter().map(|skill| {
            let description = skill.description.clone();
            (skill.name.clone(), Skill { description, path: String::new(), source: "agent" })
        });
        let how = self.job.settings.local_context.unwrap_or(LocalContext::Ignore);
        let surroundings =
            Surroundings::gather(own.collect(), how, &stage.slots, self.job.edition)?;
        let skills = surroundings.skills.iter();
        let skills =
            skills.map(|(name, it)| SkillSource { name: name.clone(), source: it.source.into() });
        stage.record_start(&[], values, options, skills.collect())?;
        surroundings.record_skipped(&stage.log)?;
        Ok(system(agent, &surroundings))
    }

    /// Asks until an attempt succeeds or `retry` is spent. `kept` is the conversation under `memory`.
    pub(super) async fn turn(
        &self,
        stage: &mut StageContext,
        visit: &LeafVisit<'_>,
        task: &AgentTask<'_>,
        system: String,
        kept: Option<&mut Transcript>,
    ) -> NodeResult {
        let AgentTask { agent, turn, text, closable, conversation } = task;
        let id = visit.address.rsplit('/').next().unwrap_or_default();
        let mut active =
            self.active_agent(agent, visit.frame, Some(turn), &[visit.path, visit.address, id])?;
        active.answer_tools = match conversation {
            Some(conversation) => conversation.answer_tools.clone(),
            None => AnswerTools::of(&[turn]),
        };
        let wanted = match (&turn.verdict, &turn.output) {
            (Some(_), _) => Wanted::Verdict(closable),
            (None, Some(schema)) => Wanted::Typed(schema),
            (None, None) => Wanted::Text,
        };
        stage.keep_prompt(&system, text)?;
        active.system = system;
        let is_kept = kept.is_some();
        let mut fresh = Transcript::default();
        let transcript = kept.unwrap_or(&mut fresh);
        if let Some((name, file)) = self.job.image_named_in(text) {
            stage.slots.input.add(&name, file)?;
        }
        let mut reminder: Option<String> = None;
        loop {
            let prompt = reminder.as_deref().map_or(Prompt::Task(text), Prompt::Reminder);
            let error = match self.attempt(stage, &active, wanted, prompt, transcript).await {
                Err(StepError::Recoverable(error)) if error.is_retried() => error,
                ended => return ended,
            };
            stage.record_check(&error.kind.to_string(), 1, &error.message)?;
            if stage.log.at.retry > self.job.settings.retries.unwrap_or(turn.retry) {
                return Err(error.into());
            }
            let reason = excerpt(error.message.as_bytes(), REASON_BYTES);
            stage.log.record(Event::SentBack { check: error.kind.to_string(), reason })?;
            stage.log.at.retry += 1;
            reminder = match error.kind {
                ErrorKind::Timeout if !is_kept => {
                    *transcript = Transcript::default();
                    None
                }
                // The provider's own words name the model, which an agent is not told.
                ErrorKind::Provider => Some(
                    "Your last turn failed (provider): its reply was lost or cut off. Answer again."
                        .into(),
                ),
                kind => Some(format!("Your last turn failed ({kind}): {} Try again.", error.message)),
            };
        }
    }

    pub(super) async fn attempt(
        &self,
        stage: &StageContext,
        active: &ActiveAgent<'_>,
        wanted: Wanted<'_>,
        prompt: Prompt<'_>,
        transcript: &mut Transcript,
    ) -> NodeResult {
        let ActiveAgent { agent: definition, model, intelligence, timeout, .. } = active;
        // A copy, so that a turn that is cut leaves the conversation as it was.
        let copy = transcript.clone();
        let mut agent = AgentLoop::new(
            model.clone(),
            intelligence.clone(),
            active.system.clone(),
            copy,
            *timeout,
        );
        let controls = TurnControls::new(self, stage, active, wanted);
        let mut tools = Toolbox::new(stage, controls, *timeout, Some(&definition.tools)).await?;
        let mut stopped = agent.ask(stage, prompt, &mut tools).await;
        let needs_text = matches!(wanted, Wanted::Text) && !stage.replays_first_edition();
        // Models often stop after their last call with nothing said, and answer once they are asked.
        if needs_text
            && matches!(stopped, Ok(TurnEnd::Finished))
            && tools.controls.broken.is_none()
            && agent.last_text().trim().is_empty()
        {
            stopped = agent.ask(stage, Prompt::Aside(ASK_FOR_TEXT), &mut tools).await;
        }
        let last_text = agent.last_text();
        *transcript = agent.into_transcript();
        let has_called = tools.has_called;
        let TurnControls { answer, broken, .. } = tools.controls;
        broken.map_or(Ok(()), Err)?;
        match (stopped, answer, wanted) {
            (Err(Failure { ending, .. }), ..) if ending.cause == Cause::Timeout => {
                failed(ErrorKind::Timeout, ending.reason.unwrap_or_default())
            }
            (Err(Failure { is_from_provider: true, ending, .. }), ..) => {
                failed(ErrorKind::Provider, ending.reason.unwrap_or_default())
            }
            (Err(failure), ..) => Err(failure.into()),
            (Ok(TurnEnd::CutOff), ..) => {
                failed(ErrorKind::Provider, "The reply reached the output limit.")
            }
            (_, Some(answer), _) => Ok(answer),
            (_, None, Wanted::Typed(_)) => {
                failed(ErrorKind::Schema, "No call of `submit` was accepted.")
            }
            (_, None, Wanted::Verdict(_)) => {
                failed(ErrorKind::Schema, "No call of `verdict` was accepted.")
            }
            _ if definition.must_call_tool && !has_called => {
                failed(ErrorKind::NoTool, "No tool was called.")
            }
            _ if needs_text && last_text.trim().is_empty() => {
                failed(ErrorKind::Provider, "The reply was empty.")
            }
            _ => Ok(last_text.into()),
        }
    }
}

fn system(agent: &Agent, surroundings: &Surroundings) -> String {
    // The agent's own skills keep the order that its file has.
    let place =
        |name: &str| agent.skills.iter().position(|own| own.name == name).unwrap_or(usize::MAX);
    let mut skills: Vec<_> = surroundings.skills.keys().zip(surroundings.skill_lines()).collect();
    skills.sort_by_key(|(name, _)| place(name));
    let skills = skills.into_iter().map(|(_, line)| line).collect();
    let sections = [("Workspace", surroundings.workspace.clone()), ("Skills", skills)];
    let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
    let sections: String =
        sections.map(|(name, lines)| format!("\n\n# {name}\n\n{}", lines.join("\n"))).collect();
    format!(
        "{}{sections}\n\nYou work in the folder `$PWD`, where relative paths start.\n",
        agent.prompt
    )
}
