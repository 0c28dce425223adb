//! The bounds on one guest call.

use wasmtime::ResourceLimiter;

pub(crate) const MAX_MEMORY_BYTES: usize = 512 << 20;
pub(crate) const MAX_PRINTED_BYTES: usize = 16 << 20;
pub(crate) const MAX_HANDLES: usize = 4096;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;

/// A bound that was hit. It ends the guest, so it can never be mistaken for a verdict.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the limit of {amount} on {what}")]
pub struct Limit {
    what: &'static str,
    amount: String,
}

impl Limit {
    pub(crate) fn count(what: &'static str, count: u64) -> Self {
        Self { what, amount: count.to_string() }
    }

    pub(crate) fn bytes(what: &'static str, bytes: u64) -> Self {
        let amount = match bytes.trailing_zeros() {
            30.. => format!("{} GiB", bytes >> 30),
            20.. => format!("{} MiB", bytes >> 20),
            _ => format!("{bytes} bytes"),
        };
        Self { what, amount }
    }
}

/// Caps the sum of a guest's memories and of its tables; wasmtime's own limiter caps each alone.
#[derive(Default)]
pub(crate) struct Limiter {
    memory_bytes: usize,
    table_elements: usize,
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(to - from);
        match self.memory_bytes {
            ..=MAX_MEMORY_BYTES => Ok(true),
            _ => Err(Limit::bytes("memory", MAX_MEMORY_BYTES as u64).into()),
        }
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(to - from);
        match self.table_elements {
            ..=MAX_TABLE_ELEMENTS => Ok(true),
            _ => Err(Limit::count("table elements", MAX_TABLE_ELEMENTS as u64).into()),
        }
    }

    fn memories(&self) -> usize {
        16
    }
}
