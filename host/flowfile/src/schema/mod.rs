//! The type of a value: written in a flow, or worked out for a node's output.

mod notation;
mod values;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub(crate) const OPTION_COUNT: RangeInclusive<usize> = 2..=4;

/// Two are equal when they take the same values, whatever their order and descriptions.
#[derive(Clone)]
pub struct Schema {
    shape: Arc<Shape>,
    description: Option<Arc<str>>,
    parts: usize,
    depth: usize,
}

pub(crate) enum Shape {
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
    Object(Vec<Field>),
    /// The output of a choice whose cases end on different types.
    Mixed,
    /// Of something that has a fault already. It fits anywhere, so that one mistake is one fault.
    Unknown,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    pub schema: Schema,
    pub optional: bool,
}

impl Field {
    /// A `?` after the name makes it optional.
    pub fn new(name: &str, schema: impl Into<Schema>) -> Self {
        let bare = name.strip_suffix('?');
        Self { name: bare.unwrap_or(name).into(), schema: schema.into(), optional: bare.is_some() }
    }
}

impl From<Shape> for Schema {
    fn from(shape: Shape) -> Self {
        let (parts, depth) = match &shape {
            Shape::Enum(values) => (values.len(), 0),
            Shape::List(item, _) => (item.parts, item.depth),
            Shape::Object(fields) => fields.iter().fold((0, 0), |(parts, depth), field| {
                (field.schema.parts.saturating_add(parts), field.schema.depth.max(depth))
            }),
            _ => (0, 0),
        };
        let (parts, depth) = (parts.saturating_add(1), depth + 1);
        Self { shape: Arc::new(shape), description: None, parts, depth }
    }
}

impl Schema {
    /// Whether it is `string`.
    pub fn is_string(&self) -> bool {
        matches!(self.shape(), Shape::String)
    }

    pub(crate) fn shape(&self) -> &Shape {
        &self.shape
    }

    pub(crate) fn unknown() -> Self {
        Shape::Unknown.into()
    }

    pub(crate) fn list(item: impl Into<Self>) -> Self {
        Shape::List(item.into(), None).into()
    }

    pub(crate) fn object(fields: impl IntoIterator<Item = Field>) -> Self {
        Shape::Object(fields.into_iter().collect()).into()
    }

    pub(crate) fn one_of(values: impl IntoIterator<Item = impl ToString>) -> Self {
        Shape::Enum(values.into_iter().map(|value| value.to_string()).collect()).into()
    }

    pub(crate) fn question() -> Self {
        let string = |name| Field::new(name, Shape::String);
        let option = Self::object([string("label"), string("description?")]);
        let options = Field::new("options", Shape::List(option, Some(OPTION_COUNT)));
        Self::object([string("question"), string("header?"), options])
    }

    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self.shape(), Shape::Unknown)
    }

    /// Whether its values are strings, of any kind.
    pub(crate) fn is_textual(&self) -> bool {
        matches!(self.shape(), Shape::String | Shape::Text | Shape::FreeString | Shape::Enum(_))
    }

    pub(crate) fn is_within(&self, parts: usize, depth: usize) -> bool {
        self.parts <= parts && self.depth <= depth
    }

    pub(crate) fn fields(&self) -> &[Field] {
        if let Shape::Object(fields) = self.shape() { fields } else { &[] }
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().find(|field| field.name == name)
    }

    /// What a value of either type is sure to be, if anything.
    pub(crate) fn shared_with(&self, other: &Self) -> Option<Self> {
        match (self.shape(), other.shape()) {
            (Shape::Unknown, _) | (_, Shape::Unknown) => Some(Self::unknown()),
            _ if self == other => Some(self.clone()),
            (Shape::Text, Shape::String) | (Shape::String, Shape::Text) => Some(Shape::Text.into()),
            (Shape::List(ours, _), Shape::List(theirs, _)) => {
                ours.shared_with(theirs).map(Self::list)
            }
            (Shape::Object(fields), Shape::Object(_)) => {
                let shared = fields.iter().filter_map(|ours| {
                    let theirs = other.field(&ours.name).filter(|it| it.schema == ours.schema)?;
                    Some(Field { optional: ours.optional || theirs.optional, ..ours.clone() })
                });
                Some(Self::object(shared)).filter(|shared| !shared.fields().is_empty())
            }
            _ => None,
        }
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        match (self.shape(), other.shape()) {
            (Shape::Enum(ours), Shape::Enum(theirs)) => {
                BTreeSet::from_iter(ours) == BTreeSet::from_iter(theirs)
            }
            (Shape::List(ours, our_count), Shape::List(theirs, their_count)) => {
                ours == theirs && our_count == their_count
            }
            (Shape::Object(fields), Shape::Object(others)) => {
                let is_theirs = |ours: &Field| {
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
        match self.shape() {
            Shape::String | Shape::FreeString => formatter.write_str("string"),
            Shape::Text => formatter.write_str("text"),
            Shape::Number => formatter.write_str("number"),
            Shape::Integer => formatter.write_str("integer"),
            Shape::Boolean => formatter.write_str("boolean"),
            Shape::Mixed | Shape::Unknown => formatter.write_str("untyped"),
            Shape::Enum(values) => formatter.write_str(&values.join(" | ")),
            Shape::List(item, _) => write!(formatter, "[{item}]"),
            Shape::Object(_) if *self == Self::question() => formatter.write_str("Question"),
            Shape::Object(fields) => {
                let fields = fields.iter().map(|Field { name, schema, optional }| {
                    format!("{name}{}: {schema}", if *optional { "?" } else { "" })
                });
                write!(formatter, "{{ {} }}", fields.collect::<Vec<_>>().join(", "))
            }
        }
    }
}
