//! The tools that an agent's file gives it, in this format's names or in Claude Code's.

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
    const DEFAULT: [Self; 4] = [Self::Read, Self::Grep, Self::Find, Self::Ls];

    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// The tool that a file means by `name`, in any case, or by Claude Code's name for it.
    fn meant_by(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "glob" => Some(Self::Find),
            "multiedit" => Some(Self::Edit),
            "notebookread" => Some(Self::Read),
            "task" | "agent" => Some(Self::Subagent),
            own => Self::named(own),
        }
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

/// What stands for any number of letters at the end of an MCP tool's name.
const ANY: char = '*';

/// The tools that an agent's file asks for.
#[derive(Default)]
pub struct AgentTools {
    /// Each tool by the name that models call it by. One with a scope, such as `Bash(git:*)`, is as
    /// it was written, and so is the name of no tool.
    pub named: Vec<String>,
    /// The agent has each granted MCP tool whose name starts with one of these.
    mcp_prefixes: Vec<String>,
    disallowed: Vec<String>,
}

impl AgentTools {
    pub(crate) fn new(listed: Option<Vec<String>>, disallowed: Vec<String>) -> Self {
        let usual =
            || BuiltinTool::DEFAULT.iter().map(ToString::to_string).chain(["mcp__*".into()]);
        // No scope can be kept to, so the whole tool is taken away.
        let disallowed = disallowed.iter().flat_map(|it| it.split('(').next()).map(own_name);
        let mut tools = Self { disallowed: disallowed.collect(), ..Self::default() };
        for written in listed.unwrap_or_else(|| usual().collect()) {
            let name = own_name(&written);
            match name.strip_suffix(ANY).filter(|_| written.contains("__")) {
                Some(prefix) => tools.mcp_prefixes.push(prefix.into()),
                None if tools.is_disallowed(&name) || tools.named.contains(&name) => {}
                None => tools.named.push(name),
            }
        }
        tools
    }

    /// Whether the agent has the tool `name`, if there is one.
    pub fn has(&self, name: &str, is_of_mcp: bool) -> bool {
        let has_prefix = || self.mcp_prefixes.iter().any(|prefix| name.starts_with(prefix));
        self.named.iter().any(|own| own == name)
            || is_of_mcp && has_prefix() && !self.is_disallowed(name)
    }

    fn is_disallowed(&self, name: &str) -> bool {
        self.disallowed.iter().any(|pattern| match pattern.strip_suffix(ANY) {
            Some(prefix) => name.contains("__") && name.starts_with(prefix),
            None => pattern == name,
        })
    }
}

/// Claude Code writes `mcp__SERVER__TOOL` for an MCP tool, and `mcp__SERVER` for all of a server's.
fn own_name(written: &str) -> String {
    match (BuiltinTool::meant_by(written), written.strip_prefix("mcp__")) {
        (Some(tool), _) => tool.to_string(),
        (_, Some(rest)) if rest.contains("__") || rest.ends_with(ANY) => rest.into(),
        (_, Some(server)) => format!("{server}__{ANY}"),
        (None, None) => written.into(),
    }
}

/// Splits `text` at each comma that is not inside a tool's scope, as in `Bash(git add:*, git rm:*)`.
pub(crate) fn split_names(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let names = text.split(move |letter| {
        depth = (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
        letter == ',' && depth == 0
    });
    names.map(str::trim)
}
