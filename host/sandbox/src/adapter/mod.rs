//! Turning a WASI 0.1 module into a component.
//!
//! The stock adapter reports every failing exit code as 1, which would lose 75, 126 and 127. So the
//! module's `proc_exit` is bound straight to `exit-with-code`, whose core signature is the same.

mod go_heap;
mod libc_heap;
mod sections;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as WASI_P1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasm_encoder::{EntityType, ImportSection};
use wasmparser::{ImportSectionReader, Payload, TypeRef, Validator};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use crate::load_error::LoadError;
use sections::SectionFate;

/// This number is part of an adapted module's key in the compile cache. Raise it when [`adapt`]
/// changes.
pub(crate) const VERSION: u8 = 2;

const EXIT_INTERFACE: &str = "wasi:cli/exit@0.2.12";
const EXIT_WIT: &str = "
    package wasi:cli@0.2.12;
    interface exit { exit-with-code: func(status-code: u8); }
    world exiting { import exit; }
";

pub(crate) fn to_component(module: &[u8]) -> Result<Vec<u8>, LoadError> {
    Validator::new().validate_all(module).map_err(|error| LoadError::Invalid(error.into()))?;
    adapt(module).map_err(LoadError::Imports)
}

fn adapt(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let roomier = match go_heap::make_room(module)? {
        Some(roomier) => Some(roomier),
        None => libc_heap::make_room(module)?,
    };
    let module = roomier.as_deref().unwrap_or(module);
    let mut module = sections::rebuild(module, &sections::parse(module)?, |payload, rebuilt| {
        let Payload::ImportSection(imports) = payload else { return Ok(SectionFate::Kept) };
        rebuilt.section(&rebind_exit(imports.clone())?);
        Ok(SectionFate::Replaced)
    })?;
    let mut resolve = wit_parser::Resolve::default();
    let package = resolve.push_str("exit.wit", EXIT_WIT)?;
    let world = resolve.select_world(&[package], None)?;
    embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
    ComponentEncoder::default()
        .module(&module)?
        .adapter(WASI_P1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)?
        .encode()
}

fn rebind_exit(imports: ImportSectionReader) -> anyhow::Result<ImportSection> {
    let mut section = ImportSection::new();
    for import in imports.into_imports() {
        let import = import?;
        let module = import.module;
        let name = import.name;
        let (WASI_P1, TypeRef::Func(signature)) = (module, import.ty) else {
            anyhow::bail!("it imports `{name}` from `{module}`");
        };
        match name {
            "proc_exit" => {
                section.import(EXIT_INTERFACE, "exit-with-code", EntityType::Function(signature))
            }
            _ => section.import(module, name, EntityType::Function(signature)),
        };
    }
    Ok(section)
}
