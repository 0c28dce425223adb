//! The lines of `record.jsonl`. Users' programs read these, so fields are only ever added.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::{BranchEnd, Ending, FanoutStart, SubflowCall, ViewChange};

/// One line of the record.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The record's version, on its first line.
    pub record: Option<u32>,
    pub ts: Time,
    #[serde(flatten)]
    pub at: Option<Attempt>,
    #[serde(flatten)]
    pub event: Event,
}

/// A moment in UTC, written to the millisecond.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Time(pub Timestamp);

impl Time {
    pub fn now() -> Self {
        Self(Timestamp::now())
    }
}

impl std::fmt::Display for Time {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.3}", self.0)
    }
}

impl Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// One attempt of one stage.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// The stage's path in its flow.
    pub stage: String,
    /// Only inside a loop.
    pub repeat: Option<u32>,
    /// From 1.
    pub retry: u32,
}

impl Attempt {
    /// The stage, and its repeat if it has one: `02-review#2`.
    pub fn identity(&self) -> String {
        match self.repeat {
            Some(repeat) => format!("{}#{repeat}", self.stage),
            None => self.stage.clone(),
        }
    }

    /// The folder that all of the stage's attempts share, relative to the run.
    pub fn stage_folder(&self) -> String {
        format!("stages/{}/{}", self.stage, self.repeat.unwrap_or(1))
    }

    /// This attempt's own folder, relative to the run.
    pub fn folder(&self) -> String {
        format!("{}/{}", self.stage_folder(), self.retry)
    }

    /// The run directory of this attempt's subflow call number `call`, relative to the run.
    pub fn child_folder(&self, call: u32) -> String {
        format!("{}/subflows/{call}", self.folder())
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    RunStart(RunStart),
    StageStart(StageStart),
    /// The files that hold what the agent was first told.
    Prompt {
        system: String,
        first_turn: String,
    },
    /// A guest is about to run, with this clock and random seed.
    GuestCall {
        guest: String,
        clock_ms: u64,
        seed: String,
    },
    ProviderStart {
        provider: String,
        model: String,
    },
    ProviderRetry {
        attempt: u32,
        delay_ms: u64,
        reason: String,
    },
    Turn(Turn),
    /// The provider counted far fewer tokens than it was sent, so it may have dropped some.
    PromptShortened {
        sent_bytes: usize,
        counted_tokens: u64,
    },
    /// A decision that a control tool made and the host accepted.
    ToolCall(Decided),
    GateStart {
        file: String,
        sha256: String,
    },
    /// `exit` is null when the check broke instead of deciding.
    Check {
        check: String,
        file: Option<String>,
        #[serialize_always]
        exit: Option<u8>,
        capture: String,
        sha256: Option<String>,
    },
    /// A failed check spent a retry. `check` is a gate's name, or the kind of check.
    SentBack {
        check: String,
        reason: String,
    },
    Hook {
        hook: String,
        #[serde(flatten)]
        ran: Ran,
    },
    Program {
        file: String,
        #[serde(flatten)]
        ran: Ran,
    },
    /// A gate or a hook is about to run a native command, outside the sandbox.
    UnsafeExec {
        command: Vec<String>,
        warning: String,
    },
    /// What the stage read from the workspace and the declared slots, and what it changed.
    Files {
        read: Vec<Hashed>,
        changed: Vec<Change>,
    },
    Denied {
        denials: Vec<Denial>,
        left_out: usize,
    },
    StageEnd {
        #[serde(flatten)]
        ending: Ending,
        #[serde(flatten)]
        output: Option<StageOutput>,
    },
    Chose {
        chose: String,
        declined: Vec<String>,
        reason: String,
    },
    /// `ended_by` is `stop`, `limit`, or the cause of a failure inside the loop.
    LoopDone {
        repeats: u32,
        ended_by: String,
        reason: Option<String>,
    },
    /// `branches` are in name order.
    ParallelDone {
        width: u64,
        concurrent: usize,
        branches: Vec<BranchEnd>,
    },
    SubflowCall(SubflowCall),
    FanoutStart(FanoutStart),
    /// `selected` is the item whose failure is the fan-out's.
    FanoutDone {
        #[serde(flatten)]
        ending: Ending,
        concurrent: usize,
        selected: Option<String>,
    },
    /// How the view differs from the workspace when the root run ends, in path order.
    Changes {
        changes: Vec<ViewChange>,
    },
    Signal {
        signal: u8,
        name: String,
    },
    RunEnd {
        #[serde(flatten)]
        ending: Ending,
        output: Option<Kept>,
    },
    /// An event of a later release.
    #[serde(other)]
    Unknown,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStart {
    pub runtime: String,
    pub run: String,
    /// Its name in the home, or else its folder's name.
    pub assembly: String,
    pub assembly_hash: String,
    pub flow: Option<String>,
    pub correlation: Option<String>,
    pub installation_id: String,
    pub request: RequestFile,
    /// `scripted` under `--script`.
    pub model_source: Option<String>,
    /// The SHA-256 of each plugin of the operator's that the run can use, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, String>,
    /// The command lines of `--unsafe-exec`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsafe_exec: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestFile {
    #[serde(flatten)]
    pub file: Kept,
    pub via: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageStart {
    pub received: Vec<Received>,
    pub options: Vec<OptionValue>,
    /// Each slot's guest path, by its name in lower case.
    pub slots: serde_json::Map<String, Value>,
    pub skills: Vec<SkillSource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    /// Its name in `$INPUT`.
    pub name: String,
    #[serde(flatten)]
    pub file: Kept,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OptionValue {
    pub name: String,
    pub value: Value,
    pub rung: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SkillSource {
    pub name: String,
    pub source: String,
}

/// One reply of a model. It has no counts when the provider reported none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    pub provider: String,
    pub model: String,
    #[serde(flatten)]
    pub usage: Option<TokenCounts>,
    /// `stop`, `toolUse` or `length`.
    pub stop: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TokenCounts {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub total: u64,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Decided {
    pub tool: String,
    pub decision: String,
    pub item: Option<u32>,
    pub evidence: Option<String>,
    pub reason: Option<String>,
}

/// A hook or a program that ran. `exit` is null when it broke or ran out of time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ran {
    pub exit: Option<u8>,
    pub capture: String,
    pub sha256: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hashed {
    pub path: String,
    pub sha256: String,
}

/// What a guest path held before and after: a file's SHA-256, `folder`, `link`, or null.
/// The content of an `after` file is kept as `files/<sha256>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Denial {
    pub target: String,
    pub why: String,
    /// The flag that would allow it, as a shell takes it.
    pub allow: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageOutput {
    pub output: Kept,
    /// Whether it passed everything and may be built on.
    pub sealed: bool,
    /// Whether the checks came to a verdict on these bytes.
    pub judged: bool,
}

/// A file of the run. The path is relative to the run's directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    pub path: String,
    pub sha256: String,
    pub bytes: u64,
}

impl Kept {
    pub fn extension(&self) -> &str {
        self.path.rsplit('.').next().unwrap_or_default()
    }
}
