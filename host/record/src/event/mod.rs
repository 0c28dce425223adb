//! The lines of `record.jsonl`. Users' programs read these, so fields are only ever added.

mod access;
mod cause;
mod change;
mod child;
mod kinds;
mod model;
mod tokens;
mod visit;

pub use access::{Change, Denial, FileAccess, Grant, GrantKind, Hashed, PathState};
pub use cause::{Cause, Ending};
pub use change::{UnlandedCopy, Version, ViewChange, content_path};
pub use child::{BranchEnd, CallInput, FanoutStart, PlannedItem, SubflowCall};
pub use kinds::{CheckKind, HookKind, LoopEnd, NodeKind, VisitErrorKind};
pub use model::{Compaction, ModelTurn};
pub use tokens::{Spend, TokenCounts};
pub use visit::{VisitEnd, VisitError, VisitStart};

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use crate::SESSION_FILE;

/// One line of the record.
#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The record's version, on its first line.
    pub record: Option<u32>,
    pub ts: EventTime,
    #[serde(flatten)]
    pub at: Option<Attempt>,
    #[serde(flatten)]
    pub event: Event,
}

/// A moment in UTC, written to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct EventTime(pub Timestamp);

impl EventTime {
    pub fn now() -> Self {
        Self(Timestamp::now())
    }

    pub fn milliseconds_since(self, earlier: Self) -> i64 {
        self.0.as_millisecond() - earlier.0.as_millisecond()
    }
}

impl std::fmt::Display for EventTime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:.3}", self.0)
    }
}

impl Serialize for EventTime {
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
    /// The number of the loop's repeat, from 1. A stage outside a loop has none.
    pub repeat: Option<u32>,
    /// The number of the attempt, from 1.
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

    /// Whether `name` is the stage's path, with or without its repeat.
    pub fn is_named(&self, name: &str) -> bool {
        self.stage == name || self.identity() == name
    }

    /// The folder that all of the stage's attempts share, relative to the run.
    pub fn stage_folder(&self) -> String {
        format!("stages/{}/{}", self.stage, self.repeat.unwrap_or(1))
    }

