//! Checks values against a schema, and writes the schema as JSON Schema for a model.

use serde_json::{Map, Value, json};

use super::{Schema, SchemaKind};
use crate::problem::{listing, offer};

impl Schema {
    /// Checks `value` against the schema. The error says what does not fit, in words for a model.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.check_at("", value)
    }

    fn check_at(&self, path: &str, value: &Value) -> Result<(), String> {
        let place = || if path.is_empty() { "The value".into() } else { format!("`{path}`") };
        let expect = |holds: bool, wanted: &str| {
            if holds {
                Ok(())
            } else {
                Err(format!("{} must be {wanted}, and is {}.", place(), describe(value)))
            }
        };
        match (self.kind(), value) {
            (SchemaKind::Mixed | SchemaKind::Unknown, _) => Ok(()),
            (SchemaKind::String | SchemaKind::Text | SchemaKind::FreeString, _) => {
                expect(value.is_string(), "a string")
            }
            (SchemaKind::Number, _) => expect(value.is_number(), "a number"),
            (SchemaKind::Integer, _) => {
                expect(value.as_f64().is_some_and(|it| it.fract() == 0.0), "a whole number")
            }
            (SchemaKind::Boolean, _) => expect(value.is_boolean(), "true or false"),
            (SchemaKind::Enum(values), _) => {
                let wanted = format!("one of {}", listing(values.iter().map(String::as_str)));
                expect(values.iter().any(|known| value == known), &wanted)
            }
            (SchemaKind::List(item, count), Value::Array(items)) => {
                if let Some(count) = count {
                    let wanted = format!("a list of {} to {}", count.start(), count.end());
                    expect(count.contains(&items.len()), &wanted)?;
                }
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, it)| item.check_at(&format!("{path}[{index}]"), it))
            }
            (SchemaKind::List(..), _) => expect(false, "a list"),
            (SchemaKind::Object(fields), Value::Object(object)) => {
                if let Some(extra) = object.keys().find(|key| self.field(key).is_none()) {
                    let known = offer(extra, "Its fields", fields.iter().map(|it| &*it.name));
                    return Err(format!("{} takes no field `{extra}`. {known}", place()));
                }
                let dot = if path.is_empty() { "" } else { "." };
                fields.iter().try_for_each(|field| {
                    let path = format!("{path}{dot}{}", field.name);
                    match object.get(&field.name) {
                        Some(value) => field.schema.check_at(&path, value),
                        None if field.optional => Ok(()),
                        None => Err(format!("`{path}` is missing.")),
                    }
                })
            }
            (SchemaKind::Object(_), _) => expect(false, "an object"),
        }
    }

    pub fn json_schema(&self) -> Value {
        let mut schema = match self.kind() {
            SchemaKind::Mixed | SchemaKind::Unknown => json!({}),
            SchemaKind::String | SchemaKind::Text | SchemaKind::FreeString => {
                json!({"type": "string"})
            }
            SchemaKind::Number => json!({"type": "number"}),
            SchemaKind::Integer => json!({"type": "integer"}),
            SchemaKind::Boolean => json!({"type": "boolean"}),
            SchemaKind::Enum(values) => json!({"type": "string", "enum": values}),
            SchemaKind::List(item, None) => json!({"type": "array", "items": item.json_schema()}),
            SchemaKind::List(item, Some(count)) => json!({
                "type": "array",
                "items": item.json_schema(),
                "minItems": count.start(),
                "maxItems": count.end(),
            }),
            SchemaKind::Object(fields) => {
                let properties = fields.iter().map(|it| (it.name.clone(), it.schema.json_schema()));
                let required = fields.iter().filter(|it| !it.optional).map(|it| &it.name);
                json!({
                    "type": "object",
                    "properties": properties.collect::<Map<_, _>>(),
                    "required": required.collect::<Vec<_>>(),
                    "additionalProperties": false,
                })
            }
        };
        if let Some(description) = &self.description {
            schema["description"] = json!(description);
        }
        schema
    }

    /// Returns `value` without the fields that the schema lacks.
    pub fn narrow(&self, value: Value) -> Value {
        match (self.kind(), value) {
            (SchemaKind::List(item, _), Value::Array(items)) => {
                items.into_iter().map(|value| item.narrow(value)).collect()
            }
            (SchemaKind::Object(_), Value::Object(object)) => {
                let kept = object.into_iter().filter_map(|(name, value)| {
                    let value = self.field(&name)?.schema.narrow(value);
                    Some((name, value))
                });
                Value::Object(kept.collect())
            }
            (_, value) => value,
        }
    }
}

fn describe(value: &Value) -> String {
    match value {
        Value::String(text) if text.len() > 60 => "a long string".into(),
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::Object(_) => "an object".into(),
        short => short.to_string(),
    }
}
