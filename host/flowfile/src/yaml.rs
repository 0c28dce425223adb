//! YAML as a tree that knows the line of every key and item.

use lockgate_source::{Code, parse_yaml};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::problem::Problem;

pub enum Yaml {
    Scalar(Value),
    /// A list, in which each item has its line.
    List(Vec<(u64, Yaml)>),
    Map(Vec<MapEntry>),
}

pub struct MapEntry {
    pub key: String,
    pub line: u64,
    pub value: Yaml,
}

impl Yaml {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let parsed = lockgate_source::with_stack(|| parse_yaml::<Option<Self>>("", bytes));
        match parsed {
            Ok(yaml) => Ok(yaml.unwrap_or(Self::Scalar(Value::Null))),
            Err(diagnostic) if diagnostic.code == Code::LimitExceeded => Err(diagnostic.into()),
            Err(diagnostic) => Err(Problem { code: Code::YamlSyntax, ..diagnostic.into() }),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries()?.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    pub fn entries(&self) -> Option<&[MapEntry]> {
        if let Self::Map(entries) = self { Some(entries) } else { None }
    }

    pub fn scalar(&self) -> Option<&Value> {
        if let Self::Scalar(value) = self { Some(value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.scalar()?.as_str()
    }

    pub fn as_bool(&self) -> Option<bool> {
        self.scalar()?.as_bool()
    }

    /// The items of a list, if every one is a text.
    pub fn texts(&self) -> Option<Vec<String>> {
        let Self::List(items) = self else { return None };
        items.iter().map(|(_, item)| item.as_str().map(String::from)).collect()
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|(_, item)| item.to_json()).collect(),
            Self::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_json())).collect()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(YamlVisitor)
    }
}

struct YamlVisitor;

impl<'de> Visitor<'de> for YamlVisitor {
    type Value = Yaml;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a text, a number, a boolean, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Yaml, A::Error> {
        let mut items = Vec::new();
        let mut next = || access.next_element::<Spanned<Yaml>>();
        while let Some(item) = lockgate_source::with_stack(&mut next)? {
            items.push((item.referenced.line(), item.value));
        }
        Ok(Yaml::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Yaml, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key::<Spanned<String>>()? {
            let value = lockgate_source::with_stack(|| access.next_value())?;
            entries.push(MapEntry { line: key.referenced.line(), key: key.value, value });
        }
        Ok(Yaml::Map(entries))
    }
}
