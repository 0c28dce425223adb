//! The type of a value: written in a flow, or worked out for a node's output.

mod notation;
mod values;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub(crate) const OPTION_COUNT: RangeInclusive<usize> = 2..=4;

/// The type of a value. Two schemas are equal when they take the same values, whatever their order
/// and descriptions.
#[derive(Clone)]
pub struct Schema {
    kind: Arc<SchemaKind>,
    description: Option<Arc<str>>,
    parts: usize,
    depth: usize,
}

pub(crate) enum SchemaKind {
    String,
    /// An agent's prose, or `diff`.
    Text,
    /// The answer to a question that a model wrote.
    FreeString,
    Number,
    Integer,
    Boolean,
    Enum(Vec<String>),
    List(Schema, Option<RangeInclusive<usize>>),
    Object(Vec<SchemaField>),
    /// The output of a choice whose cases end on different types.
    Mixed,
    /// The type of something that is refused already. It fits anywhere, so that one mistake gets
    /// one diagnostic.
    Unknown,
}

#[derive(Clone)]
pub(crate) struct SchemaField {
    pub name: String,
    pub schema: Schema,
    pub optional: bool,
}

impl SchemaField {
    /// Makes a field, which is optional if `name` ends in `?`.
    pub fn new(name: &str, schema: impl Into<Schema>) -> Self {
        let bare = name.strip_suffix('?');
        Self { name: bare.unwrap_or(name).into(), schema: schema.into(), optional: bare.is_some() }
    }
}

impl From<SchemaKind> for Schema {
    fn from(kind: SchemaKind) -> Self {
        let (parts, depth) = match &kind {
            SchemaKind::Enum(values) => (values.len(), 0),
            SchemaKind::List(item, _) => (item.parts, item.depth),
            SchemaKind::Object(fields) => fields.iter().fold((0, 0), |(parts, depth), field| {
                (field.schema.parts.saturating_add(parts), field.schema.depth.max(depth))
            }),
            _ => (0, 0),
        };
        Self {
            kind: Arc::new(kind),
            description: None,
            parts: parts.saturating_add(1),
            depth: depth + 1,
        }
    }
}

impl Schema {
    /// Whether the schema is `string`.
    pub fn is_string(&self) -> bool {
        matches!(self.kind(), SchemaKind::String)
    }

    pub(crate) fn kind(&self) -> &SchemaKind {
        &self.kind
    }

    pub(crate) fn unknown() -> Self {
        SchemaKind::Unknown.into()
    }

    pub(crate) fn list(item: impl Into<Self>) -> Self {
        SchemaKind::List(item.into(), None).into()
    }

    pub(crate) fn object(fields: impl IntoIterator<Item = SchemaField>) -> Self {
        SchemaKind::Object(fields.into_iter().collect()).into()
    }

    pub(crate) fn one_of(values: impl IntoIterator<Item = impl ToString>) -> Self {
        SchemaKind::Enum(values.into_iter().map(|value| value.to_string()).collect()).into()
    }

    pub(crate) fn question() -> Self {
        let string = |name| SchemaField::new(name, SchemaKind::String);
        let option = Self::object([string("label"), string("description?")]);
        let options = SchemaField::new("options", SchemaKind::List(option, Some(OPTION_COUNT)));
        Self::object([string("question"), string("header?"), options])
    }

    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self.kind(), SchemaKind::Unknown)
    }

    /// Whether the schema's values are strings, of any kind.
    pub(crate) fn is_textual(&self) -> bool {
        matches!(
            self.kind(),
            SchemaKind::String | SchemaKind::Text | SchemaKind::FreeString | SchemaKind::Enum(_)
        )
    }

    pub(crate) fn is_within(&self, parts: usize, depth: usize) -> bool {
        self.parts <= parts && self.depth <= depth
    }

    pub(crate) fn fields(&self) -> &[SchemaField] {
        if let SchemaKind::Object(fields) = self.kind() { fields } else { &[] }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&SchemaField> {
        self.fields().iter().find(|field| field.name == name)
    }

    /// The type that the values of both schemas are sure to have, if there is one.
    pub(crate) fn shared_with(&self, other: &Self) -> Option<Self> {
        match (self.kind(), other.kind()) {
            (SchemaKind::Unknown, _) | (_, SchemaKind::Unknown) => Some(Self::unknown()),
            _ if self == other => Some(self.clone()),
            (SchemaKind::Text, SchemaKind::String) | (SchemaKind::String, SchemaKind::Text) => {
                Some(SchemaKind::Text.into())
            }
            (SchemaKind::List(ours, _), SchemaKind::List(theirs, _)) => {
                ours.shared_with(theirs).map(Self::list)
            }
            (SchemaKind::Object(fields), SchemaKind::Object(_)) => {
                let shared = fields.iter().filter_map(|ours| {
                    let theirs = other.field(&ours.name).filter(|it| it.schema == ours.schema)?;
                    Some(SchemaField { optional: ours.optional || theirs.optional, ..ours.clone() })
                });
                Some(Self::object(shared)).filter(|shared| !shared.fields().is_empty())
            }
            _ => None,
        }
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        match (self.kind(), other.kind()) {
            (SchemaKind::Enum(ours), SchemaKind::Enum(theirs)) => {
                BTreeSet::from_iter(ours) == BTreeSet::from_iter(theirs)
            }
            (SchemaKind::List(ours, our_count), SchemaKind::List(theirs, their_count)) => {
                ours == theirs && our_count == their_count
            }
            (SchemaKind::Object(fields), SchemaKind::Object(others)) => {
                let is_theirs = |ours: &SchemaField| {
                    let theirs = other.field(&ours.name);
                    theirs
                        .is_some_and(|it| it.optional == ours.optional && it.schema == ours.schema)
                };
                fields.len() == others.len() && fields.iter().all(is_theirs)
            }
            (ours, theirs) => std::mem::discriminant(ours) == std::mem::discriminant(theirs),
        }
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.kind() {
            SchemaKind::String | SchemaKind::FreeString => formatter.write_str("string"),
            SchemaKind::Text => formatter.write_str("text"),
            SchemaKind::Number => formatter.write_str("number"),
            SchemaKind::Integer => formatter.write_str("integer"),
            SchemaKind::Boolean => formatter.write_str("boolean"),
            SchemaKind::Mixed | SchemaKind::Unknown => formatter.write_str("untyped"),
            SchemaKind::Enum(values) => formatter.write_str(&values.join(" | ")),
            SchemaKind::List(item, _) => write!(formatter, "[{item}]"),
            SchemaKind::Object(_) if *self == Self::question() => formatter.write_str("Question"),
            SchemaKind::Object(fields) => {
                let fields = fields.iter().map(|SchemaField { name, schema, optional }| {
                    format!("{name}{}: {schema}", if *optional { "?" } else { "" })
                });
                write!(formatter, "{{ {} }}", fields.collect::<Vec<_>>().join(", "))
            }
        }
    }
}
