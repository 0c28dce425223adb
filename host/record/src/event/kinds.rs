//! The words that events store to tell one kind of thing from another.
//!
//! Each type keeps a word that it does not know, because a later release may have written it.

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use strum::{Display, EnumString};

use super::Cause;

/// What a `check` event is about.
#[derive(Clone, Debug, PartialEq, Display, EnumString, SerializeDisplay, DeserializeFromStr)]
#[strum(serialize_all = "kebab-case")]
pub enum CheckKind {
    Gate,
    Schema,
    Checklist,
    /// The host's check that the stage left an output.
    Output,
    Select,
    Question,
    /// The script of a flow file's `check` node.
    #[strum(serialize = "check")]
    Script,
    #[strum(default)]
    Other(String),
}

/// The moment at which a hook runs.
#[derive(Clone, Debug, PartialEq, Display, EnumString, SerializeDisplay, DeserializeFromStr)]
#[strum(serialize_all = "kebab-case")]
pub enum HookKind {
    Before,
    Success,
    Failure,
    #[strum(default)]
    Other(String),
}

/// The kind of a flow file's node.
#[derive(Clone, Debug, PartialEq, Display, EnumString, SerializeDisplay, DeserializeFromStr)]
#[strum(serialize_all = "kebab-case")]
pub enum NodeKind {
    Agent,
    Ask,
    Check,
    Choice,
    Commit,
    Flow,
    Loop,
    Map,
    Parallel,
    #[strum(default)]
    Other(String),
}

/// Why a flow file's node failed. Only the kinds that a reader treats apart have a variant.
#[derive(Clone, Debug, PartialEq, Display, EnumString, SerializeDisplay, DeserializeFromStr)]
#[strum(serialize_all = "kebab-case")]
pub enum VisitErrorKind {
    /// A node inside it failed.
    Child,
    /// It is a loop that gave up or ran out of iterations.
    Unconverged,
    #[strum(default)]
    Other(String),
}

/// What ended an assembly's loop.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LoopEnd {
    /// Its agent said that the work was done.
    Stop,
    /// It made its last repeat.
    Limit,
    /// A stage inside it failed.
    #[serde(untagged)]
    Failed(Cause),
    #[serde(untagged)]
    Other(String),
}
