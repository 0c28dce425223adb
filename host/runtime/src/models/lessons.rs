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
    pub refuses_images: bool,
}

impl Lessons {
    pub fn note_prompt(&mut self, tokens: u64) {
        self.largest_prompt = self.largest_prompt.max(tokens);
    }

    /// Takes the window that an error has named, unless a larger prompt proves that it is another number.
    pub fn note_window(&mut self, window: Option<u64>) {
        let window = window.filter(|window| *window >= self.largest_prompt);
        self.context_window = window.or(self.context_window);
    }
}
