//! The format's error, and the details that some errors have.

use lockgate_source::{Code, Diagnostic};
use serde::Serialize;
use serde_json::value::RawValue;

use super::SCHEMA_VERSION;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorDocument<'a> {
    schema_version: u32,
    kind: &'static str,
    error: ErrorBody<'a>,
}

impl<'a> From<ErrorBody<'a>> for ErrorDocument<'a> {
    fn from(error: ErrorBody<'a>) -> Self {
        Self { schema_version: SCHEMA_VERSION, kind: "error", error }
    }
}

#[derive(Serialize)]
pub struct ErrorBody<'a> {
    pub code: ErrorCode,
    pub operation: &'a str,
    pub cause: &'a str,
    pub message: &'a str,
    pub retryable: bool,
    pub details: ErrorDetails<'a>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorCode {
    StateNotReached,
    RequestInvalid,
    CursorInvalid,
    HomeInvalid,
    DependencyFailed,
    IntegrityFailed,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum ErrorDetails<'a> {
    Given(&'a RawValue),
    Empty {},
}

/// The details of a run that was refused.
#[derive(Serialize)]
pub struct Refusals<'a> {
    pub refusals: Vec<RefusalRow<'a>>,
    pub omitted: usize,
}

#[derive(Serialize)]
pub struct RefusalRow<'a> {
    code: &'a Code,
    path: &'a str,
    line: Option<u64>,
    message: &'a str,
}

impl<'a> From<&'a Diagnostic> for RefusalRow<'a> {
    fn from(fault: &'a Diagnostic) -> Self {
        Self { code: &fault.code, path: &fault.path, line: fault.line, message: &fault.sentence }
    }
}

/// The details of a workflow that is not well formed.
#[derive(Serialize)]
pub struct FaultList<List> {
    pub faults: List,
}

/// The details of a run that fails `run verify`.
#[derive(Serialize)]
pub struct FileProblems<'a> {
    pub problems: Vec<FileProblem<'a>>,
}

#[derive(Serialize)]
pub struct FileProblem<'a> {
    pub path: &'a str,
    pub problem: &'a str,
}
