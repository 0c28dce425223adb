//! Where providers' keys come from.

use lockgate_source::Environment;

/// A source of providers' keys. An [`Environment`] is one, and so is a closure.
pub trait Secrets: Send + Sync {
    /// The key that goes by `name`, which is a provider's `key-env`, such as `ANTHROPIC_API_KEY`.
    ///
    /// It is asked for the key of every provider that the home knows, used or not, so that a file
    /// which holds any of them can be withheld from guests.
    fn key(&self, name: &str) -> Option<String>;
}

impl Secrets for Environment {
    fn key(&self, name: &str) -> Option<String> {
        self.text(name).map(Into::into)
    }
}

impl<F: Fn(&str) -> Option<String> + Send + Sync> Secrets for F {
    fn key(&self, name: &str) -> Option<String> {
        self(name)
    }
}
