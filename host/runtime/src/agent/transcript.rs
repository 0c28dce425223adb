//! A conversation, as it is kept between one agent that has it and the next.

use lockgate_sandbox::plugin::{Message, ToolSpec};

use crate::failure::{Failure, Outcome};

/// This is about eight million tokens, which no model takes.
const MAX_CONVERSATION_BYTES: usize = 32 << 20;

#[derive(Clone, Default)]
pub(crate) struct Transcript {
    pub(super) messages: Vec<Message>,
    pub(super) tools: Vec<ToolSpec>,
    pub(super) size: TranscriptSize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct TranscriptSize {
    pub bytes: usize,
    /// The part of those bytes that a provider need not count again.
    pub reasoning_bytes: usize,
}

impl TranscriptSize {
    pub fn add(&mut self, bytes: usize) -> Outcome<()> {
        self.bytes += bytes;
        if self.bytes > MAX_CONVERSATION_BYTES {
            return Err(Failure::fault("The agent passed the limit of 32 MiB on a conversation."));
        }
        Ok(())
    }
}
