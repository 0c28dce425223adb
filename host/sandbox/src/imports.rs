//! What a `.wasm` file asks of its host, read without compiling it.

use std::collections::BTreeSet;

use wasmparser::{Parser, Payload};

/// The version of `lockgate:plugin` in `wit/`, less its patch number.
pub(crate) const WIT_VERSION: [u64; 2] = [0, 1];

/// A component's imported interfaces, or a module's imported modules.
pub fn imports(wasm: &[u8]) -> anyhow::Result<BTreeSet<String>> {
    Ok(outer_names(wasm)?.0)
}

/// The version of `lockgate:plugin` that a component was built for, if that is not ours.
pub(crate) fn foreign_version(wasm: &[u8]) -> Option<[u64; 2]> {
    let (imports, exports) = outer_names(wasm).ok()?;
    let mut versions = imports.union(&exports).filter_map(|name| {
        let mut numbers = name.strip_prefix("lockgate:plugin/")?.split_once('@')?.1.split('.');
        Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
    });
    versions.find(|version| *version != WIT_VERSION)
}

/// Returns the names that `wasm` imports, and those that it exports if it is a component.
fn outer_names(wasm: &[u8]) -> anyhow::Result<(BTreeSet<String>, BTreeSet<String>)> {
    anyhow::ensure!(wasm.starts_with(b"\0asm"), "it does not start as a .wasm file does");
    let mut names = BTreeSet::new();
    let mut exports = BTreeSet::new();
    let mut depth = 0;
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
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exports.insert(export?.name.name.into());
                }
            }
            _ => {}
        }
    }
    Ok((names, exports))
}
