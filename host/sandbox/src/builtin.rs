//! The guests that ship inside the binary. `cargo xtask build-guests` makes these files.

const STAMPS: &str = include_str!("../builtins/stamps.txt");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Control,
    Files,
    OpenAi,
    Scripted,
    Shell,
}

impl Builtin {
    pub fn name(self) -> &'static str {
        match self {
            Self::Control => "control",
            Self::Files => "files",
            Self::OpenAi => "openai",
            Self::Scripted => "scripted",
            Self::Shell => "shell",
        }
    }

    /// Names the component without the cost of hashing it. CI checks that the stamps are true.
    pub(crate) fn stamp(self) -> &'static str {
        STAMPS.lines().find(|line| line.split(' ').next() == Some(self.name())).unwrap_or(STAMPS)
    }

    pub(crate) fn component(self) -> std::io::Result<Vec<u8>> {
        let compressed: &[u8] = match self {
            Self::Control => include_bytes!("../builtins/control.wasm.zst"),
            Self::Files => include_bytes!("../builtins/files.wasm.zst"),
            Self::OpenAi => include_bytes!("../builtins/openai.wasm.zst"),
            Self::Scripted => include_bytes!("../builtins/scripted.wasm.zst"),
            Self::Shell => include_bytes!("../builtins/shell.wasm.zst"),
        };
        zstd::decode_all(compressed)
    }
}
