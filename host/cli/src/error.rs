//! How a command fails: for people, and as the format's JSON error.

use std::fmt::Display;
use std::io::Write;

use clap::error::ErrorKind;
use lockgate_flowfile::FlowDiagnosticJson;
use lockgate_runtime::StartError;
use lockgate_source::Diagnostic;
use serde_json::{Value, json};

use crate::out::{self, Out};
use crate::text;

const MAX_REFUSALS: usize = 20;

pub struct Error {
    pub exit: u8,
    code: &'static str,
    cause: &'static str,
    pub message: String,
    details: Option<Box<Value>>,
}

impl Error {
    fn new(exit: u8, code: &'static str, cause: &'static str, message: impl Display) -> Self {
        Self { exit, code, cause, message: format!("{message:#}"), details: None }
    }

    pub fn nothing_found(cause: &'static str, message: impl Display) -> Self {
        Self::new(1, "state-not-reached", cause, message)
    }

    pub fn request(cause: &'static str, message: impl Display) -> Self {
        Self::new(2, "request-invalid", cause, message)
    }

    pub fn cursor() -> Self {
        let message = "--after takes the cursor that the page before it gave.";
        Self::new(2, "cursor-invalid", "cursor-invalid", message)
    }

    pub fn home(error: anyhow::Error) -> Self {
        Self::new(2, "home-invalid", "home-invalid", format!("error: {error:#}"))
    }

    pub fn dependency(cause: &'static str, message: impl Display) -> Self {
        Self::new(4, "dependency-failed", cause, format!("error: {message:#}"))
    }

    pub fn io(error: std::io::Error) -> Self {
        Self::dependency("io-failed", error)
    }

    pub fn integrity(cause: &'static str, message: impl Display) -> Self {
        Self::new(5, "integrity-failed", cause, format!("error: {message:#}"))
    }

    pub fn usage(error: &clap::Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand => "option-unknown",
            ErrorKind::ArgumentConflict => "option-repeated",
            ErrorKind::ValueValidation => "value-invalid",
            _ => "value-missing",
        };
        Self::request(cause, error.to_string().trim_end())
    }

    pub fn run_refused(faults: Vec<Diagnostic>) -> Self {
        let refusals = faults.iter().take(MAX_REFUSALS).map(|Diagnostic { code, path, line, sentence, .. }| {
            json!({ "code": code, "path": path, "line": line, "message": sentence })
        });
        let omitted = faults.len().saturating_sub(MAX_REFUSALS);
        let details = json!({ "refusals": refusals.collect::<Value>(), "omitted": omitted });
        Self::request("run-refused", listed(&faults)).with_details(details)
    }

    pub fn assembly_invalid(faults: Vec<Diagnostic>) -> Self {
        Self::request("assembly-invalid", listed(&faults)).with_details(json!({ "faults": faults }))
    }

    pub fn flow_invalid(faults: Vec<Diagnostic>) -> Self {
        let lines = faults.iter().map(|fault| {
            let line = fault.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place =
                text::one_line(&format!("{}  {}{line}  {}", fault.code, fault.file, fault.at));
            format!("{}\n{}", place.trim_end(), text::indented(&fault.message))
        });
        let message = lines.collect::<Vec<_>>().join("\n");
        Self::request("flow-invalid", message)
            .with_details(json!({ "faults": FlowDiagnosticJson::list(&faults) }))
    }

    pub fn with_details(self, details: Value) -> Self {
        Self { details: Some(details.into()), ..self }
    }

    /// Prints the error, and returns the exit code.
    pub fn report(self, out: &Out) -> u8 {
        let Self { exit, code, cause, message, details } = self;
        if out.json {
            let is_listed = details.is_some() && code == "request-invalid";
            let message = if is_listed { "The request is refused; see details." } else { &message };
            let error = json!({
                "code": code,
                "operation": out.operation,
                "cause": cause,
                "message": message,
                "retryable": false,
                "details": details.unwrap_or_else(|| json!({}).into()),
            });
            let line =
                out::json_line(&json!({ "schemaVersion": 1, "kind": "error", "error": error }));
            let _ = std::io::stderr().write_all(line.as_bytes());
        } else {
            out::note(&message);
        }
        exit
    }
}

/// Each fault as `code  path:line` over its sentence. Neighbours share a sentence that is the same.
fn listed(faults: &[Diagnostic]) -> String {
    let groups = faults.chunk_by(|one, next| one.sentence == next.sentence).flat_map(|group| {
        let places = group.iter().map(|fault| {
            let line = fault.line.map(|line| format!(":{line}")).unwrap_or_default();
            format!("{}  {}{line}", fault.code, text::one_line(&fault.path))
        });
        places.chain([text::indented(&group[0].sentence)])
    });
    groups.collect::<Vec<_>>().join("\n")
}

impl From<StartError> for Error {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Refused(faults) => Self::run_refused(faults),
            StartError::Flow(faults) => Self::flow_invalid(faults),
            StartError::Script(error) => Self::dependency("script-invalid", error),
            StartError::Unfit(message) => Self::request("run-unfit", message),
            StartError::Damaged(_) => Self::integrity("run-altered", error),
            StartError::Host(error) => Self::home(error),
        }
    }
}
