//! `session.jsonl`: one line for each message of a stage's conversation.
//!
//! These types are apart from the plugin interface's, because stored runs outlive changes to that.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::{Attempt, Compaction, Kept};
use crate::files::open_in;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionLine<Part = SessionPart> {
    #[serde(flatten)]
    pub message: SessionMessage<Part>,
    /// The number of the attempt that the message belongs to, from 1.
    pub retry: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum SessionMessage<Part = SessionPart> {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Kept>,
    },
    Assistant {
        parts: Vec<Part>,
        /// Whether the model's output limit ended the reply.
        cut_off: bool,
    },
    /// The result of the tool call that has this `id`.
    Tool {
        id: String,
        name: String,
        text: String,
        is_error: bool,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Kept>,
    },
    /// From here on, the model was sent less than the lines above. `text` is the summary, if any.
    Compaction {
        text: String,
        #[serde(flatten)]
        compaction: Compaction,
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

/// Reads the conversation of the stage `at`, a line at a time. A foreign line is an error.
pub fn read_session(
    run: &Path,
    at: &Attempt,
) -> io::Result<impl Iterator<Item = io::Result<SessionLine>> + use<>> {
    let lines = BufReader::new(open_in(run, &at.session_path())?).lines();
    Ok(lines.map(|line| Ok(serde_json::from_str(&line?)?)))
}

/// A session's line as a viewer reads it. The line, or any part of a reply, may be foreign.
pub type ViewedLine = MaybeForeign<SessionLine<MaybeForeign<SessionPart>>>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum MaybeForeign<T> {
    Known(T),
    Foreign(ForeignJson),
}

/// JSON of a form that this release does not know. It displays as it was stored.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ForeignJson(Value);

impl ForeignJson {
    /// Its `text` member, or nothing if it has none.
    pub fn text(&self) -> &str {
        self.0["text"].as_str().unwrap_or_default()
    }
}

impl fmt::Display for ForeignJson {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl ViewedLine {
    /// Returns `None` if the line is not JSON.
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// The number of the attempt that the line belongs to, if it has one.
    pub fn retry(&self) -> Option<u64> {
        match self {
            Self::Known(line) => Some(line.retry.into()),
            Self::Foreign(json) => json.0["retry"].as_u64(),
        }
    }
}

/// Reads up to `most` lines of a session, after the first `skipped`. A last line that is still
/// being written is left out, and any other line that is not JSON is an error.
pub fn read_session_page(
    session: impl Read,
    skipped: usize,
    most: usize,
) -> io::Result<Vec<ViewedLine>> {
    let mut session = BufReader::new(session);
    let mut line = Vec::new();
    let mut page = Vec::new();
    for number in 1.. {
        line.clear();
        session.read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") || page.len() == most {
            break;
        } else if number > skipped {
            let damaged = || io::Error::other(format!("line {number} is not JSON"));
            page.push(ViewedLine::parse(&line).ok_or_else(damaged)?);
        }
    }
    Ok(page)
}

/// The name and the value of each argument of a tool call, or `None` if they are no JSON object.
/// A string is given as it was written, and any other value as JSON.
pub fn tool_arguments(json: &str) -> Option<Vec<(String, String)>> {
    let members: serde_json::Map<String, Value> = serde_json::from_str(json).ok()?;
    let plain = |(name, value)| match value {
        Value::String(text) => (name, text),
        other => (name, other.to_string()),
    };
    Some(members.into_iter().map(plain).collect())
}
