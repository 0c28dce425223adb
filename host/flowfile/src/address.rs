//! A name and its fields, such as `plan.output.task`, and what it finds in a run.

use serde_json::Value;

/// What the first word of an address stands for.
pub enum BoundValue {
    /// A node as it ended: `{ok, output?, error?: {kind, message}}`.
    Node(Value),
    /// `input`, `item`, `diff`, or an enclosing block's `{previous?, carry?, ledger?}`.
    Plain(Value),
}

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<BoundValue>;

#[derive(Clone)]
pub struct Address {
    pub(crate) first: String,
    pub(crate) fields: Vec<String>,
}

/// What an address finds.
#[derive(Debug, PartialEq)]
pub enum Resolution {
    Value(Value),
    /// The address leads into the output of a node that failed. The value is that node as it ended.
    Failed(Value),
    /// The address names an optional field that is not there, or `previous` on a first iteration.
    Absent,
}

pub(crate) fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(crate) fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_in_word)
}

/// Whether `text` is a word that a condition would not take for a number.
pub(crate) fn is_identifier(text: &str) -> bool {
    is_word(text) && !text.starts_with(|c: char| c.is_ascii_digit())
}

impl Address {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut words = text.trim().split('.').map(|word| is_word(word).then(|| word.to_owned()));
        Some(Self { first: words.next()??, fields: words.collect::<Option<_>>()? })
    }

    pub fn first_word(&self) -> &str {
        &self.first
    }

    pub fn read(&self, lookup: Lookup) -> Resolution {
        match lookup(&self.first) {
            None => Resolution::Absent,
            Some(BoundValue::Node(node)) if self.fields.is_empty() => {
                descend(node, &["output".into()])
            }
            Some(BoundValue::Node(value) | BoundValue::Plain(value)) => {
                descend(value, &self.fields)
            }
        }
    }

    /// Reads the value that holds the address's last field.
    pub(crate) fn read_parent(&self, lookup: Lookup) -> Resolution {
        match (lookup(&self.first), self.fields.split_last()) {
            (Some(BoundValue::Node(value) | BoundValue::Plain(value)), Some((_, way))) => {
                descend(value, way)
            }
            _ => Resolution::Absent,
        }
    }
}

fn descend(mut value: Value, fields: &[String]) -> Resolution {
    for field in fields {
        // Nodes also sit inside values: a branch, `previous`, `last`.
        if field == "output" && value["ok"] == false && value["error"]["kind"].is_string() {
            return Resolution::Failed(value);
        }
        match value.get_mut(field) {
            None | Some(Value::Null) => return Resolution::Absent,
            Some(inner) => value = inner.take(),
        }
    }
    Resolution::Value(value)
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.first)?;
        self.fields.iter().try_for_each(|field| write!(formatter, ".{field}"))
    }
}
