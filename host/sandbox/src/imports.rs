//! What a `.wasm` file asks of its host, read without compiling it.

use std::collections::BTreeSet;

use wasmparser::{Parser, Payload};

/// A component's imported interfaces, or a module's imported modules.
pub fn imports(wasm: &[u8]) -> anyhow::Result<BTreeSet<String>> {
    anyhow::ensure!(wasm.starts_with(b"\0asm"), "it does not start as a .wasm file does");
    let (mut names, mut depth) = (BTreeSet::new(), 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ImportSection(section) if depth == 1 => {
                for import in section.into_imports() {
                    names.insert(import?.module.into());
                }
            }
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    names.insert(import?.name.name.into());
                }
            }
            _ => {}
        }
    }
    Ok(names)
}
