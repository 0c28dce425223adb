//! What model replies cost.

use serde::{Deserialize, Serialize};

/// The tokens of one reply, as a `turn` event stores them, or the sum over many replies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TokenCounts {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub total: u64,
    /// How many replies a sum covers. It is not stored.
    #[serde(skip)]
    pub replies: u64,
    /// Whether a sum leaves out some tokens, because a reply or a child run reported none.
    #[serde(skip)]
    pub partial: bool,
}

impl TokenCounts {
    /// The sum that covers one reply, whose provider reported these counts or none.
    pub(crate) fn of_reply(reported: Option<Self>) -> Self {
        Self { replies: 1, partial: reported.is_none(), ..reported.unwrap_or_default() }
    }

    pub fn add(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.total = self.total.saturating_add(more.total);
        self.replies = self.replies.saturating_add(more.replies);
        self.partial |= more.partial;
    }
}
