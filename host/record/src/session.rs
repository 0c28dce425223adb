//! `session.jsonl`: one line for each message of a stage's conversation.
//!
//! These types are apart from the plugin interface's, because stored runs outlive changes to that.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::event::Attempt;
use crate::read::open_in;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionLine {
    #[serde(flatten)]
    pub message: SessionMessage,
    /// The number of the attempt that the message belongs to, from 1.
    pub retry: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum SessionMessage {
    User {
        text: String,
    },
    Assistant {
        parts: Vec<SessionPart>,
        /// Whether the model's output limit ended the reply.
        cut_off: bool,
    },
    /// The result of the tool call that has this `id`.
    Tool {
        id: String,
        name: String,
        text: String,
        is_error: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionPart {
    #[serde(flatten)]
    pub content: PartContent,
    /// What the provider wants back with this part, such as a signature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opaque: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum PartContent {
    Text { text: String },
    Reasoning { text: String },
    ToolCall { id: String, name: String, arguments: String },
}

/// Reads the conversation of the stage `at`, a line at a time.
pub fn read_session(
    run: &Path,
    at: &Attempt,
) -> io::Result<impl Iterator<Item = io::Result<SessionLine>> + use<>> {
    let lines = BufReader::new(open_in(run, &at.session_path())?).lines();
    Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
}
