//! An agent's visit, and its attempts.

use std::time::Duration;

use lockgate_assembly::{ConfigSource, Setting};
use lockgate_flowfile::{Agent, DEFAULT_TURN_TIME, ErrorKind};
use lockgate_record::{Cause, Event, REASON_BYTES, SkillSource, excerpt};
use lockgate_sandbox::fs::{Access, File};
use serde_json::json;

use super::controls::{TurnControls, Wanted};
use super::conversation::AnswerTools;
use super::frame::Frame;
use super::sandboxed::SandboxExecutor;
use super::{AgentTask, LeafVisit, NodeError, Worked, is_retried};
use crate::agent::{Transcript, TurnEnd};
use crate::exec::{StageContext, model_options, option};
use crate::failure::{Failure, Outcome};
use crate::history::InputHashes;
use crate::models::BoundModel;
use crate::tools::StageTools;

/// An agent at work on one stage.
pub(super) struct ActiveAgent<'a> {
    pub agent: &'a Agent,
    pub frame: &'a Frame<'a>,
    pub answer_tools: AnswerTools,
    model: BoundModel,
    intelligence: Setting<String>,
    timeout: Duration,
}

impl SandboxExecutor {
    /// `keys` are those of a script that fit, the most specific first.
    pub(super) fn speaker<'a>(
        &self,
        agent: &'a Agent,
        frame: &'a Frame,
        timeout: Option<Duration>,
        keys: &[&str],
    ) -> Outcome<ActiveAgent<'a>> {
        let intelligence = self.job.intelligence(frame.model, agent);
        let model = self
            .shared
            .models
            .for_agent(&intelligence.value, || keys.iter().map(|key| key.to_string()).collect());
        let model = model
            .ok_or_else(|| Failure::fault(format!("The agent `{}` has no model.", agent.name)))?;
        let timeout = self.job.timeout.or(timeout).or(frame.timeout).unwrap_or(DEFAULT_TURN_TIME);
        Ok(ActiveAgent {
            agent,
            frame,
            answer_tools: AnswerTools::default(),
            model,
            intelligence,
            timeout,
        })
    }

    /// Fits the stage_context out for `agent`, and records its start.
    pub(super) fn start_agent(
        &self,
        stage_context: &mut StageContext,
        agent: &Agent,
        frame: &Frame,
        timeout: Option<Duration>,
        values: Option<InputHashes>,
    ) -> Outcome<()> {
        stage_context.slots.view_access = if agent.writes() { Access::Write } else { Access::Read };
        for skill in &agent.skills {
            for (path, bytes) in &skill.files {
                stage_context.slots.skills.add(
                    &format!("{}/{path}", skill.name),
                    &File::of_skill(bytes.clone(), false),
                )?;
            }
        }
        let ActiveAgent { model, intelligence, timeout, .. } =
            self.speaker(agent, frame, timeout, &[])?;
        let mut options = model_options(&model, &intelligence);
        options.extend([
            option("agent", json!(agent.name), ConfigSource::Stage),
            option("timeout", json!(timeout.as_secs()), ConfigSource::Stage),
        ]);
        let skills = agent
            .skills
            .iter()
            .map(|skill| SkillSource { name: skill.name.clone(), source: "agent".into() });
        stage_context.start(&[], values, options, skills.collect())
    }

    /// Asks until an attempt succeeds or `retry` is spent. `kept` is the conversation under `memory`.
    pub(super) async fn turn(
        &self,
        stage_context: &mut StageContext,
        visit: &LeafVisit<'_>,
        asking: &AgentTask<'_>,
        kept: Option<&mut Transcript>,
    ) -> Worked {
        let AgentTask { agent, turn, text, closable, conversation } = asking;
        let id = visit.address.rsplit('/').next().unwrap_or_default();
        let mut speaker =
            self.speaker(agent, visit.frame, turn.timeout, &[visit.path, visit.address, id])?;
        speaker.answer_tools = match conversation {
            Some(conversation) => conversation.answer_tools.clone(),
            None => AnswerTools::of(&[turn]),
        };
        let wanted = match (&turn.verdict, &turn.output) {
            (Some(_), _) => Wanted::Verdict(closable),
            (None, Some(schema)) => Wanted::Typed(schema),
            (None, None) => Wanted::Text,
        };
        stage_context.keep_prompt(&system(agent), text)?;
        let (is_kept, mut fresh, mut message) =
            (kept.is_some(), Transcript::default(), text.clone());
        let history = kept.unwrap_or(&mut fresh);
        loop {
            let error =
                match self.attempt(stage_context, &speaker, wanted, &message, history).await? {
                    Err(error) if is_retried(error.kind) => error,
                    ended => return Ok(ended),
                };
            stage_context.record_check(&error.kind.to_string(), 1, &error.message)?;
            if stage_context.log.at.retry > turn.retry {
                return Ok(Err(error));
            }
            let reason = excerpt(error.message.as_bytes(), REASON_BYTES);
            stage_context.log.record(Event::SentBack { check: error.kind.to_string(), reason })?;
            stage_context.log.at.retry += 1;
            message = match error.kind {
                ErrorKind::Timeout if !is_kept => {
                    *history = Transcript::default();
                    text.clone()
                }
                // The provider's own words name the model, which an agent is not told.
                ErrorKind::Provider => {
                    "Your last turn failed (provider): its reply was lost or cut off. Answer again."
                        .into()
                }
                kind => format!("Your last turn failed ({kind}): {} Try again.", error.message),
            };
        }
    }

    pub(super) async fn attempt(
        &self,
        stage_context: &StageContext,
        speaker: &ActiveAgent<'_>,
        wanted: Wanted<'_>,
        message: &str,
        history: &mut Transcript,
    ) -> Worked {
        let ActiveAgent { agent: definition, model, intelligence, timeout, .. } = speaker;
        let mut agent = stage_context.agent(
            model.clone(),
            intelligence.clone(),
            system(definition),
            *timeout,
        )?;
        let controls = TurnControls::new(self, stage_context, speaker, wanted);
        let mut tools =
            StageTools::new(stage_context, controls, *timeout, Some(&definition.tools)).await?;
        // A copy, so that a turn that is cut leaves the conversation as it was.
        agent.remember(history.clone());
        let stopped = agent.ask(&stage_context.log, message, &mut tools).await;
        let words = agent.last_words();
        *history = agent.into_history();
        let (has_called, TurnControls { answer, broken, .. }) = (tools.has_called, tools.controls);
        broken.map_or(Ok(()), Err)?;
        let failed = |kind, words: &str| Ok(Err(NodeError::new(kind, words)));
        match (stopped, answer, wanted) {
            (Err(Failure { ending, .. }), ..) if ending.cause == Cause::Timeout => {
                failed(ErrorKind::Timeout, &ending.reason.unwrap_or_default())
            }
            (Err(Failure { is_the_models: true, ending, .. }), ..) => {
                failed(ErrorKind::Provider, &ending.reason.unwrap_or_default())
            }
            (Err(failure), ..) => Err(failure),
            (Ok(TurnEnd::CutOff), ..) => {
                failed(ErrorKind::Provider, "The reply reached the output limit.")
            }
            (_, Some(answer), _) => Ok(Ok(answer)),
            (_, None, Wanted::Typed(_)) => {
                failed(ErrorKind::Schema, "No call of `submit` was accepted.")
            }
            (_, None, Wanted::Verdict(_)) => {
                failed(ErrorKind::Schema, "No call of `verdict` was accepted.")
            }
            _ if definition.must_call_tool && !has_called => {
                failed(ErrorKind::NoTool, "No tool was called.")
            }
            _ => Ok(Ok(words.into())),
        }
    }
}

pub(super) fn system(agent: &Agent) -> String {
    let skills = agent.skills.iter().map(|skill| {
        format!("\n- {0}: {1} (read `$SKILLS/{0}/SKILL.md`)", skill.name, skill.description)
    });
    let skills = Some(skills.collect::<String>())
        .filter(|lines| !lines.is_empty())
        .map(|lines| format!("\n\n# Skills\n{lines}"));
    format!(
        "{}{}\n\nYou work in the folder `$PWD`, where relative paths start.\n",
        agent.prompt,
        skills.unwrap_or_default()
    )
}
