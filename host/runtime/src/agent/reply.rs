//! Getting a reply that can be acted on, and mending the conversation where that is what it takes.

use lockgate_record::Event;
use lockgate_sandbox::plugin::{self, Block, Content, FailureKind, Reply, ToolCall, ToolChoice};

use super::gauge::{Count, OLLAMA_WINDOW};
use super::request::Answer;
use super::weight::Weight;
use super::{AgentLoop, NO_IMAGES, calls_in, session};
use crate::exec::StageContext;
use crate::failure::{Outcome, StepError};
use crate::history::{RecordedStep, ReplayLog};

const MAX_MALFORMED_IN_A_ROW: u32 = 5;

impl AgentLoop {
    /// Gets and records the model's next reply.
    pub(super) async fn next_reply(&mut self, stage: &StageContext) -> Outcome<Reply> {
        if let Some(log) = &stage.replay {
            return self.recorded_reply(stage, log);
        }
        let mut malformed = 0;
        loop {
            if self.is_nearly_full() && self.can_compact() {
                self.compact(stage, false).await?;
            }
            let messages = self.transcript.messages().to_vec();
            let answer = self.request(stage, messages, ToolChoice::Auto).await;
            let failure = match answer.and_then(|reply| self.accept(stage, reply)) {
                Ok(reply) => return Ok(reply),
                Err(StepError::Fatal(failure)) => return Err(failure),
                Err(StepError::Recoverable(failure)) => failure,
            };
            match failure.kind {
                FailureKind::ContextOverflow(window) if self.can_compact() => {
                    self.model.lessons.lock().note_window(window);
                    self.compact(stage, true).await?;
                }
                FailureKind::MalformedCall if malformed + 1 < MAX_MALFORMED_IN_A_ROW => {
                    malformed += 1;
                    let text = format!(
                        "Your last call of a tool was malformed, so nothing was run. Try again. The server said: {}",
                        self.words_of(&failure)
                    );
                    self.say(stage, vec![Block::Text(text)])?;
                }
                FailureKind::ImagesUnsupported | FailureKind::ImageRefused
                    if self.transcript.weight().images > 0 =>
                {
                    self.take_out_images(stage, &failure)?;
                }
                _ => return Err(self.fault(failure)),
            }
        }
    }

    fn recorded_reply(&mut self, stage: &StageContext, log: &ReplayLog) -> Outcome<Reply> {
        stage.run.budget.spend_turn()?;
        self.check_clock()?;
        loop {
            match log.next_step(stage.log.at.retry)? {
                RecordedStep::Compaction { compaction, summary } => {
                    self.repeat_compaction(stage, compaction, summary)?;
                }
                RecordedStep::Reply(reply) => {
                    return self
                        .accept(stage, reply)
                        .map_err(|it| it.into_failure(|it| self.fault(it)));
                }
            }
        }
    }

    /// Records `reply`. One that is too long, or is to a part of the conversation, is paid for but
    /// never acted on.
    fn accept(&mut self, stage: &StageContext, mut reply: Reply) -> Answer {
        self.redact_and_name_calls(&mut reply);
        let fits = self.transcript.check_room_for(Weight::of_parts(&reply.parts));
        let weight = self.prompt_weight();
        let counts = reply.usage.map(|it| [it.input, it.cache_read, it.cache_write]);
        let tokens = counts.into_iter().flatten().fold(0, u64::saturating_add);
        let count = (tokens > 0).then(|| {
            self.transcript.gauge.judge(self.transcript.messages(), weight, tokens, &self.model)
        });
        if fits.is_ok() && count != Some(Count::Shortened) {
            session::assistant(&stage.log, &reply)?;
        }
        self.record_reply(stage, &reply)?;
        fits?;
        if let Some(Count::Wrong | Count::Shortened) = count {
            stage.log.record(Event::PromptShortened {
                sent_bytes: weight.text,
                counted_tokens: tokens,
            })?;
        }
        self.model.lessons.lock().note_prompt(tokens);
        match count {
            Some(Count::Shortened) => {
                return Err(StepError::Recoverable(self.shortened(weight, tokens)));
            }
            Some(Count::Plausible) => self.transcript.note_count(weight, tokens),
            Some(Count::Wrong) | None => {}
        }
        if !self.is_nearly_full() {
            self.fruitless_compactions = 0;
        }
        Ok(reply)
    }

    /// The overflow that a server which shortens prompts has kept quiet about.
    fn shortened(&self, weight: Weight, tokens: u64) -> plugin::Failure {
        let largest = self.model.lessons.lock().largest_prompt;
        let round = largest.checked_next_power_of_two().unwrap_or(largest).max(OLLAMA_WINDOW);
        // A window is mostly a power of two, but it cannot be one that this prompt would have fitted.
        let estimate = self.estimate();
        let window = if round < estimate { round } else { largest.max(estimate / 4 * 3) };
        let message = format!(
            "it counted {tokens} tokens in {} bytes, so it has dropped part of the conversation. \
             Raise its context size.",
            weight.text
        );
        plugin::Failure::new(FailureKind::ContextOverflow(Some(window)), message)
    }

    fn take_out_images(&mut self, stage: &StageContext, failure: &plugin::Failure) -> Outcome<()> {
        let sentence = if let FailureKind::ImageRefused = failure.kind {
            let words = self.words_of(failure);
            let sentence =
                format!("[The image is left out, because the server refused it: {words}]");
            self.transcript.replace_newest_images(&sentence);
            sentence
        } else {
            self.model.lessons.lock().refuses_images = true;
            let model = self.model.request.model.clone();
            stage.log.record(Event::SettingRefused {
                model,
                setting: "images".into(),
                used: "none".into(),
            })?;
            self.transcript.replace_images_from(0, NO_IMAGES);
            NO_IMAGES.into()
        };
        self.end_with_user_message(stage, &sentence)
    }

    fn redact_and_name_calls(&self, reply: &mut Reply) {
        let redact = |text: &mut String| *text = self.model.redacted(std::mem::take(text));
        // A key that a server echoes a few characters at a time is whole only here.
        for part in &mut reply.parts {
            let (Content::Text(text)
            | Content::Reasoning(text)
            | Content::ToolCall(ToolCall { arguments: text, .. })) = &mut part.content;
            [text].into_iter().chain(&mut part.opaque).for_each(redact);
        }
        for (number, call) in calls_in(&mut reply.parts).enumerate() {
            [&mut call.id, &mut call.name].into_iter().for_each(redact);
            if call.id.is_empty() {
                call.id = format!("call_{}_{number}", self.transcript.count);
            }
        }
    }
}
