//! Why an assembly or a request is refused.

use serde::Serialize;

/// What a person has to fix. All but the last two are the format's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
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
    LimitExceeded,
    ProviderUnreachable,
}

impl std::fmt::Display for Code {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    /// Relative to the assembly's root, or a word of the command line as it was typed.
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    pub code: Code,
    /// What is wrong and how to fix it.
    pub sentence: String,
}

impl Diagnostic {
    pub fn new(code: Code, path: impl Into<String>, sentence: impl Into<String>) -> Self {
        Self { path: path.into(), line: None, code, sentence: sentence.into() }
    }

    pub fn at_line(self, line: Option<u64>) -> Self {
        Self { line, ..self }
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(formatter, "{}{line}: {} ({})", self.path, self.sentence, self.code)
    }
}

/// The value, or `None` once its fault is among `faults`.
pub fn noted<T>(result: Result<T, Diagnostic>, diagnostics: &mut Vec<Diagnostic>) -> Option<T> {
    result.map_err(|diagnostic| diagnostics.push(diagnostic)).ok()
}

/// ` Did you mean …?`, when one of `candidates` is close to `typed`, and otherwise nothing.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.to_lowercase();
    let distance = |name: &str| strsim::osa_distance(&typed, &name.to_lowercase());
    let similar = candidates.into_iter().filter(|name| name.len().abs_diff(typed.len()) <= 2);
    let nearest = similar.min_by_key(|name| distance(name));
    let nearest = nearest.filter(|name| distance(name) <= (name.len() / 3).min(2));
    nearest.map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}
