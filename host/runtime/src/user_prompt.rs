//! A flow's question for the person who runs it.

use lockgate_flowfile::Choice;

#[derive(Debug)]
pub struct UserPrompt {
    /// The path of the visit that asks.
    pub visit: String,
    pub header: Option<String>,
    pub question: String,
    pub form: PromptForm,
    /// What to show above the question, each under its name.
    pub reads: Vec<(String, String)>,
}

#[derive(Debug)]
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

/// An answer must fit its prompt's form, or the run ends as a fault.
#[derive(Debug)]
pub enum UserAnswer {
    /// An option, by its position from 0.
    Picked(usize),
    Typed(String),
    Confirmed(bool),
    /// The person pressed Escape or chose "that's enough", which fits any form.
    Declined,
}
