//! Why a workflow or a request is refused.

use serde::Serialize;

/// The kind of thing that a person has to fix.
///
/// Each format spells its own codes, so `KeyUnknown` is an assembly's and `UnknownKey` a flow file's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    // The assembly format's codes. A flow file can have `SchemaInvalid` too.
    SentinelMissing,
    SentinelDuplicate,
    SentinelUnknown,
    BodyMissing,
    TailContainer,
    FrontmatterInvalid,
    KeyUnknown,
    KeyMissing,
    ValueInvalid,
    IntelligenceUnresolved,
    ModelUnresolved,
    CredentialMissing,
    SlotReserved,
    SchemaDuplicate,
    SchemaInvalid,
    GateConflict,
    HookDuplicate,
    NotRunnable,
    SkillInvalid,
    AlternativeMismatch,
    ChooserInvalid,
    BranchNumbered,
    BodyUnexpected,
    ContainerCheck,
    LoopNested,
    NumberDuplicate,
    NumberMissing,
    NumberInvalid,
    Symlink,
    EntryUnknown,
    FolderEmpty,
    InputCollision,
    AssemblyIncomplete,
    AssemblyUnknown,
    FlowUnknown,
    PathMissing,
    RequestInvalid,
    SlotMissing,
    AssemblyInUse,
    SourceUnknown,
    ToolMissing,

    // Lockgate's own codes.
    LimitExceeded,
    PriceUnknown,
    ProviderUnreachable,

    // The flow file format's codes.
    NotAFlow,
    YamlSyntax,
    PipelineFormatRemoved,
    NameMismatch,
    ReservedName,
    UnknownKey,
    MissingKey,
    KeyType,
    NodeKind,
    TwinKeys,
    InvalidId,
    ReservedId,
    DuplicateId,
    UnknownFlow,
    BrokenFlow,
    CallCycle,
    FlowInputMismatch,
    UnknownAgent,
    BrokenAgent,
    SkillsWithoutRead,
    UnknownSkill,
    SkillHidden,
    UnknownAddress,
    InvalidAddress,
    AmongWithoutFrom,
    AmongMismatch,
    UnknownScope,
    MemoryOutputMismatch,
    MemoryOutsideCopies,
    CarryMismatch,
    VerdictWithOutput,
    CopiesNeeded,
    CommitInCopies,
    RetryRefused,
    AskFormConflict,
    AskOptionsCount,
    AskOptionsDuplicate,
    AskDefaultMismatch,
    BodyPreamble,
    SectionMissing,
    SectionUnknown,
    SectionDuplicate,
    SectionNotAgent,
    SectionEmpty,
    ConditionSyntax,
    ConditionUnknownAddress,
    ConditionType,
    ConditionEnumValue,
    ConditionFreeString,
    CheckScriptMissing,
    GitPortMissing,
    UnattendedAsk,
    NotARepository,
    AnswerUnknownNode,
    AnswerPastMax,
    AnswerOffSchema,
    AnswerFailKind,
    AnswerFlowOverlap,
}

impl std::fmt::Display for Code {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// One reason for a refusal, with its place.
///
/// It serialises as an assembly's commands print it. A flow file's commands print another shape.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    /// The file, or a word of the command line as it was typed. An assembly's files are named from
    /// its root.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    pub code: Code,
    /// What is wrong and how to fix it.
    pub sentence: String,
    /// The place in a flow file: a node's id or call path and then its key, as in
    /// `first.agent-from`. It is empty when the diagnostic is about no one key.
    #[serde(skip)]
    pub at: String,
}

impl Diagnostic {
    pub fn new(code: Code, path: impl Into<String>, sentence: impl Into<String>) -> Self {
        Self { path: path.into(), line: None, code, sentence: sentence.into(), at: String::new() }
    }

    /// The diagnostic for a file or folder that cannot be read. An empty `path` is shown as `.`.
    pub fn unreadable(path: &str, error: std::io::Error) -> Self {
        let path = if path.is_empty() { "." } else { path };
        Self::new(Code::PathMissing, path, format!("It cannot be read: {error}."))
    }

    pub fn at_line(self, line: Option<u64>) -> Self {
        Self { line, ..self }
    }

    pub fn at_key(self, at: impl Into<String>) -> Self {
        Self { at: at.into(), ..self }
    }

    /// The path, followed by the line and the key if it has them, as in `build.md:6 plan.agent`.
    pub fn location(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let space = if self.at.is_empty() { "" } else { " " };
        format!("{}{line}{space}{}", self.path, self.at)
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {} ({})", self.location(), self.sentence, self.code)
    }
}

/// Returns the value, or else adds the error to `diagnostics` and returns `None`.
pub fn noted<T>(result: Result<T, Diagnostic>, diagnostics: &mut Vec<Diagnostic>) -> Option<T> {
    result.map_err(|diagnostic| diagnostics.push(diagnostic)).ok()
}

/// Returns ` Did you mean …?` if one of `candidates` is close to `typed`, and otherwise nothing.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    let distance = |name: &str| strsim::osa_distance(&typed, &name.to_lowercase());
    let similar = candidates.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= 2);
    let nearest = similar.min_by_key(|name| distance(name));
    let nearest = nearest.filter(|name| distance(name) <= (name.len() / 3).min(2));
    nearest.map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}
