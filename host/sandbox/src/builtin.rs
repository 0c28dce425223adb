//! The guests that ship inside the binary. `cargo xtask build-guests` makes these files.

const STAMPS: &str = include_str!("../builtins/stamps.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Anthropic,
    Control,
    Dates,
    Digests,
    Files,
    Gemini,
    Images,
    Jq,
    OpenAi,
    Pdf,
    Responses,
    Scripted,
    Shell,
    Utilities,
}

impl Builtin {
    /// The adapters for real models.
    pub const PROVIDERS: [Self; 4] = [Self::Anthropic, Self::Gemini, Self::OpenAi, Self::Responses];
    /// The agent's tools.
    pub const TOOLS: [Self; 3] = [Self::Files, Self::Shell, Self::Control];
    /// The programs that the shell and the file tools run. Each is compiled when it is first needed.
    pub const PROGRAMS: [Self; 6] =
        [Self::Dates, Self::Digests, Self::Images, Self::Jq, Self::Pdf, Self::Utilities];

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::PROVIDERS.into_iter().chain(Self::TOOLS).chain(Self::PROGRAMS).chain([Self::Scripted])
    }

    /// The program that a guest asks for as `lockgate:NAME`.
    pub fn program(word: &str) -> Option<Self> {
        let name = word.strip_prefix("lockgate:")?;
        Self::PROGRAMS.into_iter().find(|program| program.name() == name)
    }

    /// Finds a provider or a tool by name. The shell is also found as `sh` and `bash`.
    pub fn named(name: &str) -> Option<Self> {
        let mut all = Self::PROVIDERS.into_iter().chain(Self::TOOLS);
        all.find(|builtin| builtin.name() == name)
            .or(matches!(name, "sh" | "bash").then_some(Self::Shell))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Control => "control",
            Self::Dates => "dates",
            Self::Digests => "digests",
            Self::Files => "files",
            Self::Gemini => "gemini",
            Self::Images => "images",
            Self::Jq => "jq",
            Self::Pdf => "pdf",
            Self::OpenAi => "openai",
            Self::Responses => "openai-responses",
            Self::Scripted => "scripted",
            Self::Shell => "shell",
            Self::Utilities => "utilities",
        }
    }

    /// Names the component without the cost of hashing it. CI checks that the stamps are true.
    pub(crate) fn stamp(self) -> &'static str {
        STAMPS.lines().find(|line| line.split(' ').next() == Some(self.name())).unwrap_or(STAMPS)
    }

    pub(crate) fn wasm(self) -> std::io::Result<Vec<u8>> {
        let compressed: &[u8] = match self {
            Self::Anthropic => include_bytes!("../builtins/anthropic.wasm.zst"),
            Self::Control => include_bytes!("../builtins/control.wasm.zst"),
            Self::Dates => include_bytes!("../builtins/dates.wasm.zst"),
            Self::Digests => include_bytes!("../builtins/digests.wasm.zst"),
            Self::Files => include_bytes!("../builtins/files.wasm.zst"),
            Self::Gemini => include_bytes!("../builtins/gemini.wasm.zst"),
            Self::Responses => include_bytes!("../builtins/openai-responses.wasm.zst"),
            Self::Images => include_bytes!("../builtins/images.wasm.zst"),
            Self::Pdf => include_bytes!("../builtins/pdf.wasm.zst"),
            Self::Jq => include_bytes!("../builtins/jq.wasm.zst"),
            Self::OpenAi => include_bytes!("../builtins/openai.wasm.zst"),
            Self::Scripted => include_bytes!("../builtins/scripted.wasm.zst"),
            Self::Shell => include_bytes!("../builtins/shell.wasm.zst"),
            Self::Utilities => include_bytes!("../builtins/utilities.wasm.zst"),
        };
        zstd::decode_all(compressed)
    }
}
