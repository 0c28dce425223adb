//! What a `.wasm` file asks of its host, read without compiling it.

use std::collections::BTreeSet;

use wasmparser::{Parser, Payload};

use crate::load_error::{LoadError, WIT_VERSION};

const PACKAGES: [&str; 2] = ["lockgate:plugin", "lockgate:agent"];
/// The interfaces of `lockgate:plugin` that `lockgate:agent` has taken the place of.
const RETIRED: [&str; 4] = ["decisions", "model", "progress", "tools"];

/// A component's imported interfaces, or a module's imported modules.
pub fn imports(wasm: &[u8]) -> anyhow::Result<BTreeSet<String>> {
    Ok(outer_names(wasm)?.0)
}

/// Fails if `wasm` was built for other interfaces of Lockgate's than those in `wit/`.
pub fn check_interfaces(wasm: &[u8]) -> Result<(), LoadError> {
    let (imports, exports) = outer_names(wasm).unwrap_or_default();
    let problem = imports.union(&exports).find_map(|name| {
        let (package, rest) = name.split_once('/')?;
        let package = PACKAGES.into_iter().find(|ours| *ours == package)?;
        let (interface, version) = rest.split_once('@')?;
        let mut numbers = version.split('.');
        let version = [numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?];
        if version != WIT_VERSION {
            return Some(LoadError::Version { package, version });
        }
        (package == PACKAGES[0] && RETIRED.contains(&interface)).then_some(LoadError::Retired)
    });
    problem.map_or(Ok(()), Err)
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
