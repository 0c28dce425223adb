//! The `submit` tool, whose arguments have the type that the flow gives them.

use lockgate_sdk::arguments::unquoted;
use lockgate_sdk::control::decisions;
use serde_json::Value;

pub fn call(json: &str) -> Result<(), String> {
    let parse = |json: &str| serde_json::from_str::<Value>(json).map_err(|error| error.to_string());
    let mut answer = parse(json)?;
    if let Some(schema) = decisions::parameters("submit") {
        unquote(&mut answer, &parse(&schema)?);
    }
    decisions::submit(&answer.to_string())
}

/// Reads each string as JSON where `schema` has another type. The host then checks the result.
fn unquote(value: &mut Value, schema: &Value) {
    if schema["type"].as_str().is_some_and(|kind| kind != "string") {
        *value = unquoted(value.take());
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| unquote(item, &schema["items"])),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, it)| unquote(it, &schema["properties"][name]));
        }
        _ => {}
    }
}
