//! The lines of `record.jsonl`. Users' programs read these, so fields are only ever added.

mod access;
mod attempt;
mod cause;
mod change;
mod child;
mod kept;
mod kinds;
mod model;
mod native;
mod run;
mod stage;
mod time;
mod tokens;
mod visit;

pub use access::{Change, Denial, FileAccess, Grant, GrantKind, Hashed, PathState};
pub use attempt::Attempt;
pub use cause::{Cause, Ending};
pub use change::{UnlandedCopy, Version, ViewChange, content_path};
pub use child::{BranchEnd, CallInput, FanoutStart, PlannedItem, SubflowCall};
pub use kept::Kept;
pub use kinds::{CheckKind, HookKind, LoopEnd, NodeKind, VisitErrorKind};
pub use model::{Compaction, ModelTurn};
pub use native::{NativeCall, NativeEnding, NativeLimit, NativeWrite};
pub use run::{Given, OnTopOf, RequestFile, RunStart};
pub use stage::{OptionValue, Ran, Received, SkillSource, StageOutput, StageStart, ToolDecision};
pub use time::EventTime;
pub use tokens::{Spend, TokenCounts};
pub use visit::{VisitEnd, VisitError, VisitStart};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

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
    /// A guest is about to run a granted program, under the kernel's confinement.
    NativeStart {
        command: Vec<String>,
    },
    NativeCall(Box<NativeCall>),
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
