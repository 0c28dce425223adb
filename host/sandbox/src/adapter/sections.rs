//! Rebuilding a module with some of its sections replaced.

use wasm_encoder::{Module, RawSection};
use wasmparser::{Parser, Payload};

/// What became of one of a module's sections.
pub(super) enum SectionFate {
    Kept,
    Replaced,
}

pub(super) fn parse(module: &[u8]) -> wasmparser::Result<Vec<Payload<'_>>> {
    Parser::new(0).parse_all(module).collect()
}

/// Copies the sections of `module` in order, except those for which `replace` writes its own.
pub(super) fn rebuild(
    module: &[u8],
    payloads: &[Payload],
    mut replace: impl FnMut(&Payload, &mut Module) -> anyhow::Result<SectionFate>,
) -> anyhow::Result<Vec<u8>> {
    let mut rebuilt = Module::new();
    for payload in payloads {
        let Some((id, range)) = payload.as_section() else { continue };
        if let SectionFate::Kept = replace(payload, &mut rebuilt)? {
            rebuilt.section(&RawSection { id, data: &module[range] });
        }
    }
    Ok(rebuilt.finish())
}
