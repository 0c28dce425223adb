//! Writing each message of an agent's conversation to its stage's session file.

use std::io;

use lockgate_record::{
    Compaction, ImageKind, Kept, PartContent, SessionLine, SessionMessage, SessionPart, sha256_of,
};
use lockgate_sandbox::plugin::{Block, Content, Finish, Part, Reply, ToolCall, ToolResult};

use crate::log::StageLog;
use crate::model::text_of;

pub(super) fn user(log: &StageLog, blocks: &[Block]) -> io::Result<()> {
    append(log, SessionMessage::User { text: text_of(blocks), images: keep_images(log, blocks)? })
}

pub(super) fn assistant(log: &StageLog, reply: &Reply) -> io::Result<()> {
    let parts = reply.parts.iter().cloned().map(stored_part).collect();
    append(log, SessionMessage::Assistant { parts, cut_off: reply.finish == Finish::CutOff })
}

pub(super) fn tool(log: &StageLog, result: &ToolResult) -> io::Result<()> {
    let message = SessionMessage::Tool {
        id: result.call_id.clone(),
        name: result.name.clone(),
        text: text_of(&result.content),
        is_error: result.is_error,
        images: keep_images(log, &result.content)?,
    };
    append(log, message)
}

pub(super) fn compaction(
    log: &StageLog,
    compaction: &Compaction,
    summary: String,
) -> io::Result<()> {
    append(log, SessionMessage::Compaction { text: summary, compaction: compaction.clone() })
}

/// Keeps each image in the stage's folder under its hash, so that one which is read twice is kept once.
fn keep_images(log: &StageLog, blocks: &[Block]) -> io::Result<Vec<Kept>> {
    let kept = blocks.iter().filter_map(Block::image).map(|image| {
        let bytes = image.bytes.as_slice();
        let sha256 = sha256_of(bytes)?;
        let extension = ImageKind::of(bytes).map_or("bin", |kind| kind.extension);
        let path = format!("{}/images/{sha256}.{extension}", log.at.stage_folder());
        if !log.run.writer.has(&path) {
            log.run.writer.write(&path, bytes)?;
        }
        Ok(Kept { path, sha256, bytes: bytes.len() as u64 })
    });
    kept.collect()
}

fn stored_part(Part { content, opaque }: Part) -> SessionPart {
    let content = match content {
        Content::Text(text) => PartContent::Text { text },
        Content::Reasoning(text) => PartContent::Reasoning { text },
        Content::ToolCall(ToolCall { id, name, arguments }) => {
            PartContent::ToolCall { id, name, arguments }
        }
    };
    SessionPart { content, opaque }
}

fn append(log: &StageLog, message: SessionMessage) -> io::Result<()> {
    log.run.writer.append_to(&log.at.session_path(), &SessionLine { message, retry: log.at.retry })
}
