//! The home's intelligences. An intelligence is a name for a model at a provider.

mod list;
mod set;

pub use list::{ListedIntelligence, list_intelligences};
pub use set::{IntelligenceChange, IntelligenceSet};
