//! `schema.json` and `schema.md`: reading them, and holding an output to them.

use std::collections::HashMap;

use jsonschema::{Validator, draft202012};
use lockgate_source::{BOM_SENTENCE, Code, Diagnostic, has_bom};
use serde_json::Value;

use crate::document;
use crate::keys::KeyValues;

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";
const SLIM_TYPES: [&str; 6] = ["str", "int", "float", "bool", "list", "date"];
const MAX_COMPLAINTS: usize = 20;
const MAX_KEPT_BYTES: usize = 256 << 10;
const MAX_JSON_BYTES: usize = 256 << 10;
/// The validator recurses along `$ref`s, and this is enough for the longest chain that fits.
const STACK_BYTES: usize = 512 << 20;

/// A function that does what [`JsonSchemas::vet`] does. The caller supplies it, since only the caller can
/// limit its time.
pub type Vet<'a> = &'a dyn Fn(&str) -> Result<(), String>;

pub enum Schema {
    Json {
        /// The schema as an agent is shown it.
        shown: String,
        /// The whole schema, on one line.
        source: String,
    },
    /// `keys` are those that the output's frontmatter must have, each with its type if it has one.
    Markdown { template: String, keys: Vec<(String, Option<&'static str>)> },
}

impl Schema {
    pub(crate) fn read(path: &str, bytes: &[u8], vet: Vet) -> Result<Self, Diagnostic> {
        let invalid = |sentence: String| Diagnostic::new(Code::SchemaInvalid, path, sentence);
        if has_bom(bytes) {
            return Err(invalid(BOM_SENTENCE.into()));
        }
        if path.ends_with(".md") {
            return template(path, bytes)
                .map_err(|diagnostic| Diagnostic { code: Code::SchemaInvalid, ..diagnostic });
        }
        if bytes.len() > MAX_JSON_BYTES {
            let sentence = "It passes the limit of 256 KiB for a JSON Schema. Shorten it.";
            return Err(Diagnostic::new(Code::LimitExceeded, path, sentence));
        }
        let mut schema: Value = serde_json::from_slice(bytes).map_err(|error| {
            invalid(format!("Fix its JSON: {error}.")).at_line(Some(error.line() as u64))
        })?;
        let is_ours =
            |named: &Value| named.as_str().map(|s| s.trim_end_matches('#')) == Some(DIALECT);
        if !schema.get("$schema").is_none_or(is_ours) {
            return Err(invalid(format!("Set `$schema` to {DIALECT}, or leave it out.")));
        }
        let source = schema.to_string();
        vet(&source)
            .map_err(|error| invalid(format!("It is not a usable JSON Schema: {error}.")))?;
        if let Some(keywords) = schema.as_object_mut() {
            keywords
                .retain(|key, _| !["$schema", "$id", "title", "$comment"].contains(&key.as_str()));
        }
        Ok(Self::Json { shown: format!("{schema:#}"), source })
    }

    pub fn file_name(&self) -> &'static str {
        match self {
            Self::Json { .. } => "schema.json",
            Self::Markdown { .. } => "schema.md",
        }
    }
}

/// JSON Schemas that are ready for use. A schema can make each method take any time and any memory.
#[derive(Default)]
pub struct JsonSchemas {
    kept: HashMap<String, Validator>,
    /// The size of their sources.
    bytes: usize,
}

impl JsonSchemas {
    /// Does `work` on a stack that is large enough for any schema, so that no method maps one for itself.
    pub fn with_room<T>(work: impl FnOnce() -> T) -> T {
        stacker::grow(STACK_BYTES + (1 << 20), work)
    }

    /// Says whether outputs can be held to `schema`.
    pub fn vet(&mut self, schema: &str) -> Result<(), String> {
        self.with_validator(schema, |_| ())
    }

    /// Checks `output` against `schema`. The error is worded for whoever wrote the output.
    pub fn check(&mut self, schema: &str, output: &[u8]) -> Result<(), String> {
        let output = serde_json::from_slice(output)
            .map_err(|error| format!("$OUTPUT is not valid JSON: {error}."))?;
        all_of(self.with_validator(schema, |validator| {
            let errors = validator.iter_errors(&output).take(MAX_COMPLAINTS);
            errors.map(|error| format!("At $OUTPUT#{}: {error}.", error.instance_path())).collect()
        })?)
    }

    fn with_validator<T>(
        &mut self,
        schema: &str,
        work: impl FnOnce(&Validator) -> T,
    ) -> Result<T, String> {
        stacker::maybe_grow(STACK_BYTES, STACK_BYTES, || {
            if let Some(validator) = self.kept.get(schema) {
                return Ok(work(validator));
            } else if self.bytes > MAX_KEPT_BYTES {
                *self = Self::default();
            }
            let parsed = serde_json::from_str(schema).map_err(|error| error.to_string())?;
            let validator = draft202012::new(&parsed).map_err(|error| error.to_string())?;
            self.bytes += schema.len();
            Ok(work(self.kept.entry(schema.into()).or_insert(validator)))
        })
    }
}

/// Works like [`JsonSchemas::check`], for the keys of a `schema.md`. It is quick whatever the keys are.
pub fn check_frontmatter(keys: &[(String, Option<&str>)], output: &[u8]) -> Result<(), String> {
    if keys.is_empty() {
        return Ok(());
    }
    let frontmatter = document::frontmatter("$OUTPUT", output)
        .map_err(|diagnostic| format!("$OUTPUT: {}", diagnostic.sentence))?;
    let (fields, _) =
        frontmatter.ok_or("$OUTPUT must start with YAML frontmatter between two `---` lines.")?;
    all_of(keys.iter().filter_map(|(key, kind)| complaint(&fields, key, *kind)).collect())
}

fn all_of(complaints: Vec<String>) -> Result<(), String> {
    if complaints.is_empty() { Ok(()) } else { Err(complaints.join("\n")) }
}

fn template(path: &str, bytes: &[u8]) -> Result<Schema, Diagnostic> {
    let fields = document::frontmatter(path, bytes)?.map(|(fields, _)| fields);
    let keys = fields.into_iter().flatten().map(|(key, field)| {
        match SLIM_TYPES.into_iter().find(|kind| field.value == *kind) {
            None if !field.value.is_null() => {
                let sentence =
                    format!("`{key}` must be blank or one of {}.", SLIM_TYPES.join(", "));
                Err(Diagnostic::new(Code::SchemaInvalid, path, sentence).at_line(field.line))
            }
            kind => Ok((key, kind)),
        }
    });
    let template = document::prompt_text(bytes);
    Ok(Schema::Markdown { template, keys: keys.collect::<Result<_, _>>()? })
}

fn complaint(fields: &KeyValues, key: &str, kind: Option<&str>) -> Option<String> {
    let Some(value) = fields.get(key).map(|field| &field.value) else {
        return Some(format!("The frontmatter of $OUTPUT has no `{key}`."));
    };
    let (fits, wanted) = match kind? {
        "str" => (value.is_string(), "text"),
        "int" => (value.is_i64() || value.is_u64(), "a whole number"),
        "float" => (value.is_number(), "a number"),
        "bool" => (value.is_boolean(), "true or false"),
        "list" => (value.is_array(), "a list"),
        _ => (value.as_str().is_some_and(is_date), "a date as YYYY-MM-DD"),
    };
    (!fits).then(|| format!("In the frontmatter of $OUTPUT, `{key}` must be {wanted}."))
}

fn is_date(text: &str) -> bool {
    text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == text)
}