    /// The stage's conversation, relative to the run.
    pub fn session_path(&self) -> String {
        format!("{}/{SESSION_FILE}", self.stage_folder())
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
#[derive(Clone, Debug, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    RunStart(Box<RunStart>),
    StageStart(StageStart),
    /// The files that hold what the agent was first told.
    Prompt {
        system: String,
        first_turn: String,
        /// The edition of the rules that the agent works under. Without one it is the first.
        edition: Option<u32>,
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
        /// Whether the cause is a rate limit, which all of the provider's agents wait out together.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        rate_limited: bool,
    },
    /// The next request waits its turn, because the provider has a rate limit.
    RateLimitWait {
        provider: String,
    },
    /// The model refused `setting`, so the rest of the run sends it `used` instead.
    SettingRefused {
        model: String,
        setting: String,
        used: String,
    },
    Turn(ModelTurn),
    /// The agent's work ends here, because of its model or that model's provider.
    ModelFailed,
    Compaction(Compaction),
    /// A skill of the workspace is not offered to the agent.
    SkillSkipped {
        path: String,
        reason: String,
    },
    /// The provider counted far fewer tokens than it was sent, so it may have dropped some.
    PromptShortened {
        sent_bytes: usize,
        counted_tokens: u64,
    },
    /// A decision that a control tool made and the host accepted.
    ToolCall(ToolDecision),
    /// The agent is about to call a tool that runs outside the sandbox. A replay takes its result
    /// from the session.
    ExternalCall {
        tool: String,
    },
    GateStart {
        file: String,
        sha256: String,
    },
    /// `exit` is null when the check broke instead of deciding.
    Check {
        check: CheckKind,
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
        hook: HookKind,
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
    Files(FileAccess),
    /// The grants that the stage used.
    Granted {
        grants: Vec<Grant>,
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
        /// When the stage ended, in the count of `stage_start`.
        order: u64,
    },
    /// The stage was not run again. `from` is the run that did its work.
    StageCarried {
        from: String,
        /// The stage's output. A chooser has none.
        output: Option<Kept>,
        /// When the stage started and ended, in the count of `stage_start`.
        order: [u64; 2],
    },
    /// Why a stage that the resumed run had finished is run again.
    NotCarried {
        reason: String,
    },
    /// A child run has been made. `item` is a fan-out's item, or else the call's number.
    ChildStart {
        call: u32,
        flow: String,
        item: String,
    },
    Chose {
        chose: String,
        declined: Vec<String>,
        reason: String,
    },
    LoopDone {
        repeats: u32,
        ended_by: LoopEnd,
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
    /// A node of a flow file. An agent, a check, an ask and a commit are stages too, between these two.
    VisitStart(VisitStart),
    VisitEnd(VisitEnd),
    /// What the `carry` of this iteration is.
    Carry {
        value: Value,
    },
    MapItems {
        items: Vec<Value>,
    },
    /// `ledger` is the path of the loop or the item that keeps it.
    ObligationRaised {
        ledger: String,
        id: String,
        text: String,
    },
    ObligationClosed {
        ledger: String,
        id: String,
    },
    /// The branch or the item has a fork of the view.
    CopyOpened,
    CopyLanded {
        landed: bool,
        refused: Option<String>,
        /// What a copy that did not land had changed since it was opened, in path order.
        changes: Option<Vec<ViewChange>>,
    },
    BranchOpened {
        branch: String,
    },
    /// Where a commit left the run's branch.
    BranchTip {
        branch: String,
        tip: String,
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
        /// Whether a signal, a budget or its caller stopped the run.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        stopped: bool,
    },
    /// An event of a later release.
    #[serde(other)]
    Unknown,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunStart {
    pub runtime: String,
    /// The edition of the rules that its workflow was read under. Without one it is the first.
    pub edition: Option<u32>,
    pub run: String,
    /// The assembly's name in the home, or else its folder's name.
    pub assembly: String,
    pub assembly_hash: String,
    pub flow: Option<String>,
    pub correlation: Option<String>,
    pub installation_id: String,
    pub request: RequestFile,
    /// Where the replies came from: `scripted` under `--script`, and otherwise absent.
    pub model_source: Option<String>,
    /// The SHA-256 of each plugin of the operator's that the run can use, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, String>,
    /// The command lines of `--unsafe-exec`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsafe_exec: Vec<String>,
    /// Whether it ran a flow file. `assembly` is then the flow's name, and the hash is of its sources.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flow_file: bool,
    /// The run that this one resumes.
    pub continued_from: Option<String>,
    /// What the operator gave the run. A child run has none.
    pub given: Option<Given>,
}

impl RunStart {
    /// The assembly and the flow that ran, as they are typed: `assembly/flow`.
    pub fn target(&self) -> String {
        match &self.flow {
            Some(flow) => format!("{}/{flow}", self.assembly),
            None => self.assembly.clone(),
        }
    }
}

/// What the operator gave a run, other than paths.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Given {
    /// The options of the command line and the task file, by name.
    pub options: BTreeMap<String, String>,
    /// The options of the home's `config.yaml`.
    pub home_options: BTreeMap<String, String>,
    pub only_intelligence: Option<String>,
    /// The grants of the command line.
    pub grants: Vec<Grant>,
    /// Whether the run had `--in`.
    pub workspace: bool,
    /// The assembly's path from the top of that directory, if it was inside.
    pub assembly_in_workspace: Option<String>,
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
    /// Counts the starts and ends of stages through a run, its children and the runs that it resumes.
    pub order: u64,
    pub received: Vec<Received>,
    /// For a flow's agent or ask: the SHA-256 of each value that it was shown, by its address.
    pub values: Option<BTreeMap<String, String>>,
    pub options: Vec<OptionValue>,
    /// Each slot's guest path, by its name in lower case.
    pub slots: serde_json::Map<String, Value>,
    pub skills: Vec<SkillSource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    /// The file's name in `$INPUT`.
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

/// A decision that a control tool made.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolDecision {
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
pub struct StageOutput {
    pub output: Kept,
    /// Whether the output passed everything and may be built on.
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
