//! How a caller follows a run as it goes, and answers a flow's questions.

use std::collections::BTreeMap;

use lockgate_confine::Tier;
use lockgate_record::{Attempt, ChildLink, Entry, Plan, Summary};

use crate::user_prompt::{UserAnswer, UserPrompt};

/// Follows a run in step with it. Calls come from any thread, and all but `ask` must be quick.
/// To read the events at your own pace, use [`crate::RunHandle::next_event`] instead.
pub trait Observer: Send + Sync {
    /// A guest is not in the cache. Compiling it can take some seconds.
    fn compiling(&self, _guest: &str) {}

    /// Nothing stands in the run's way, and it is about to start.
    fn starting(&self, _preview: &RunPreview) {}

    /// `entry` was just recorded, and `summary` includes it. Both are those of the child run that
    /// `lineage` leads to, or of the root run if that is empty.
    fn recorded(&self, _lineage: &[ChildLink], _entry: &Entry, _summary: &Summary) {}

    /// Whether somebody is there to answer a flow's `ask`.
    fn can_ask(&self) -> bool {
        false
    }

    /// Shows `prompt`, and blocks until it is answered. If `is_over` comes to hold first, or there
    /// is no one to ask, it takes the prompt down and returns `None`. Prompts come one at a time.
    fn ask(&self, _prompt: &UserPrompt, _is_over: &dyn Fn() -> bool) -> Option<UserAnswer> {
        None
    }

    /// A piece of a model's reply has arrived.
    fn streamed(&self, _at: &Attempt, _text: &str) {}
}

/// The observer of a run that nobody follows.
impl Observer for () {}

/// What a run is to do, and what it can get at.
pub struct RunPreview {
    pub plan: Plan,
    pub has_workspace: bool,
    /// Whether it has questions, and nobody is there for them.
    pub asks_nobody: bool,
    /// The base URL of each provider that can be sent the files that agents read, by name.
    pub providers: BTreeMap<String, String>,
    /// The native programs that it may run, and the tier that confines them.
    pub allow_exec: Option<(Vec<String>, Tier)>,
    /// The MCP tools that its agents may call, each as `SERVER/TOOL`.
    pub allow_tool: Vec<String>,
    /// The earlier run whose changes its view starts with.
    pub on_top_of: Option<String>,
    /// The native command lines that its gates and hooks may run.
    pub unsafe_exec: Vec<String>,
}
