//! Reading a closed set of keys, from a file or from the command line.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use lockgate_source::{Code, Diagnostic, did_you_mean, parse_timeout};
use serde_json::Value;

const MODEL_KEYS: [&str; 5] = ["model", "provider", "reasoning", "profile", "tier"];

pub(crate) struct KeyValue {
    pub value: Value,
    pub line: Option<u64>,
}

pub(crate) type KeyValues = BTreeMap<String, KeyValue>;

/// Reads keys one by one. [`Self::finish`] refuses those that nobody took.
pub(crate) struct KeyReader<'a> {
    /// The file that holds the keys. It is `None` for the command line, where each key is a flag
    /// and each value is text.
    file: Option<&'a str>,
    fields: KeyValues,
    known: Vec<String>,
    pub diagnostics: &'a mut Vec<Diagnostic>,
}

impl<'a> KeyReader<'a> {
    pub fn of_file(file: &'a str, fields: KeyValues, diagnostics: &'a mut Vec<Diagnostic>) -> Self {
        Self { file: Some(file), fields, known: Vec::new(), diagnostics }
    }

    pub fn of_flags(
        flags: &[(String, Option<String>)],
        diagnostics: &'a mut Vec<Diagnostic>,
    ) -> Self {
        let field =
            |value: &Option<String>| KeyValue { value: value.as_deref().into(), line: None };
        let fields = flags.iter().map(|(name, value)| (name.clone(), field(value))).collect();
        Self { file: None, fields, known: Vec::new(), diagnostics }
    }

    /// Takes the key's value, if it is there and `parse` accepts it. `expected` completes the
    /// sentence "`key` must be …".
    pub fn take<T>(
        &mut self,
        key: &str,
        expected: &str,
        parse: impl FnOnce(&Value) -> Option<T>,
    ) -> Option<T> {
        self.known.push(key.into());
        let KeyValue { value, line } = self.fields.remove(key)?;
        if self.file.is_none() && value.is_null() {
            self.refuse(Code::RequestInvalid, key, line, format!("Give it a value: {expected}."));
            return None;
        }
        parse(&value).or_else(|| {
            self.refuse(Code::ValueInvalid, key, line, format!("`{key}` must be {expected}."));
            None
        })
    }

    /// Reports `key` if it is missing. The caller must still take the key afterwards.
    pub fn require(&mut self, key: &str, meaning: &str) -> &mut Self {
        if !self.fields.contains_key(key) {
            self.refuse(Code::KeyMissing, key, None, format!("Add `{key}`: {meaning}."));
        }
        self
    }

    pub fn integer(&mut self, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
        let is_flag = self.file.is_none();
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.take(key, &expected, |value| {
            let typed = || value.as_str().filter(|_| is_flag)?.parse().ok();
            value.as_u64().or_else(typed).filter(|number| range.contains(number))
        })
    }

    /// Takes a number of seconds, from 1 to `most`. A flag may give it with a unit, as in `10m`.
    pub fn seconds(&mut self, key: &str, most: u64) -> Option<u64> {
        if self.file.is_some() {
            return self.integer(key, 1..=most);
        }
        let expected = format!("a time from 1 to {most} whole seconds, as in 90, 10m or 1h");
        self.take(key, &expected, |value| {
            let seconds = parse_timeout(value.as_str()?)?.as_secs();
            (seconds <= most).then_some(seconds)
        })
    }

    /// Takes one line of text that is not blank.
    pub fn line(&mut self, key: &str) -> Option<String> {
        self.take(key, "one line of text", |value| {
            let text = value.as_str()?.trim();
            (!text.is_empty() && !text.contains('\n')).then(|| text.into())
        })
    }

    pub fn one_of(&mut self, key: &str, words: &[&'static str]) -> Option<&'static str> {
        let expected = format!("one of {}", words.join(", "));
        self.take(key, &expected, |value| words.iter().copied().find(|word| value == word))
    }

    pub fn finish(mut self) {
        for (key, KeyValue { line, .. }) in std::mem::take(&mut self.fields) {
            let advice = if MODEL_KEYS.contains(&key.as_str()) {
                " Choose the model with `lockgate intelligence set`, and name it with `intelligence`."
                    .into()
            } else {
                let nearest = did_you_mean(&key, self.known.iter().map(String::as_str));
                let all = || format!(" It takes {}.", self.known.join(", "));
                if nearest.is_empty() && self.file.is_some() { all() } else { nearest }
            };
            let what =
                if self.file.is_some() { "a key here" } else { "an option or a declared slot" };
            self.refuse(Code::KeyUnknown, &key, line, format!("`{key}` is not {what}.{advice}"));
        }
    }

    fn refuse(&mut self, code: Code, key: &str, line: Option<u64>, sentence: String) {
        let path = self.file.map_or_else(|| format!("--{key}"), Into::into);
        self.diagnostics.push(Diagnostic::new(code, path, sentence).at_line(line));
    }
}
