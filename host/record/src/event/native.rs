//! What the record says of a call of a confined native program.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::PathState;

/// A call that has ended. Each hash of content names a file that is kept as `files/<sha256>`.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NativeCall {
    pub command: Vec<String>,
    pub cwd: String,
    /// A hash of all that the call was given: its words, folder, variables, input and files.
    pub given: String,
    /// How it was confined: `namespaces` or `landlock`.
    pub tier: String,
    /// A hash of the repository's branches, tags and index, if the call had git's history.
    pub history: Option<String>,
    /// A fingerprint of the program, and of each folder of packages that the call had, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installed: BTreeMap<String, String>,
    #[serde(flatten)]
    pub ending: NativeEnding,
    /// The hash of what it printed, if it printed anything.
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    /// What it changed in its caller's slots, in the order in which that is brought back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<NativeWrite>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "ended", rename_all = "snake_case")]
pub enum NativeEnding {
    Exited {
        exit: u8,
        stdin_read: u64,
    },
    /// The time that the shell's `timeout` gave it ran out.
    TimedOut,
    /// Its caller's time ran out, or the run was stopped.
    Cut,
    PassedLimit {
        limit: NativeLimit,
    },
    NotStarted {
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NativeLimit {
    Memory,
    Processes,
    Threads,
    Disk,
    Output,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NativeWrite {
    pub path: String,
    /// `None` means that the path was removed.
    pub after: Option<PathState>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
    /// What a link leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

impl NativeCall {
    /// The hash of each file that the run keeps for this call.
    pub fn contents(&self) -> impl Iterator<Item = &str> {
        let written = self.writes.iter().filter_map(|write| match &write.after {
            Some(PathState::File(sha256)) => Some(sha256),
            _ => None,
        });
        self.stdout.iter().chain(&self.stderr).chain(written).map(String::as_str)
    }
}
