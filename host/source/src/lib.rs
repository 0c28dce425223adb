//! What both workflow formats are read with: diagnostics, frontmatter, YAML, text encodings and
//! durations.

mod diagnostic;
mod duration;
mod encoding;
mod environment;
mod frontmatter;
mod text;
mod yaml;

pub use diagnostic::{Code, Diagnostic, did_you_mean, noted};
pub use duration::{parse_duration, parse_flow_timeout, parse_timeout};
pub use encoding::{
    BOM_SENTENCE, CR_SENTENCE, NOT_UTF8_SENTENCE, first_line_not_utf8, has_bom, has_cr_line_ends,
    without_bom,
};
pub use environment::Environment;
pub use frontmatter::{Frontmatter, FrontmatterRules};
pub use text::{collapse_whitespace, lf_text};
pub use yaml::parse_yaml;

/// Runs one level of a recursion over the graph. Nesting has no limit, so the stack grows to fit.
pub fn with_stack<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(1 << 20, 4 << 20, level)
}
