//! Keeping the WASI adapter's pages out of the heap of a module that has an old wasi-libc.
//!
//! The adapter takes its two pages with `memory.grow`. Until 2023, and so in Debian 12, wasi-libc's
//! first `malloc` took all memory up to `sbrk(0)` for its heap, and wrote over them. So until
//! memory has grown by more than those pages, `sbrk(0)` is made to give its first size.

use wasm_encoder::{CodeSection, InstructionSink};
use wasmparser::{FunctionBody, Operator, Payload};

use super::sections::{self, SectionFate};

const ADAPTER_PAGES: i32 = 2;
/// How `sbrk(0)` is compiled: `memory.size`, `i32.const 16`, `i32.shl`, `return`.
const SIZE_IN_BYTES: [u8; 6] = [0x3F, 0, 0x41, 16, 0x74, 0x0F];
const MEMORY_SIZE_BYTES: usize = 2;

/// Returns `None` for a module that has no such `sbrk`.
pub(super) fn make_room(module: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
    if memchr::memmem::find(module, &SIZE_IN_BYTES).is_none() {
        return Ok(None);
    }
    let payloads = sections::parse(module)?;
    let mut first_pages = 0;
    let mut code = CodeSection::new();
    for payload in &payloads {
        match payload {
            Payload::MemorySection(memories) => {
                let first = memories.clone().into_iter().next().transpose()?;
                first_pages = first.map_or(0, |memory| memory.initial as i32);
            }
            Payload::CodeSectionEntry(body) => _ = code.raw(&mended(module, body, first_pages)?),
            _ => {}
        }
    }
    let rebuilt = sections::rebuild(module, &payloads, |payload, rebuilt| {
        let Payload::CodeSectionStart { .. } = payload else { return Ok(SectionFate::Kept) };
        rebuilt.section(&code);
        Ok(SectionFate::Replaced)
    });
    rebuilt.map(Some)
}

fn mended(module: &[u8], body: &FunctionBody, first_pages: i32) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut copied = body.range().start;
    for operator in body.get_operators_reader()?.into_iter_with_offsets() {
        if let (Operator::MemorySize { .. }, at) = operator?
            && module[at..].starts_with(&SIZE_IN_BYTES)
        {
            bytes.extend(&module[copied..at]);
            let mut code = InstructionSink::new(&mut bytes);
            code.i32_const(first_pages).memory_size(0);
            code.memory_size(0).i32_const(first_pages.saturating_add(ADAPTER_PAGES));
            code.i32_le_u().select();
            copied = at + MEMORY_SIZE_BYTES;
        }
    }
    bytes.extend(&module[copied..body.range().end]);
    Ok(bytes)
}
