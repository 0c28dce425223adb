//! Bounds well above real use, so that no file can make checking slow or deep.

/// Of one flow, agent or `SKILL.md`.
pub const FILE_BYTES: usize = 1 << 20;
/// Of all that one check reads, skills included.
pub const TOTAL_BYTES: usize = 32 << 20;
pub const SKILL_BYTES: usize = 8 << 20;
/// Files and folders.
pub const SKILL_ENTRIES: usize = 2_000;

/// Each call counts for all the nodes of its callee.
pub const NODES: usize = 5_000;
/// Blocks and calls inside each other.
pub const NESTING: usize = 24;
/// Of a list that a key holds.
pub const ENTRIES: usize = 1_000;
/// Of `max`, `concurrency` and `retry`.
pub const COUNT: u64 = 100_000;
/// A file is read no further after this many.
pub const DIAGNOSTICS: usize = 500;
pub const MESSAGE_CHARS: usize = 2_000;

/// Fields and enum values of a written schema.
pub const SCHEMA_PARTS: usize = 2_000;
/// A `map` repeats its item's type in its output, so a chain of them can double a type each time.
pub const OUTPUT_PARTS: usize = 100_000;
pub const OUTPUT_DEPTH: usize = 200;

pub const CONDITION_TOKENS: usize = 500;
pub const CONDITION_NESTING: usize = 32;
pub const CONDITION_STEPS: usize = 1_000_000;
