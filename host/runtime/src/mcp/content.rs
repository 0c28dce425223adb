//! What an agent is shown of an MCP tool's result.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lockgate_record::{ImageKind, excerpt};
use lockgate_sandbox::plugin::{Block, Image, ToolOutput};
use lockgate_workspace::ProviderKeys;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

/// Of a longer text, the agent gets the start and the end.
const MAX_TEXT_BYTES: usize = 100_000;

pub(super) fn output_of(result: CallToolResult, keys: &ProviderKeys) -> Result<ToolOutput, String> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in result.content.into_iter().map(block_of) {
        match block {
            Block::Text(text) => texts.push(text),
            Block::Image(image) => images.push(image),
        }
    }
    // A server should give the same value as text too, but need not.
    if texts.is_empty() {
        texts.extend(result.structured_content.map(|value| value.to_string()));
    }
    let text = texts.join("\n");
    if keys.are_in(text.as_bytes()) || images.iter().any(|image| keys.are_in(&image.bytes)) {
        return Err("The result holds a key, so it is withheld.".into());
    }
    let text = match text.is_empty() && images.is_empty() {
        true => "[The tool gave no content.]".into(),
        false => excerpt(text.as_bytes(), MAX_TEXT_BYTES),
    };
    if result.is_error == Some(true) {
        return Err(text);
    }
    let text = (!text.is_empty()).then_some(Block::Text(text));
    Ok(ToolOutput {
        content: text.into_iter().chain(images.into_iter().map(Block::Image)).collect(),
        failed: false,
    })
}

fn block_of(content: ContentBlock) -> Block {
    let left_out = |what: &str| format!("[The tool gave {what}, which cannot be shown.]");
    Block::Text(match content {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(block) => {
            let bytes = BASE64_STANDARD.decode(block.data).unwrap_or_default();
            match ImageKind::of(&bytes) {
                Some(kind) => {
                    return Block::Image(Image { media_type: kind.media_type.into(), bytes });
                }
                None => left_out("an image that is no PNG, JPEG, GIF or WebP"),
            }
        }
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            _ => left_out("a binary resource"),
        },
        ContentBlock::ResourceLink(link) => format!("[A link to {}: {}]", link.name, link.uri),
        _ => left_out("sound, or content of an unknown kind"),
    })
}
