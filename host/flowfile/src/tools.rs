//! The tools that Lockgate has built in for a flow's agents.

use strum::{Display, EnumString, VariantArray};

/// A built-in tool. It is parsed from, and shown as, its name in an agent's `tools`.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum BuiltinTool {
    Read,
    Grep,
    Find,
    Ls,
    Write,
    Edit,
    Bash,
    Subagent,
    Submit,
    Verdict,
}

impl BuiltinTool {
    /// The tools of an agent whose file has no `tools`.
    pub(crate) const DEFAULT: [Self; 4] = [Self::Read, Self::Grep, Self::Find, Self::Ls];

    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// The tools that an agent gets by listing them. A node's `output` or `verdict` gives the others.
    pub fn listable() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|tool| !matches!(tool, Self::Submit | Self::Verdict))
    }

    /// Whether the tool can change the workspace. A subagent can, through its own tools.
    pub fn writes(self) -> bool {
        match self {
            Self::Write | Self::Edit | Self::Bash | Self::Subagent => true,
            Self::Read | Self::Grep | Self::Find | Self::Ls | Self::Submit | Self::Verdict => false,
        }
    }
}
