//! What is wrong with a part of a flow, and the phrases that such messages share.

use lockgate_source::{Code, Diagnostic};

use crate::limits;

/// A [`Diagnostic`] from code that does not know which file and key it is checking.
/// [`Self::at`] adds those.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub code: Code,
    pub message: String,
    pub line: Option<u64>,
}

impl Problem {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let mut message = message.into();
        // Messages quote the file, and a name or a type can be as long as the file.
        if let Some((end, _)) = message.char_indices().nth(limits::MESSAGE_CHARS) {
            message = format!("{}…", &message[..end]);
        }
        Self { code, message, line: None }
    }

    pub fn on_line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    pub fn at(self, file: &str, at: &str) -> Diagnostic {
        Diagnostic::new(self.code, file, self.message).at_line(self.line).at_key(at)
    }
}

impl From<Diagnostic> for Problem {
    fn from(Diagnostic { code, sentence, line, .. }: Diagnostic) -> Self {
        Self { code, message: sentence, line }
    }
}

/// Returns ` Did you mean …?` if one of `names` is close to `typed`, and otherwise nothing.
pub(crate) fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    // Comparing takes the square of the length.
    if typed.len() > 200 { String::new() } else { lockgate_source::did_you_mean(typed, names) }
}

/// The first few of `names`, each in backticks.
pub(crate) fn listing<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let mut shown: Vec<_> = names.by_ref().take(20).map(|name| format!("`{name}`")).collect();
    shown.extend(names.next().map(|_| "and more".into()));
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}

/// A sentence that lists `names` after `title`, and suggests the one nearest to `typed`.
pub(crate) fn offer<'a>(
    typed: &str,
    title: &str,
    names: impl IntoIterator<Item = &'a str> + Clone,
) -> String {
    format!("{title}: {}.{}", listing(names.clone()), nearest(typed, names))
}
