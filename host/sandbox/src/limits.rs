//! The bounds on one guest call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wasmtime::ResourceLimiter;

pub const MAX_PRINTED_BYTES: usize = 16 << 20;
pub(crate) const MAX_HANDLES: usize = 4096;
/// What a guest can hand the host in one call, or return.
pub(crate) const MAX_HOST_CALL_BYTES: usize = 32 << 20;
pub(crate) const MAX_TABLE_ELEMENTS: usize = 1 << 20;

/// A bound that was hit. It ends the guest, so it can never be mistaken for a verdict.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the limit of {amount} on {what}")]
pub struct Limit {
    what: &'static str,
    amount: String,
    pub ends: Ends,
}

/// How much of the work cannot go on once a limit is hit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ends {
    Call,
    Stage,
    Run,
}

impl Limit {
    pub fn count(what: &'static str, count: u64) -> Self {
        Self { what, amount: count.to_string(), ends: Ends::Call }
    }

    pub fn seconds(what: &'static str, time: std::time::Duration) -> Self {
        Self { what, amount: format!("{} s", time.as_secs_f64()), ends: Ends::Call }
    }

    pub fn dollars(what: &'static str, dollars: f64) -> Self {
        Self { what, amount: format!("${dollars}"), ends: Ends::Call }
    }

    pub(crate) fn ending(self, ends: Ends) -> Self {
        Self { ends, ..self }
    }

    pub fn bytes(what: &'static str, bytes: u64) -> Self {
        let amount = match bytes.trailing_zeros() {
            30.. => format!("{} GiB", bytes >> 30),
            20.. => format!("{} MiB", bytes >> 20),
            _ => format!("{bytes} bytes"),
        };
        Self { what, amount, ends: Ends::Call }
    }
}

/// The memory that guests may have, each and all together.
pub struct Memory {
    pub(crate) each: u64,
    all: u64,
    used: AtomicU64,
}

impl Memory {
    pub const DEFAULT_EACH: u64 = 512 << 20;

    pub fn new(each: u64, all: u64) -> Arc<Self> {
        Arc::new(Self { each, all, used: 0.into() })
    }

    /// The most that can go into a program or come out of it. Its caller has to hold all of that.
    pub(crate) fn piped_bytes(&self) -> u64 {
        self.each / 2
    }
}

/// Caps the sum of a guest's memories and of its tables; wasmtime's own limiter caps each alone.
pub(crate) struct Limiter {
    memory: Arc<Memory>,
    memory_bytes: u64,
    table_elements: usize,
}

impl Limiter {
    pub fn new(memory: &Arc<Memory>) -> Self {
        Self { memory: memory.clone(), memory_bytes: 0, table_elements: 0 }
    }
}

impl Drop for Limiter {
    fn drop(&mut self) {
        self.memory.used.fetch_sub(self.memory_bytes, Relaxed);
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let Memory { each, all, used } = &*self.memory;
        let growth = (to - from) as u64;
        if self.memory_bytes.saturating_add(growth) > *each {
            return Err(Limit::bytes("memory (--max-memory)", *each).into());
        }
        let grow = |used: u64| used.checked_add(growth).filter(|total| total <= all);
        if used.fetch_update(Relaxed, Relaxed, grow).is_err() {
            let limit = Limit::bytes("the memory of all guests (--max-total-memory)", *all);
            return Err(limit.ending(Ends::Run).into());
        }
        self.memory_bytes += growth;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(to - from);
        if self.table_elements > MAX_TABLE_ELEMENTS {
            return Err(Limit::count("table elements", MAX_TABLE_ELEMENTS as u64).into());
        }
        Ok(true)
    }

    fn memories(&self) -> usize {
        16
    }
}
