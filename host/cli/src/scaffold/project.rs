//! A project that builds a guest. The files of `templates/gate` are links to `examples/gates`.

use std::io;
use std::path::Path;

use clap::ValueEnum;

use super::{EmbeddedFiles, embed, write};

#[derive(Clone, Copy, ValueEnum)]
pub enum ProjectKind {
    Gate,
    Stage,
    Provider,
    Tool,
}

impl ProjectKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gate => "gate",
            Self::Stage => "stage",
            Self::Provider => "provider",
            Self::Tool => "tool",
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Rust,
    C,
    Go,
    Python,
    #[value(alias = "javascript")]
    Js,
}

const WIT: EmbeddedFiles = embed!("templates":
    "wit/agent/control.wit", "wit/agent/provider.wit", "wit/agent/tool.wit", "wit/gaps.wit",
    "wit/gate.wit", "wit/modes.wit", "wit/native.wit", "wit/programs.wit", "wit/subprocesses.wit"
);
// Cargo would leave a folder that holds a `Cargo.toml` out of this crate's package.
const SDK: EmbeddedFiles = embed!("templates/gate/rust":
    "sdk/Cargo.toml.in",
    "sdk/src/api.rs", "sdk/src/arguments.rs", "sdk/src/blocks.rs", "sdk/src/failure.rs",
    "sdk/src/fallback.rs", "sdk/src/http.rs", "sdk/src/lib.rs", "sdk/src/path.rs",
    "sdk/src/tools.rs"
);
const JS_SLOTS: EmbeddedFiles = embed!("templates/gate/js": "slots.js");
pub(super) const PYTHON_PIN: EmbeddedFiles = embed!("templates/gate/python": "requirements.txt");
pub(super) const PYTHON_WORLD: EmbeddedFiles = embed!("python": "command.wit");

/// A folder whose `build.sh` makes `KIND.wasm`.
pub struct GuestProject {
    /// The file to edit.
    pub source: &'static str,
    /// What the build needs.
    pub needs: &'static str,
    files: Vec<(String, String)>,
    /// What the build leaves, for `.gitignore`.
    products: &'static str,
}

impl GuestProject {
    /// Returns `None` if that kind cannot be written in that language.
    pub fn new(kind: ProjectKind, language: Language) -> Option<Self> {
        let (needs, products, wit_at) = match language {
            Language::Rust => ("`rustup target add wasm32-wasip2`", "target/\n", Some("sdk/")),
            Language::C => ("clang, lld and wasi-libc", "", None),
            Language::Go => ("Go 1.21 or later", "", None),
            Language::Python => (
                "Python 3.10 or later",
                ".venv/\n__pycache__/\n",
                matches!(kind, ProjectKind::Gate).then_some(""),
            ),
            Language::Js => ("Node.js 20 or later", "build/\nnode_modules/\n", Some("")),
        };
        let own = sources(kind, language)?.concat();
        let wasm = format!("{}.wasm", kind.name());
        let mut files: Vec<(String, String)> = own
            .iter()
            .map(|&(path, text)| match path {
                "build.sh" => (path.into(), text.replace("gate.wasm", &wasm)),
                _ => (path.trim_end_matches(".in").into(), text.into()),
            })
            .collect();
        if let Some(at) = wit_at {
            files.extend(WIT.iter().map(|&(path, text)| (format!("{at}{path}"), text.into())));
        }
        Some(Self { source: own[0].0, needs, files, products })
    }

    /// `folder` must be new or hold only dot-entries.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        write(folder, &self.files)?;
        let ignores = folder.join(".gitignore");
        if ignores.symlink_metadata().is_err() {
            std::fs::write(ignores, format!("*.wasm\n{}", self.products))?;
        }
        Ok(())
    }
}

/// The file to edit comes first. The gate's build script serves the other kinds, where it can.
fn sources(kind: ProjectKind, language: Language) -> Option<Vec<EmbeddedFiles>> {
    use Language::*;
    use ProjectKind::*;
    const RUST: EmbeddedFiles = embed!("templates/gate/rust": "build.sh");
    const CLANG: EmbeddedFiles = embed!("templates/gate/c": "build.sh");
    const GO: EmbeddedFiles = embed!("templates/gate/go": "build.sh", "go.mod");
    const JS: EmbeddedFiles = embed!("templates/gate/js": "build.sh", "package.json");
    Some(match (kind, language) {
        (Gate, Rust) => {
            vec![embed!("templates/gate/rust": "src/lib.rs", "Cargo.toml.in"), RUST, SDK]
        }
        (Stage, Rust) => {
            vec![embed!("templates/stage/rust": "src/main.rs", "Cargo.toml.in"), RUST, SDK]
        }
        (Provider, Rust) => {
            vec![embed!("templates/provider/rust": "src/lib.rs", "Cargo.toml.in"), RUST, SDK]
        }
        (Gate, C) => vec![embed!("templates/gate/c": "main.c"), CLANG],
        (Stage, C) => vec![embed!("templates/stage/c": "main.c"), CLANG],
        (Gate, Go) => vec![embed!("templates/gate/go": "main.go"), GO],
        (Stage, Go) => vec![embed!("templates/stage/go": "main.go"), GO],
        (Gate, Python) => vec![embed!("templates/gate/python": "app.py", "build.sh"), PYTHON_PIN],
        (Stage, Python) => {
            vec![embed!("templates/stage/python": "app.py", "build.sh"), PYTHON_PIN, PYTHON_WORLD]
        }
        (Gate, Js) => vec![embed!("templates/gate/js": "main.js", "world.wit"), JS, JS_SLOTS],
        (Stage, Js) => vec![embed!("templates/stage/js": "main.js", "world.wit"), JS, JS_SLOTS],
        (Provider, Js) => vec![embed!("templates/provider/js": "main.js", "world.wit"), JS],
        (Tool, Rust) => {
            vec![embed!("templates/tool/rust": "src/lib.rs", "Cargo.toml.in"), RUST, SDK]
        }
        (Tool, Js) => vec![embed!("templates/tool/js": "main.js", "world.wit"), JS],
        (Provider | Tool, C | Go | Python) => return None,
    })
}
