//! Making room in a conversation that nearly fills its model's context window.
//!
//! Old results of tools are cleared first, all at once, since each change to the history loses the
//! prompt cache. If that frees too little, the model is asked for a summary to go on from.

use lockgate_record::{Compaction, Event, excerpt};
use lockgate_sandbox::plugin::{Block, FailureKind, Message, ToolChoice};

use super::cuts::{bytes_after_first, fit};
use super::weight::Weight;
use super::{AgentLoop, session, text_in};
use crate::exec::StageContext;
use crate::failure::{Outcome, StepError};

const MAX_FRUITLESS: u32 = 3;
/// The reply gets a quarter of the window's free part, but no more tokens than this.
const MAX_REPLY_RESERVE: u64 = 40_000;
/// APIs refuse a request of about 20 MB, and an image grows by a third in one.
const MAX_IMAGE_BYTES: usize = 12 << 20;
const LEAST_ROOM: usize = 1000;
const MAX_SUMMARY_WORDS: usize = 2000;
const BYTES_PER_WORD: usize = 8;
const NO_SUMMARY: &str =
    "(Your latest steps were dropped with no summary. Look at the files to see what is done.)";
/// It also starts a new turn, and some APIs want signatures on all the calls of the present one.
const CARRY_ON: &str = "[Older parts of this conversation were left out, to make room. Your files are as you left them. Carry on.]";

impl AgentLoop {
    /// The tokens of the next request, as well as they are known.
    pub(super) fn estimate(&self) -> u64 {
        self.transcript.gauge.estimate(self.prompt_weight().bytes())
    }

    pub(super) fn prompt_weight(&self) -> Weight {
        Weight::of_preamble(&self.model.request) + self.transcript.weight()
    }

    /// The most tokens that a request should have, if the window is known.
    fn prompt_limit(&self) -> Option<u64> {
        let window = self.model.context_window()?;
        let free = window.saturating_sub(self.transcript.gauge.tokens_in(self.fixed_bytes()));
        Some(window - (free / 4).min(MAX_REPLY_RESERVE))
    }

    fn fixed_bytes(&self) -> usize {
        Weight::of_preamble(&self.model.request).bytes() + self.transcript.pinned_bytes()
    }

    pub(super) fn is_nearly_full(&self) -> bool {
        self.prompt_limit().is_some_and(|limit| self.estimate() > limit)
            || self.transcript.weight().image_bytes > MAX_IMAGE_BYTES
    }

    /// Whether there is more to the conversation than its task.
    pub(super) fn can_compact(&self) -> bool {
        self.transcript.messages().iter().any(|message| matches!(message, Message::Assistant(_)))
            || !self.transcript.summary.is_empty()
    }

    /// Compacts the conversation. `has_overflowed` says that the server would not take it.
    pub(super) async fn compact(
        &mut self,
        stage: &StageContext,
        has_overflowed: bool,
    ) -> Outcome<()> {
        if self.fruitless_compactions == MAX_FRUITLESS {
            let message = format!(
                "{MAX_FRUITLESS} compactions in a row freed no room. Give it a larger context \
                 window, or a shorter task."
            );
            return Err(self.fault_of(FailureKind::ContextOverflow(None), message));
        }
        let (tokens_before, bytes_before) = (self.estimate(), self.prompt_weight().bytes());
        let loose_bytes = self.transcript.loose_bytes();
        let room = self.room(has_overflowed);
        let cleared = self.transcript.clear_output(room);
        let summarised = cleared == 0 || self.transcript.loose_bytes() > room / 4 * 3;
        let mut summary = String::new();
        if summarised {
            // What overflowed must lose something, to have room for the question and its answer.
            let most = if has_overflowed { loose_bytes / 10 * 9 } else { usize::MAX };
            summary = self.summary(stage, room, most.min(self.room_in_window())).await?;
            self.transcript.summarise(summary.clone(), room);
        }
        // One that halves the prompt is getting somewhere, even if it takes several.
        self.fruitless_compactions += u32::from(self.prompt_weight().bytes() > bytes_before / 2);
        let tokens_after = self.estimate();
        let compaction =
            Compaction { tokens_before, tokens_after, cleared, summarised, room_bytes: room };
        self.record_compaction(stage, compaction, summary)
    }

