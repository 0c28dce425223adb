//! The text and the images of a message, in the forms that APIs take them in.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::provider::{Message, Request};
use crate::tool::{Block, Image};

/// All the text of `blocks`, as paragraphs.
pub fn text(blocks: &[Block]) -> String {
    let texts = blocks.iter().filter_map(|block| match block {
        Block::Text(text) => Some(text.as_str()),
        Block::Image(_) => None,
    });
    texts.collect::<Vec<_>>().join("\n\n")
}

pub fn images(blocks: &[Block]) -> impl Iterator<Item = &Image> {
    blocks.iter().filter_map(|block| match block {
        Block::Image(image) => Some(image),
        Block::Text(_) => None,
    })
}

pub fn has_images(blocks: &[Block]) -> bool {
    images(blocks).next().is_some()
}

impl Request {
    pub fn has_images(&self) -> bool {
        self.messages.iter().any(|message| match message {
            Message::User(blocks) => has_images(blocks),
            Message::ToolResults(results) => results.iter().any(|it| has_images(&it.content)),
            Message::Assistant(_) => false,
        })
    }
}

impl Image {
    pub fn base64(&self) -> String {
        BASE64_STANDARD.encode(&self.bytes)
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64())
    }
}
