//! Making room for the WASI adapter in a module that Go built.
//!
//! The adapter takes its two pages with `memory.grow`, unless the module exports `cabi_realloc`.
//! Go's heap is all that lies past `runtime.firstmoduledata.end`, so it would write over them. So
//! that field is moved up by two pages, and a `cabi_realloc` is added that hands them out.

use anyhow::Context;
use wasm_encoder::{
    ConstExpr, Encode, ExportKind, Function, GlobalType, RawSection, SectionId, ValType,
};
use wasmparser::{BinaryReader, DataKind, Operator, Payload};

use super::sections::{self, SectionFate};

const PAGE: u32 = 1 << 16;
const MAX_DATA_BYTES: usize = 256 << 20;
/// The place of `end` in Go's `moduledata`, in words.
const END: usize = 34;

/// Returns `None` for a module that is not Go's, or that has its own `cabi_realloc`.
pub(super) fn make_room(module: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
    let payloads = sections::parse(module)?;
    let mut types = 0;
    let mut functions = 0;
    let mut globals = 0;
    let mut is_go = false;
    let mut can_allocate = false;
    for payload in &payloads {
        match payload {
            Payload::CustomSection(section) => {
                is_go |= section.name() == "producers"
                    && memchr::memmem::find(section.data(), b"Go cmd/compile").is_some()
            }
            Payload::TypeSection(section) => types = section.count(),
            Payload::ImportSection(section) => functions += section.count(),
            Payload::FunctionSection(section) => functions += section.count(),
            Payload::GlobalSection(section) => globals = section.count(),
            Payload::ExportSection(section) => {
                let mut exports = section.clone().into_iter().flatten();
                can_allocate = exports.any(|export| export.name == "cabi_realloc");
            }
            _ => {}
        }
    }
    if !is_go || can_allocate {
        return Ok(None);
    }
    // To run it anyway would corrupt its memory.
    let found = initial_memory(&payloads).and_then(|memory| heap_start(&memory));
    let (field, room) =
        found.context("this version of Go lays out its memory in an unknown way")?;

    let mut allocate = Function::new([]);
    let mut body = allocate.instructions();
    body.global_get(globals).global_get(globals).i32_const(PAGE as i32).i32_add();
    body.global_set(globals).end();
    let next_page = GlobalType { val_type: ValType::I32, mutable: true, shared: false };
    let new_end = u64::from(room + 2 * PAGE).to_le_bytes();
    let additions = [
        // (func (param i32 i32 i32 i32) (result i32))
        (SectionId::Type, vec![0x60, 4, 0x7f, 0x7f, 0x7f, 0x7f, 1, 0x7f]),
        (SectionId::Function, encoded(&[&types])),
        (SectionId::Global, encoded(&[&next_page, &ConstExpr::i32_const(room as i32)])),
        (SectionId::Export, encoded(&[&"cabi_realloc", &ExportKind::Func, &functions])),
        (SectionId::Code, encoded(&[&allocate])),
        (SectionId::Data, encoded(&[&0u32, &ConstExpr::i32_const(field), &new_end.as_slice()])),
    ];
    let rebuilt = sections::rebuild(module, &payloads, |payload, rebuilt| {
        let Some((id, range)) = payload.as_section() else { return Ok(SectionFate::Kept) };
        let Some((_, item)) = additions.iter().find(|(section, _)| *section as u8 == id) else {
            return Ok(SectionFate::Kept);
        };
        let mut reader = BinaryReader::new(&module[range.clone()], 0);
        let count = encoded(&[&(reader.read_var_u32()? + 1)]);
        let items = &module[range][reader.current_position()..];
        rebuilt.section(&RawSection { id, data: &[&count, items, item].concat() });
        Ok(SectionFate::Replaced)
    });
    rebuilt.map(Some)
}

fn initial_memory(payloads: &[Payload]) -> Option<Vec<u8>> {
    let mut memory = Vec::new();
    for payload in payloads {
        let Payload::DataSection(section) = payload else { continue };
        for segment in section.clone().into_iter().flatten() {
            let DataKind::Active { offset_expr, .. } = segment.kind else { return None };
            let Ok(Operator::I32Const { value }) = offset_expr.get_operators_reader().read() else {
                return None;
            };
            let start = usize::try_from(value).ok()?;
            let end = Some(start + segment.data.len()).filter(|end| *end <= MAX_DATA_BYTES)?;
            memory.resize(memory.len().max(end), 0);
            memory[start..end].copy_from_slice(segment.data);
        }
    }
    Some(memory)
}

/// The address of the field `end`, and the first page past its value. A `moduledata` starts with a
/// pointer and six full slices, and `end` is the greatest of the ten addresses before it.
fn heap_start(memory: &[u8]) -> Option<(i32, u32)> {
    let words: Vec<u64> = memory.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let at = words.windows(END + 1).position(|fields| {
        fields[1..19].chunks(3).all(|slice| slice[1] > 0 && slice[1] == slice[2])
            && fields[END - 10..END].iter().all(|address| *address <= fields[END])
            && (memory.len() as u64..1 << 30).contains(&fields[END])
    })?;
    Some((((at + END) * 8) as i32, (words[at + END] as u32).next_multiple_of(PAGE)))
}

fn encoded(items: &[&dyn Encode]) -> Vec<u8> {
    let mut bytes = Vec::new();
    items.iter().for_each(|item| item.encode(&mut bytes));
    bytes
}