    /// Makes a recorded compaction again, with its recorded summary.
    pub(super) fn repeat_compaction(
        &mut self,
        stage: &StageContext,
        compaction: Compaction,
        summary: String,
    ) -> Outcome<()> {
        self.transcript.clear_output(compaction.room_bytes);
        if compaction.summarised {
            self.transcript.summarise(summary.clone(), compaction.room_bytes);
        }
        self.record_compaction(stage, compaction, summary)
    }

    fn record_compaction(
        &mut self,
        stage: &StageContext,
        compaction: Compaction,
        summary: String,
    ) -> Outcome<()> {
        session::compaction(&stage.log, &compaction, summary)?;
        stage.log.record(Event::Compaction(compaction))?;
        self.end_with_user_message(stage, CARRY_ON)
    }

    /// Says `text`, unless the conversation ends with something that the agent was told.
    pub(super) fn end_with_user_message(
        &mut self,
        stage: &StageContext,
        text: &str,
    ) -> Outcome<()> {
        match self.transcript.messages().last() {
            Some(Message::User(_)) => Ok(()),
            _ => self.say(stage, vec![Block::Text(text.into())]),
        }
    }

    /// The bytes that the window has for what a compaction can free.
    fn room_in_window(&self) -> usize {
        let limit = self.prompt_limit().map(|limit| self.transcript.gauge.bytes_in(limit));
        limit.map_or(u32::MAX as usize, |limit| limit.saturating_sub(self.fixed_bytes()))
    }

    /// As [`Self::room_in_window`], but less if the server has shown that there is less.
    fn room(&self, has_overflowed: bool) -> usize {
        let loose = self.transcript.loose_bytes();
        let excess = self.prompt_limit().and_then(|limit| self.estimate().checked_sub(limit));
        let by_count =
            excess.map(|tokens| loose.saturating_sub(self.transcript.gauge.bytes_in(tokens)));
        let by_refusal = has_overflowed.then_some(loose / 2);
        by_count
            .into_iter()
            .chain(by_refusal)
            .fold(self.room_in_window(), usize::min)
            .max(LEAST_ROOM)
    }

    /// Asks the model for a summary that takes a quarter of `room`, and shows it at most `most` bytes.
    async fn summary(
        &mut self,
        stage: &StageContext,
        room: usize,
        mut most: usize,
    ) -> Outcome<String> {
        let words = (room / 4 / BYTES_PER_WORD).clamp(50, MAX_SUMMARY_WORDS);
        let question = format!(
            "The conversation is too long to go on with. Call no tool now. In at most {words} words, \
             write a summary from which you can carry on: what you have done and found, the files \
             that you changed, what failed, and what is left to do. You will see your task again."
        );
        let mut messages = self.transcript.messages().to_vec();
        fit(&mut messages, most);
        let text = loop {
            let lost = self.transcript.reminder.clone().filter(|it| !has_text(&messages, it));
            let asked = Message::User(
                lost.into_iter().chain([question.clone()]).map(Block::Text).collect(),
            );
            let all = messages.iter().cloned().chain([asked]).collect();
            let failure = match self.request(stage, all, ToolChoice::None).await {
                Ok(reply) => {
                    self.record_summary(stage, &reply)?;
                    break self.model.redacted(text_in(&reply.parts));
                }
                Err(StepError::Fatal(failure)) => return Err(failure),
                Err(StepError::Recoverable(failure)) => failure,
            };
            most = bytes_after_first(&messages) / 2;
            match failure.kind {
                FailureKind::ContextOverflow(_) if fit(&mut messages, most) => {}
                FailureKind::ContextOverflow(_)
                | FailureKind::MalformedCall
                | FailureKind::ImagesUnsupported
                | FailureKind::ImageRefused => {
                    break String::new();
                }
                _ => return Err(self.fault(failure)),
            }
        };
        let earlier = self.transcript.summary.trim_end_matches(NO_SUMMARY).trim();
        Ok(match text.trim() {
            "" => format!("{earlier}\n\n{NO_SUMMARY}").trim_start().into(),
            text => excerpt(text.as_bytes(), 2 * words * BYTES_PER_WORD),
        })
    }
}

fn has_text(messages: &[Message], wanted: &str) -> bool {
    let has_it =
        |blocks: &[Block]| blocks.iter().filter_map(Block::text).any(|it| it.ends_with(wanted));
    messages.iter().any(|message| matches!(message, Message::User(blocks) if has_it(blocks)))
}
