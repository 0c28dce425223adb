//! The JSON that a flow file's commands print for a diagnostic.

use lockgate_source::{Code, Diagnostic};
use serde::Serialize;

/// A [`Diagnostic`] under the keys of the flow file format. An unknown line is `null`.
#[derive(Serialize)]
pub struct FlowDiagnosticJson<'a> {
    code: Code,
    file: &'a str,
    at: &'a str,
    message: &'a str,
    line: Option<u64>,
}

impl<'a> FlowDiagnosticJson<'a> {
    pub fn list(diagnostics: &'a [Diagnostic]) -> Vec<Self> {
        diagnostics.iter().map(Self::from).collect()
    }
}

impl<'a> From<&'a Diagnostic> for FlowDiagnosticJson<'a> {
    fn from(Diagnostic { path, line, code, sentence, at }: &'a Diagnostic) -> Self {
        Self { code: *code, file: path, at, message: sentence, line: *line }
    }
}
