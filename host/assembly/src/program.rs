//! A gate, a hook or a stage's program, and what it takes to run it.

use std::sync::Arc;

use lockgate_source::{BOM_SENTENCE, CR_SENTENCE, Code, Diagnostic, has_bom, has_cr_line_ends};

use crate::snapshot::{SnapshotEntry, SourceFile};

/// The first bytes of an ELF, Mach-O or PE executable.
const NATIVE_MAGIC: [&[u8]; 5] =
    [b"\x7FELF", b"\xCF\xFA\xED\xFE", b"\xCE\xFA\xED\xFE", b"\xCA\xFE\xBA\xBE", b"MZ"];

#[derive(Clone)]
pub struct Program {
    /// The program's path, relative to the assembly's root.
    pub path: String,
    /// The program's path relative to the stage's folder, as in `gate.sh` or `gate/01-lint.sh`.
    pub name: String,
    pub file: SourceFile,
    pub sha256: String,
    pub kind: ProgramKind,
}

#[derive(Clone, PartialEq)]
pub enum ProgramKind {
    Wasm,
    /// `interpreter` is a bare name such as `bash`, and `options` follow it in the shebang.
    Script {
        interpreter: String,
        options: Vec<String>,
    },
    /// A native executable. The format allows one, but Lockgate will not run it.
    Native,
}

impl Program {
    pub fn is_gate(&self) -> bool {
        self.name.split(['.', '/']).next() == Some("gate")
    }

    pub(crate) fn read(
        entry: &SnapshotEntry,
        file: &SourceFile,
        stage_folder: &str,
    ) -> Result<Self, Diagnostic> {
        let kind = kind_of(&entry.name, file)
            .map_err(|sentence| Diagnostic::new(Code::NotRunnable, &entry.path, sentence))?;
        let name = entry.path[stage_folder.len() + 1..].into();
        Ok(Self { path: entry.path.clone(), name, file: file.clone(), sha256: file.sha256(), kind })
    }
}

impl ProgramKind {
    /// The kind of a flow's check. It needs no executable bit, and runs as bash if it has no shebang.
    pub fn of_check(name: &str, bytes: &Arc<[u8]>) -> Result<Self, &'static str> {
        let is_plain_text = !bytes.starts_with(b"#!")
            && !bytes.contains(&0)
            && !has_bom(bytes)
            && !has_cr_line_ends(bytes)
            && !name.ends_with(".wasm");
        if is_plain_text {
            return Ok(Self::bash());
        }
        kind_of(name, &SourceFile { bytes: bytes.clone(), executable: true })
    }

    /// A script for bash, with no options.
    pub fn bash() -> Self {
        Self::Script { interpreter: "bash".into(), options: Vec::new() }
    }
}

fn kind_of(name: &str, file: &SourceFile) -> Result<ProgramKind, &'static str> {
    let is_native = NATIVE_MAGIC.iter().any(|magic| file.bytes.starts_with(magic));
    if file.bytes.starts_with(b"\0asm") || (name.ends_with(".wasm") && !is_native) {
        Ok(ProgramKind::Wasm)
    } else if is_native && !file.executable {
        Err(
            "It is a native program, and those do not run in the sandbox. Build it for wasm32-wasip2.",
        )
    } else if !file.executable {
        Err("It has no executable bit. Set it with `chmod +x`.")
    } else if is_native {
        Ok(ProgramKind::Native)
    } else if has_bom(&file.bytes) {
        Err(BOM_SENTENCE)
    } else if has_cr_line_ends(&file.bytes) {
        Err(CR_SENTENCE)
    } else {
        shebang(&file.bytes).ok_or("It has no shebang. Start it with a line such as `#!/bin/sh`.")
    }
}

fn shebang(script: &[u8]) -> Option<ProgramKind> {
    let line = script.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let mut interpreter = words.next()?.rsplit('/').next()?;
    if interpreter == "env" {
        interpreter = words.find(|word| *word != "-S")?.rsplit('/').next()?;
    }
    let options = words.map(Into::into).collect();
    Some(ProgramKind::Script { interpreter: interpreter.into(), options })
}
