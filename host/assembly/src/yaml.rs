//! The top-level keys of a file's YAML, each with its line.

use std::collections::BTreeMap;

use lockgate_source::{Diagnostic, parse_yaml};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::keys::{KeyValue, KeyValues};

/// The top-level keys of YAML that starts after `lines_before` lines of its file.
pub(crate) fn fields(path: &str, yaml: &[u8], lines_before: u64) -> Result<KeyValues, Diagnostic> {
    let parsed: Option<BTreeMap<String, Spanned<Value>>> =
        parse_yaml(path, yaml).map_err(|diagnostic| Diagnostic {
            line: diagnostic.line.map(|line| line + lines_before),
            ..diagnostic
        })?;
    let field = |value: Spanned<Value>| KeyValue {
        line: Some(value.referenced.line() + lines_before),
        value: value.value,
    };
    Ok(parsed.into_iter().flatten().map(|(key, value)| (key, field(value))).collect())
}
