//! Writing each message of an agent's conversation to its stage's session file.

use std::io;

use lockgate_record::{PartContent, SessionLine, SessionMessage, SessionPart};
use lockgate_sandbox::plugin::{Content, Finish, Part, Reply, ToolCall, ToolResult};

use crate::log::StageLog;

pub(super) fn user(log: &StageLog, text: &str) -> io::Result<()> {
    append(log, SessionMessage::User { text: text.into() })
}

pub(super) fn assistant(log: &StageLog, reply: &Reply) -> io::Result<()> {
    let parts = reply.parts.iter().cloned().map(stored_part).collect();
    append(log, SessionMessage::Assistant { parts, cut_off: reply.finish == Finish::CutOff })
}

pub(super) fn tool(log: &StageLog, result: &ToolResult) -> io::Result<()> {
    let ToolResult { call_id, name, text, is_error } = result.clone();
    append(log, SessionMessage::Tool { id: call_id, name, text, is_error })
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
