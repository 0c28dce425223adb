//! The top-level keys of a file's YAML, each with its line.

use std::collections::BTreeMap;

use lockgate_source::{Diagnostic, parse_yaml};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::keys::{Field, Fields};

/// The top-level keys of YAML that starts after `lines_before` lines of its file.
pub(crate) fn fields(path: &str, yaml: &[u8], lines_before: u64) -> Result<Fields, Diagnostic> {
    let parsed: Option<BTreeMap<String, Spanned<Value>>> =
        parse_yaml(path, yaml).map_err(|fault| Diagnostic {
            line: fault.line.map(|line| line + lines_before),
            ..fault
        })?;
    let field = |value: Spanned<Value>| Field {
        line: Some(value.referenced.line() + lines_before),
        value: value.value,
    };
    Ok(parsed.into_iter().flatten().map(|(key, value)| (key, field(value))).collect())
}
