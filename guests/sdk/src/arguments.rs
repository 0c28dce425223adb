//! Reading a tool's arguments as models really send them.
//!
//! Models learn other agents' names for the same argument, and some send every value as a string.
//! So an argument has several names, and its value is converted where its meaning is plain.

use std::fmt::Display;

use serde_json::{Map, Value};

/// These say why the model made a call, and ask nothing of the tool.
const REMARKS: [&str; 4] = ["description", "explanation", "instruction", "justification"];

/// The arguments of one call. Each error is a sentence for the model that names the field.
pub struct Arguments {
    unread: Map<String, Value>,
    /// The usual name of each argument that the tool has asked for.
    known: Vec<&'static str>,
}

/// A type that an argument can have.
pub trait Argument: Sized {
    /// What the value must be, worded to follow "must be".
    const EXPECTED: &'static str;

    fn from_json(value: Value) -> Option<Self>;
}

impl Arguments {
    pub fn parse(json: &str) -> Result<Self, String> {
        let object = serde_json::from_str(json).ok().and_then(Self::from_json);
        object.ok_or_else(|| "The arguments must be a JSON object.".into())
    }

    /// Takes the argument that has one of `names`, of which the first is the usual one. A name may
    /// have any case, and `_` or `-` anywhere. A null is the same as no argument.
    pub fn optional<T: Argument>(&mut self, names: &[&'static str]) -> Result<Option<T>, String> {
        self.known.extend(names.first());
        let is_named = |key: &&String| names.iter().any(|name| is_spelling_of(key, name));
        let keys: Vec<String> = self.unread.keys().filter(is_named).cloned().collect();
        let mut given = keys.iter().filter_map(|key| Some((key, self.unread.shift_remove(key)?)));
        let Some((key, value)) = given.next() else { return Ok(None) };
        if let Some((other, _)) = given.find(|(_, again)| *again != value) {
            return Err(format!("`{key}` and `{other}` are the same argument. Give only one."));
        }
        let is_blank = value == "";
        match T::from_json(value) {
            None if !is_blank => Err(format!("`{key}` must be {}.", T::EXPECTED)),
            value => Ok(value),
        }
    }

    pub fn required<T: Argument>(&mut self, names: &[&'static str]) -> Result<T, String> {
        self.optional(names)?.ok_or_else(|| {
            let missing = format!("`{}` is missing. It must be {}.", names[0], T::EXPECTED);
            match self.unread_names() {
                None => missing,
                Some(others) => format!("{missing} The call has {others} instead."),
            }
        })
    }

    /// Takes an argument that may be given as long as it asks for `value`, which is always so.
    pub fn always<T: Argument + PartialEq + Display>(
        &mut self,
        names: &[&'static str],
        value: T,
    ) -> Result<(), String> {
        let given: Option<T> = self.optional(names)?;
        self.known.pop();
        match given.filter(|given| *given != value) {
            Some(_) => {
                Err(format!("Nothing was done, because `{}` can only be {value}.", names[0]))
            }
            None => Ok(()),
        }
    }

    /// Fails if an argument has not been taken, since the model would think that it was obeyed.
    pub fn finish(mut self) -> Result<(), String> {
        self.unread.retain(|key, _| !REMARKS.contains(&key.as_str()));
        let Some(unknown) = self.unread_names() else { return Ok(()) };
        let known = if self.known.is_empty() { "none".into() } else { self.known.join(", ") };
        Err(format!("Nothing was done, because the tool has no {unknown}. Its arguments: {known}."))
    }

    fn unread_names(&self) -> Option<String> {
        let names: Vec<String> = self.unread.keys().map(|key| format!("`{key}`")).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}

fn is_spelling_of(key: &str, name: &str) -> bool {
    let letters = |text: &str| text.replace(['_', '-'], "");
    let (key, name) = (letters(key), letters(name));
    // Flags such as `-C` and `-c` mean different things.
    if name.len() == 1 { key == name } else { key.eq_ignore_ascii_case(&name) }
}

/// The JSON that `value` holds if it is a string of JSON, and otherwise `value` itself.
pub fn unquoted(value: Value) -> Value {
    value.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

impl Argument for Arguments {
    const EXPECTED: &'static str = "an object";

    fn from_json(value: Value) -> Option<Self> {
        let Value::Object(mut unread) = unquoted(value) else { return None };
        unread.retain(|_, value| !value.is_null());
        Some(Self { unread, known: Vec::new() })
    }
}

impl Argument for Value {
    const EXPECTED: &'static str = "given";

    fn from_json(value: Value) -> Option<Self> {
        Some(value)
    }
}

impl Argument for String {
    const EXPECTED: &'static str = "a string";

    fn from_json(value: Value) -> Option<Self> {
        Some(match value {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }
}

impl Argument for f64 {
    const EXPECTED: &'static str = "a number";

    fn from_json(value: Value) -> Option<Self> {
        unquoted(value).as_f64()
    }
}

impl Argument for usize {
    const EXPECTED: &'static str = "a whole number that is not negative";

    fn from_json(value: Value) -> Option<Self> {
        let number = f64::from_json(value).filter(|number| *number >= 0.0 && number.fract() == 0.0);
        number.map(|number| number as Self)
    }
}

impl Argument for bool {
    const EXPECTED: &'static str = "true or false";

    fn from_json(value: Value) -> Option<Self> {
        match String::from_json(value)?.trim().to_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }
}

/// One item may stand for a list of one.
impl<T: Argument> Argument for Vec<T> {
    const EXPECTED: &'static str = "a list, with items as the tool's description has them";

    fn from_json(value: Value) -> Option<Self> {
        match unquoted(value.clone()) {
            Value::Array(items) => items.into_iter().map(T::from_json).collect(),
            _ if value == "" => Some(Self::new()),
            _ => Some(vec![T::from_json(value)?]),
        }
    }
}
