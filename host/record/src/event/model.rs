//! What the record says of a model's replies, and of making room for them.

use serde::{Deserialize, Serialize};

use super::TokenCounts;

/// One reply of a model. It has no counts when the provider reported none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelTurn {
    pub provider: String,
    pub model: String,
    #[serde(flatten)]
    pub usage: Option<TokenCounts>,
    /// In US dollars. It is absent if the price is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Why the reply ended: `stop`, `toolUse`, `length` or `error`.
    pub stop: String,
    /// Whether the reply is the summary for a compaction.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub summary: bool,
}

impl ModelTurn {
    /// The sum that covers this one reply.
    pub fn tokens(&self) -> TokenCounts {
        TokenCounts::of_reply(self.usage, self.cost)
    }
}

/// A conversation was made shorter, to fit its model's context window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compaction {
    /// The estimated size of the next request, before and after.
    pub tokens_before: u64,
    pub tokens_after: u64,
    /// How many results of tools were cleared or cut.
    pub cleared: usize,
    /// Whether the earlier messages were then replaced by a summary.
    pub summarised: bool,
    /// The room that there was for the messages, other than those that are kept word for word.
    pub room_bytes: usize,
}
