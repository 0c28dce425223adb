//! Bounds well above real use, so that no file can make checking slow or deep.

/// The largest file of a flow, an agent or a `SKILL.md`.
pub const FILE_BYTES: usize = 1 << 20;
/// The most that one check reads, skills included.
pub const TOTAL_BYTES: usize = 32 << 20;
pub const SKILL_BYTES: usize = 8 << 20;
/// The most files and folders in one skill.
pub const SKILL_ENTRIES: usize = 2_000;

/// The most nodes in one flow. Each call counts for all the nodes of its callee.
pub const NODES: usize = 5_000;
/// How deep blocks and calls may nest.
pub const NESTING: usize = 24;
/// The most items in a list that a key holds.
pub const ENTRIES: usize = 1_000;
/// The largest value of `max`, `concurrency` and `retry`.
pub const COUNT: u64 = 100_000;
/// A file is read no further after this many diagnostics.
pub const DIAGNOSTICS: usize = 500;
pub const MESSAGE_CHARS: usize = 2_000;

/// The most fields and enum values in a written schema.
pub const SCHEMA_PARTS: usize = 2_000;
/// The most parts in the type of a node's output. A `map` repeats its item's type in its output, so
/// a chain of them can double a type each time.
pub const OUTPUT_PARTS: usize = 100_000;
pub const OUTPUT_DEPTH: usize = 200;

pub const CONDITION_TOKENS: usize = 500;
pub const CONDITION_NESTING: usize = 32;
pub const CONDITION_STEPS: usize = 1_000_000;
