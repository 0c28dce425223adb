//! The two ways to write a schema: the short one, and `json-schema`.

use std::collections::BTreeSet;

use lockgate_source::Code;

use super::{Schema, SchemaField, SchemaKind};
use crate::address::is_word;
use crate::limits;
use crate::problem::{Problem, nearest, offer};
use crate::yaml::{MapEntry, Yaml};

const FORMS: &str = "Write `string`, `number`, `boolean`, `Question`, an enum as `a | b`, \
    a list as `[string]`, or an object as `{ name: string }`.";
const KEYWORDS: [&str; 6] = ["type", "properties", "required", "items", "enum", "description"];

impl Schema {
    pub(crate) fn parse(yaml: &Yaml, line: u64) -> Result<Self, Vec<Problem>> {
        let mut notation = Notation::default();
        let schema = notation.short(yaml, line);
        if !schema.is_within(limits::SCHEMA_PARTS, limits::OUTPUT_DEPTH) {
            let most = limits::SCHEMA_PARTS;
            let message = format!("A schema holds at most {most} fields and values.");
            return Err(vec![Problem::new(Code::LimitExceeded, message).on_line(line)]);
        }
        if notation.problems.is_empty() { Ok(schema) } else { Err(notation.problems) }
    }
}

#[derive(Default)]
struct Notation {
    problems: Vec<Problem>,
}

impl Notation {
    fn refuse(&mut self, line: u64, message: impl Into<String>) -> Schema {
        self.problems.push(Problem::new(Code::SchemaInvalid, message).on_line(line));
        Schema::unknown()
    }

    fn short(&mut self, yaml: &Yaml, line: u64) -> Schema {
        match yaml {
            Yaml::Scalar(_) => match yaml.as_str() {
                Some(word) => self.word(word.trim(), line),
                None => self.refuse(line, format!("This is no type. {FORMS}")),
            },
            Yaml::List(items) => match items.as_slice() {
                [(line, item)] => Schema::list(self.short(item, *line)),
                _ => self.refuse(line, "A list holds one type, as in `[string]` or `[a | b]`."),
            },
            Yaml::Map(entries) => match entries.as_slice() {
                [] => self.refuse(line, "An object needs at least one field."),
                [only] if only.key == "json-schema" => self.long(&only.value, only.line),
                _ => self.object(entries, |this, entry| {
                    SchemaField::new(&entry.key, this.short(&entry.value, entry.line))
                }),
            },
        }
    }

    fn word(&mut self, word: &str, line: u64) -> Schema {
        match word {
            "string" => SchemaKind::String.into(),
            "number" => SchemaKind::Number.into(),
            "boolean" => SchemaKind::Boolean.into(),
            "Question" => Schema::question(),
            _ if word.contains('|') => {
                self.one_of(word.split('|').map(|value| value.trim().into()).collect(), line)
            }
            _ => {
                let hint = nearest(word, ["string", "number", "boolean", "Question"]);
                self.refuse(line, format!("`{word}` is no type. {FORMS}{hint}"))
            }
        }
    }

    fn one_of(&mut self, values: Vec<String>, line: u64) -> Schema {
        let distinct: BTreeSet<_> = values.iter().filter(|value| !value.is_empty()).collect();
        if distinct.len() < values.len().max(1) {
            return self.refuse(line, "An enum needs values, none empty and none written twice.");
        }
        Schema::one_of(values)
    }

    fn object(
        &mut self,
        entries: &[MapEntry],
        read: impl Fn(&mut Self, &MapEntry) -> SchemaField,
    ) -> Schema {
        let mut fields = Vec::new();
        let mut seen = BTreeSet::new();
        for entry in entries {
            let field = read(self, entry);
            let name = &field.name;
            if !is_word(name) {
                let rule = "Use ASCII letters, digits and `_`.";
                self.refuse(entry.line, format!("`{name}` cannot name a field. {rule}"));
            } else if !seen.insert(name.clone()) {
                self.refuse(entry.line, format!("The field `{name}` is written twice."));
            }
            fields.push(field);
        }
        Schema::object(fields)
    }

    fn long(&mut self, yaml: &Yaml, line: u64) -> Schema {
        let Some(entries) = yaml.entries() else {
            return self.refuse(line, "A JSON schema is a mapping, such as `{ type: string }`.");
        };
        let implied = yaml.get("enum").map(|_| "string");
        let kind = yaml.get("type").map_or(implied, Yaml::as_str).unwrap_or_default();
        let (schema, own): (Schema, &[&str]) = match kind {
            "string" => (self.long_string(yaml, line), &["enum"]),
            "number" => (SchemaKind::Number.into(), &[]),
            "integer" => (SchemaKind::Integer.into(), &[]),
            "boolean" => (SchemaKind::Boolean.into(), &[]),
            "array" => match yaml.get("items") {
                Some(items) => (Schema::list(self.long(items, line)), &["items"]),
                None => (self.refuse(line, "An array needs `items`."), &[]),
            },
            "object" => (self.long_object(yaml, line), &["properties", "required"]),
            _ => {
                let kinds = ["string", "number", "integer", "boolean", "array", "object"];
                (self.refuse(line, offer(kind, "`type` must be one of", kinds)), &KEYWORDS)
            }
        };
        for MapEntry { key, line, value } in entries {
            if key == "description" && value.as_str().is_none() {
                self.refuse(*line, "`description` must be a text.");
            } else if !KEYWORDS.contains(&key.as_str()) {
                let known = offer(key, "The keywords", KEYWORDS);
                self.refuse(*line, format!("`{key}` is not read in a `json-schema`. {known}"));
            } else if key != "type" && key != "description" && !own.contains(&key.as_str()) {
                self.refuse(*line, format!("`{key}` does not go with `type: {kind}`."));
            }
        }
        let description = yaml.get("description").and_then(Yaml::as_str).map(Into::into);
        Schema { description, ..schema }
    }

    fn long_string(&mut self, yaml: &Yaml, line: u64) -> Schema {
        match yaml.get("enum").map(Yaml::texts) {
            None => SchemaKind::String.into(),
            Some(Some(values)) => self.one_of(values, line),
            Some(None) => self.refuse(line, "`enum` must be a list of texts."),
        }
    }

    fn long_object(&mut self, yaml: &Yaml, line: u64) -> Schema {
        let properties = yaml.get("properties").and_then(Yaml::entries).unwrap_or_default();
        if properties.is_empty() {
            return self.refuse(line, "An object needs `properties`, with at least one field.");
        }
        let Some(required) = yaml.get("required").map_or(Some(Vec::new()), Yaml::texts) else {
            return self.refuse(line, "`required` must be a list of field names.");
        };
        let required = BTreeSet::from_iter(required);
        let names: BTreeSet<_> = properties.iter().map(|entry| entry.key.as_str()).collect();
        if let Some(stray) = required.iter().find(|name| !names.contains(name.as_str())) {
            let known = offer(stray, "The properties", names.iter().copied());
            self.refuse(line, format!("`{stray}` is required, and is no property. {known}"));
        }
        self.object(properties, |this, entry| SchemaField {
            name: entry.key.clone(),
            schema: this.long(&entry.value, entry.line),
            optional: !required.contains(&entry.key),
        })
    }
}
