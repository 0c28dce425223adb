//! The home's `config.yaml`: its defaults and its table of intelligences.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use lockgate_source::{Code, Diagnostic, noted};
use serde_json::Value;

use crate::keys::{KeyReader, KeyValue};
use crate::options::{Authored, ConfigSource};
use crate::yaml;

pub const REASONING_LEVELS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(Clone, Default)]
pub struct Config {
    pub defaults: Authored,
    pub intelligences: BTreeMap<String, Intelligence>,
}

/// A complete choice of model.
#[derive(Clone)]
pub struct Intelligence {
    pub provider: Option<String>,
    pub model: String,
    /// One of [`REASONING_LEVELS`].
    pub reasoning: &'static str,
}

impl Config {
    /// Reads as much of the file as is valid. A home without the file sets nothing.
    pub fn read(home: &Path, diagnostics: &mut Vec<Diagnostic>) -> Self {
        let file = home.join("config.yaml");
        let path = &Self::shown(&file);
        let fields = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Self::default(),
            Err(error) => Err(Diagnostic::unreadable(path, error)),
            Ok(bytes) => yaml::fields(path, &bytes, 0),
        };
        let Some(fields) = noted(fields, diagnostics) else { return Self::default() };
        let mut keys = KeyReader::of_file(path, fields, diagnostics);
        let defaults = Authored::read(&mut keys, ConfigSource::Home);
        let rows = keys.take("intelligences", "a table by name", |rows| rows.as_object().cloned());
        keys.finish();
        let rows = rows.into_iter().flatten();
        let rows = rows
            .filter_map(|(name, row)| Some((name.clone(), row_of(path, &name, row, diagnostics)?)));
        Self { defaults, intelligences: rows.collect() }
    }

    /// The path by which a diagnostic names a file of the home. It starts at the current directory
    /// if the file is under that.
    pub fn shown(file: &Path) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        let short = file.strip_prefix(&here).ok().filter(|_| here.parent().is_some());
        short.or(file.strip_prefix(".").ok()).unwrap_or(file).display().to_string()
    }
}

fn row_of(
    path: &str,
    name: &str,
    row: Value,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Intelligence> {
    let Value::Object(row) = row else {
        let sentence = format!("The intelligence `{name}` must hold `model` and `reasoning`.");
        diagnostics.push(Diagnostic::new(Code::ValueInvalid, path, sentence));
        return None;
    };
    let fields =
        row.into_iter().map(|(key, value)| (key, KeyValue { value, line: None })).collect();
    let mut found = Vec::new();
    let mut keys = KeyReader::of_file(path, fields, &mut found);
    let provider = keys.line("provider");
    let model = keys.require("model", "the provider's name for it").line("model");
    let reasoning =
        keys.require("reasoning", "such as medium").one_of("reasoning", &REASONING_LEVELS);
    keys.finish();
    diagnostics.extend(found.into_iter().map(|diagnostic| Diagnostic {
        sentence: format!("In the intelligence `{name}`: {}", diagnostic.sentence),
        ..diagnostic
    }));
    Some(Intelligence { provider, model: model?, reasoning: reasoning? })
}
