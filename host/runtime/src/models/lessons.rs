//! What a run has learnt of a model from its server's answers. All of the run's agents share it.

use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Lessons {
    /// What the provider plugin wants back in each request.
    pub note: Option<String>,
    /// Each setting that the model refused, and what it is sent instead.
    pub substitutes: BTreeMap<String, String>,
    pub context_window: Option<u64>,
    /// The most tokens that the server has counted in a prompt.
    pub largest_prompt: u64,
    /// Whether the model takes images. It is `None` until it has been sent one.
    pub takes_images: Option<bool>,
}
