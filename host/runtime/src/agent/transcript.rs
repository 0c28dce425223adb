//! A conversation, as its model is sent it, and the ways to make it shorter.

use lockgate_sandbox::plugin::{Block, Content, Message, ToolSpec};

use super::cuts::{cut_to, shorten_replies};
use super::gauge::Gauge;
use super::weight::Weight;
use crate::failure::{Failure, Outcome};

/// This is about eight million tokens, which no model takes.
const MAX_CONVERSATION_BYTES: usize = 32 << 20;
/// A compaction keeps the newest images, up to this many bytes of them.
const KEPT_IMAGE_BYTES: usize = 4 << 20;
const CLEARED: &str = "[Cleared, to make room.]";
const SUMMARY_HEADING: &str =
    "The conversation grew too long. This is your own summary of it so far:";
const REMINDER_HEADING: &str = "The last thing that you were told:";

#[derive(Clone, Default)]
pub(crate) struct Transcript {
    messages: Vec<Message>,
    weight: Weight,
    pub(super) tools: Vec<ToolSpec>,
    pub(super) gauge: Gauge,
    /// How many messages it has ever had.
    pub(super) count: usize,
    /// The message that gave the agent its present task. A summary leaves it word for word.
    pub(super) task: Vec<Block>,
    /// The last send-back or question since then, which a summary also leaves.
    pub(super) reminder: Option<String>,
    /// The last summary, which stands if the model gives no new one.
    pub(super) summary: String,
}

impl Transcript {
    pub(super) fn messages(&self) -> &[Message] {
        &self.messages
    }

    pub(super) fn weight(&self) -> Weight {
        self.weight
    }

    /// The bytes that no compaction can free.
    pub(super) fn pinned_bytes(&self) -> usize {
        Weight::of_blocks(&self.task).bytes() + self.reminder.as_ref().map_or(0, String::len)
    }

    /// The bytes that a compaction could free.
    pub(super) fn loose_bytes(&self) -> usize {
        self.weight.bytes().saturating_sub(self.pinned_bytes())
    }

    pub(super) fn check_room_for(&self, more: Weight) -> Outcome<()> {
        let Weight { text, reasoning, .. } = self.weight + more;
        if text + reasoning > MAX_CONVERSATION_BYTES {
            return Err(Failure::fault("The agent passed the limit of 32 MiB on a conversation."));
        }
        Ok(())
    }

    pub(super) fn push(&mut self, message: Message) {
        self.weight = self.weight + Weight::of(&message);
        self.count += 1;
        self.messages.push(message);
    }

    /// Notes that the server counted `tokens` in these messages and their preamble, which weigh `weight`.
    pub(super) fn note_count(&mut self, weight: Weight, tokens: u64) {
        self.gauge.note(self.messages.len(), weight, tokens);
    }

    /// Clears the older results of tools, and cuts the ones that the model has yet to see, so that
    /// they take at most half of `room`. Returns how many it changed.
    pub(super) fn clear_output(&mut self, room: usize) -> usize {
        let last = self.messages.len().saturating_sub(1);
        let (mut kept, mut changed) = (Weight::default(), 0);
        for (at, message) in self.messages.iter_mut().enumerate().rev() {
            let Message::ToolResults(results) = message else { continue };
            let share = room / 2 / results.len().max(1);
            for content in results.iter_mut().rev().map(|result| &mut result.content) {
                let is_cut = at == last && cut_to(content, share);
                let weight = Weight::of_blocks(content);
                kept = kept + weight;
                let has_image_too_many = weight.images > 0 && kept.image_bytes > KEPT_IMAGE_BYTES;
                let is_old =
                    at != last && kept.bytes() > room / 3 && weight.bytes() > CLEARED.len();
                if is_old || has_image_too_many {
                    *content = vec![Block::Text(CLEARED.into())];
                }
                changed += usize::from(is_cut || is_old || has_image_too_many);
            }
        }
        self.note_change();
        changed
    }

    /// Replaces the conversation by its task, `summary` and its reminder. What the model has yet to
    /// answer stays after them, if it fits in `room`.
    pub(super) fn summarise(&mut self, summary: String, room: usize) {
        let unanswered = match self.messages.as_slice() {
            [.., Message::Assistant(_), Message::ToolResults(_)] => 2,
            [.., Message::User(blocks)] if !self.is_pinned(blocks) => 1,
            _ => 0,
        };
        let mut tail = self.messages.split_off(self.messages.len() - unanswered);
        let is_too_long = |tail: &[Message]| Weight::of_all(tail).bytes() > room / 4 * 3;
        if is_too_long(&tail) {
            shorten_replies(&mut tail);
        }
        if is_too_long(&tail) {
            tail.clear();
        }
        let mut opening = self.task.clone();
        opening.push(Block::Text(format!("{SUMMARY_HEADING}\n\n{summary}")));
        opening.extend(
            self.reminder.iter().map(|it| Block::Text(format!("{REMINDER_HEADING}\n\n{it}"))),
        );
        self.messages = [Message::User(opening)].into_iter().chain(tail).collect();
        self.summary = summary;
        self.note_change();
    }

    fn is_pinned(&self, blocks: &[Block]) -> bool {
        let text = blocks.first().and_then(Block::text);
        text == self.reminder.as_deref() || text == self.task.first().and_then(Block::text)
    }

    /// Puts `sentence` in the place of the images of the last message that has any.
    pub(super) fn replace_newest_images(&mut self, sentence: &str) {
        let newest = self.messages.iter().rposition(|message| Weight::of(message).images > 0);
        self.replace_images_from(newest.unwrap_or(0), sentence);
    }

    /// Puts `sentence` in the place of each image, from the message at `first` on.
    pub(super) fn replace_images_from(&mut self, first: usize, sentence: &str) {
        if first == 0 {
            replace_images(&mut self.task, sentence);
        }
        for message in self.messages.iter_mut().skip(first) {
            match message {
                Message::User(blocks) => replace_images(blocks, sentence),
                Message::ToolResults(all) => {
                    all.iter_mut().for_each(|it| replace_images(&mut it.content, sentence))
                }
                Message::Assistant(_) => {}
            }
        }
        self.note_change();
    }

    /// A signature covers the history before it, so nothing signed can be sent after a change.
    fn note_change(&mut self) {
        for message in &mut self.messages {
            let Message::Assistant(parts) = message else { continue };
            parts.retain_mut(|part| {
                part.opaque = None;
                match &part.content {
                    Content::Text(text) => !text.is_empty(),
                    Content::Reasoning(_) => false,
                    Content::ToolCall(_) => true,
                }
            });
        }
        self.weight = Weight::of_all(&self.messages);
        self.gauge.forget_count();
    }
}

pub(super) fn replace_images(blocks: &mut [Block], sentence: &str) {
    for block in blocks.iter_mut().filter(|block| block.image().is_some()) {
        *block = Block::Text(sentence.into());
    }
}
