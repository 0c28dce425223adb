//! Address space that one instance after another reuses, which spares each call its mappings and
//! page faults.
//!
//! A pool's size is fixed, and no run may fail for that. So a call that finds it full, or whose
//! guest does not fit it, gets mappings of its own.

use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmtime::component::InstancePre;
use wasmtime::{Enabled, PoolingAllocationConfig};

use crate::limits::{MAX_TABLE_ELEMENTS, Memory};
use crate::state::GuestState;

const TABLES_EACH: u32 = 3;
const CORE_INSTANCES_EACH: u32 = 128;
const MEMORY_BYTES_EACH: u64 = 4 << 30;

/// Under a limit on the process's mappings, a pool could take the room that a guest then needs.
pub(crate) fn is_affordable() -> bool {
    [Resource::As, Resource::Data].into_iter().all(|limit| getrlimit(limit).current.is_none())
}

pub(crate) fn config(places: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(places).total_stacks(places);
    pool.max_core_instances_per_component(CORE_INSTANCES_EACH)
        .total_core_instances(places * CORE_INSTANCES_EACH);
    pool.max_memories_per_component(1)
        .total_memories(places)
        .max_memory_size(MEMORY_BYTES_EACH as usize);
    pool.max_tables_per_component(TABLES_EACH)
        .total_tables(places * TABLES_EACH)
        .table_elements(MAX_TABLE_ELEMENTS);
    let kept = kept_bytes();
    pool.linear_memory_keep_resident(kept).table_keep_resident(kept).pagemap_scan(Enabled::Auto);
    pool
}

/// This much of a used memory or table is wiped in place. The rest goes back to the kernel.
///
/// A long conversation takes several MiB in an adapter. But before Linux 6.7 the kernel cannot say
/// which pages were used, so every call would wipe all of that.
fn kept_bytes() -> usize {
    if PoolingAllocationConfig::is_pagemap_scan_available() { 8 << 20 } else { 1 << 20 }
}

/// The free places of one pool.
#[derive(Clone)]
pub(crate) struct FreePlaces(Arc<Semaphore>);

impl FreePlaces {
    pub fn new(places: u32) -> Self {
        Self(Semaphore::new(places as usize).into())
    }
}

/// A guest, as the pool's engine loaded it.
#[derive(Clone)]
pub(crate) struct Pooled {
    pub pre: InstancePre<GuestState>,
    pub places: FreePlaces,
}

impl Pooled {
    /// A place for one instance, if one is free and can grow as far as `memory` allows.
    pub fn place(&self, memory: &Memory) -> Option<OwnedSemaphorePermit> {
        (memory.each <= MEMORY_BYTES_EACH)
            .then(|| self.places.0.clone().try_acquire_owned().ok())?
    }
}
