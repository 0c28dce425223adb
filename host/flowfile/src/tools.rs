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
    pub mcp_prefixes: Vec<String>,
    disallowed: Vec<String>,
}

impl AgentTools {
    pub(crate) fn new(listed: Option<Vec<String>>, disallowed: Vec<String>) -> Self {
        let usual =
            || BuiltinTool::DEFAULT.iter().map(ToString::to_string).chain(["mcp__*".into()]);
        // No scope can be kept to, so the whole tool is taken away.
        let disallowed =
            disallowed.iter().flat_map(|it| it.split('(').next()).map(|it| own_name(it.trim()));
        let mut tools = Self { disallowed: disallowed.collect(), ..Self::default() };
        let listed = match listed {
            Some(listed) if listed == [ANY.to_string()] => {
                usual().chain(["write", "edit", "bash"].map(Into::into)).collect()
            }
            listed => listed.unwrap_or_else(|| usual().collect()),
        };
        for written in listed {
            let name = own_name(&written);
            match name.strip_suffix(ANY).filter(|_| name != written || name.contains("__")) {
                Some(prefix) => tools.mcp_prefixes.push(prefix.into()),
                None if tools.is_disallowed(&name) || tools.named.contains(&name) => {}
                None => tools.named.push(name),
            }
        }
        tools
    }

    pub(crate) fn as_written(listed: Option<Vec<String>>) -> Self {
        let usual = || BuiltinTool::DEFAULT.map(|tool| tool.to_string()).into();
        Self { named: listed.unwrap_or_else(usual), ..Self::default() }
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
            // A name that is too long, or that two tools would share, ends in a hash.
            None => {
                pattern == name
                    || name.contains("__")
                        && without_hash(name).is_some_and(|start| pattern.starts_with(start))
            }
        })
    }
}

fn without_hash(name: &str) -> Option<&str> {
    let (start, hash) = name.rsplit_once('_')?;
    (hash.len() == 8 && hash.chars().all(|letter| letter.is_ascii_hexdigit())).then_some(start)
}

/// Claude Code writes `mcp__SERVER__TOOL` for an MCP tool, and `mcp__SERVER` for all of a server's. A
/// grant is written `SERVER/TOOL`.
fn own_name(written: &str) -> String {
    let of_mcp = match (BuiltinTool::meant_by(written), written.strip_prefix("mcp__")) {
        (Some(tool), _) => return tool.to_string(),
        _ if written.contains('(') => return written.into(),
        (_, Some(rest)) if rest.contains("__") || rest.ends_with(ANY) => rest.into(),
        (_, Some(server)) => format!("{server}__{ANY}"),
        _ if written.contains("__") || written.contains('/') => {
            written.replacen('/', "__", usize::from(!written.contains("__")))
        }
        (None, None) => return written.into(),
    };
    // Models are given the name with only these letters.
    of_mcp.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && !['-', ANY].contains(&letter),
        "_",
    )
}

/// Splits `text` at each comma and space that is not inside a tool's scope, as in
/// `Bash(git add:*, git rm:*)`. Returns `None` if a scope is never closed.
pub(crate) fn split_tools(text: &str) -> Option<Vec<&str>> {
    let mut depth = 0_usize;
    let mut ends = text.char_indices().filter(|&(at, letter)| {
        depth = (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
        // `Bash (git:*)` has a scope too, and must not give all of `Bash`.
        depth == 0
            && (letter == ','
                || letter.is_whitespace() && starts_name(&text[at + letter.len_utf8()..]))
    });
    let mut start = 0;
    let mut names =
        Vec::from_iter(ends.by_ref().map(|(end, letter)| {
            &text[std::mem::replace(&mut start, end + letter.len_utf8())..end]
        }));
    names.push(&text[start..]);
    (depth == 0).then_some(names)
}

fn starts_name(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
}
