//! A flow's question for the person who runs it.

use lockgate_flowfile::Choice;

pub struct UserPrompt {
    /// The path of the visit that asks.
    pub visit: String,
    pub header: Option<String>,
    pub question: String,
    pub form: PromptForm,
    /// What to show above the question, each under its name.
    pub reads: Vec<(String, String)>,
}

pub enum PromptForm {
    Options {
        options: Vec<Choice>,
        /// Whether an answer of the person's own may be typed instead.
        takes_text: bool,
        /// The label of "that's enough".
        enough: Option<String>,
    },
    Confirm,
    Text,
}

pub enum UserAnswer {
    /// An option, by its position from 0.
    Picked(usize),
    Typed(String),
    Confirmed(bool),
    /// Escape, or "that's enough".
    Declined,
}
