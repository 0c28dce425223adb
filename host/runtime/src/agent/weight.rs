//! How much of a context window some messages take, in bytes.

use std::iter::Sum;
use std::ops::Add;

use lockgate_sandbox::plugin::{Block, Content, Message, Part, Request};

/// What an API puts around each message, call and result.
const FRAME_BYTES: usize = 40;
/// An image takes about as many tokens as this much text.
const IMAGE_AS_TEXT_BYTES: usize = 6000;
/// Even a small image counts for this much, since APIs also limit how many a request has.
const LEAST_IMAGE_BYTES: usize = 150 << 10;

#[derive(Clone, Copy, Default)]
pub(super) struct Weight {
    /// The text that every server counts.
    pub text: usize,
    /// Reasoning and opaque data, which a server may count or not.
    pub reasoning: usize,
    pub images: usize,
    pub image_bytes: usize,
}

impl Weight {
    pub fn of(message: &Message) -> Self {
        let frame = Self::of_text(FRAME_BYTES);
        match message {
            Message::User(blocks) => frame + Self::of_blocks(blocks),
            Message::Assistant(parts) => frame + Self::of_parts(parts),
            Message::ToolResults(all) => {
                all.iter().map(|it| frame + Self::of_blocks(&it.content)).sum()
            }
        }
    }

    pub fn of_all(messages: &[Message]) -> Self {
        messages.iter().map(Self::of).sum()
    }

    pub fn of_blocks(blocks: &[Block]) -> Self {
        let weights = blocks.iter().map(|block| match block {
            Block::Text(text) => Self::of_text(text.len()),
            Block::Image(image) => Self {
                images: 1,
                image_bytes: image.bytes.len().max(LEAST_IMAGE_BYTES),
                ..Self::default()
            },
        });
        weights.sum()
    }

    pub fn of_parts(parts: &[Part]) -> Self {
        let weights = parts.iter().map(|Part { content, opaque }| {
            let (text, reasoning) = match content {
                Content::Text(text) => (text.len(), 0),
                Content::Reasoning(text) => (0, text.len()),
                Content::ToolCall(call) => {
                    (FRAME_BYTES + call.id.len() + call.name.len() + call.arguments.len(), 0)
                }
            };
            Self {
                text,
                reasoning: reasoning + opaque.as_ref().map_or(0, String::len),
                ..Self::default()
            }
        });
        weights.sum()
    }

    /// The system prompt and the tools.
    pub fn of_preamble(request: &Request) -> Self {
        let tools = request.tools.iter();
        let tools = tools
            .map(|it| FRAME_BYTES + it.name.len() + it.description.len() + it.parameters.len());
        Self::of_text(request.system.len() + tools.sum::<usize>())
    }

    fn of_text(text: usize) -> Self {
        Self { text, ..Self::default() }
    }

    /// All of it, as bytes of text. Opaque data mostly repeats the reasoning, so the two count as one.
    pub fn bytes(self) -> usize {
        self.text + self.reasoning / 2 + self.images * IMAGE_AS_TEXT_BYTES
    }
}

impl Add for Weight {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            text: self.text + more.text,
            reasoning: self.reasoning + more.reasoning,
            images: self.images + more.images,
            image_bytes: self.image_bytes + more.image_bytes,
        }
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self::default(), Add::add)
    }
}
