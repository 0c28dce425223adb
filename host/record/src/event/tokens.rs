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
    /// What the replies of a sum cost. It is not stored.
    #[serde(skip)]
    pub spend: Spend,
}

/// The cost of some replies, as far as it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spend {
    /// The US dollars of the replies that have a cost, or `None` if none has.
    known: Option<f64>,
    /// Whether some reply has no cost.
    pub partial: bool,
}

impl Spend {
    /// The dollars that are known. It is `None` if there were replies, and none has a cost.
    pub fn dollars(self) -> Option<f64> {
        // Sums of floats end in noise, and no price is finer than this.
        let rounded = self.known.map(|dollars| (dollars * 1e10).round() / 1e10);
        rounded.or((!self.partial).then_some(0.0))
    }

    fn add(&mut self, more: Self) {
        self.known = self.known.into_iter().chain(more.known).reduce(|one, other| one + other);
        self.partial |= more.partial;
    }
}

impl TokenCounts {
    /// The sum that covers one reply, whose provider reported these counts or none.
    pub(crate) fn of_reply(reported: Option<Self>, cost: Option<f64>) -> Self {
        let spend = Spend { known: cost, partial: cost.is_none() };
        Self { replies: 1, partial: reported.is_none(), spend, ..reported.unwrap_or_default() }
    }

    pub fn add(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
        self.total = self.total.saturating_add(more.total);
        self.replies = self.replies.saturating_add(more.replies);
        self.spend.add(more.spend);
        self.partial |= more.partial;
    }
}
