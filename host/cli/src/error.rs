//! How a command fails: for people, and as the format's JSON error.

use std::fmt::Display;

use clap::error::ErrorKind;
use lockgate_flowfile::FlowDiagnosticJson;
use lockgate_runtime::StartError;
use lockgate_source::Diagnostic;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use crate::json::error::{
    ErrorBody, ErrorCode, ErrorDetails, ErrorDocument, FaultList, RefusalRow, Refusals,
};
use crate::text;

const MAX_REFUSALS: usize = 20;

pub struct Error {
    code: ErrorCode,
    cause: &'static str,
    pub message: String,
    details: Option<Box<RawValue>>,
}

impl Error {
    fn new(code: ErrorCode, cause: &'static str, message: impl Display) -> Self {
        Self { code, cause, message: format!("{message:#}"), details: None }
    }

    pub fn nothing_found(cause: &'static str, message: impl Display) -> Self {
        Self::new(ErrorCode::StateNotReached, cause, message)
    }

    pub fn request(cause: &'static str, message: impl Display) -> Self {
        Self::new(ErrorCode::RequestInvalid, cause, message)
    }

    pub fn cursor() -> Self {
        let message = "--after takes the cursor that the page before it gave.";
        Self::new(ErrorCode::CursorInvalid, "cursor-invalid", message)
    }

    pub fn home(error: anyhow::Error) -> Self {
        Self::new(ErrorCode::HomeInvalid, "home-invalid", format!("error: {error:#}"))
    }

    pub fn dependency(cause: &'static str, message: impl Display) -> Self {
        Self::new(ErrorCode::DependencyFailed, cause, format!("error: {message:#}"))
    }

    pub fn io(error: std::io::Error) -> Self {
        Self::dependency("io-failed", error)
    }

    pub fn integrity(cause: &'static str, message: impl Display) -> Self {
        Self::new(ErrorCode::IntegrityFailed, cause, format!("error: {message:#}"))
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
        let details = Refusals {
            refusals: faults.iter().take(MAX_REFUSALS).map(RefusalRow::from).collect(),
            omitted: faults.len().saturating_sub(MAX_REFUSALS),
        };
        Self::request("run-refused", listed(&faults)).with_details(details)
    }

    pub fn assembly_invalid(faults: Vec<Diagnostic>) -> Self {
        Self::request("assembly-invalid", listed(&faults)).with_details(FaultList { faults })
    }

    pub fn flow_invalid(faults: Vec<Diagnostic>) -> Self {
        let lines = faults.iter().map(|fault| {
            let line = fault.line.map(|line| format!(":{line}")).unwrap_or_default();
            let place =
                text::one_line(&format!("{}  {}{line}  {}", fault.code, fault.path, fault.at));
            format!("{}\n{}", place.trim_end(), text::indented(&fault.sentence))
        });
        let message = lines.collect::<Vec<_>>().join("\n");
        Self::request("flow-invalid", message)
            .with_details(FaultList { faults: FlowDiagnosticJson::list(&faults) })
    }

    pub fn with_details(self, details: impl Serialize) -> Self {
        Self { details: to_raw_value(&details).ok(), ..self }
    }

    pub fn exit(&self) -> u8 {
        match self.code {
            ErrorCode::StateNotReached => 1,
            ErrorCode::RequestInvalid | ErrorCode::CursorInvalid | ErrorCode::HomeInvalid => 2,
            ErrorCode::DependencyFailed => 4,
            ErrorCode::IntegrityFailed => 5,
        }
    }

    /// The error as `--json` prints it, for the command `operation`.
    pub fn document<'a>(&'a self, operation: &'a str) -> ErrorDocument<'a> {
        let is_listed = self.details.is_some() && self.code == ErrorCode::RequestInvalid;
        ErrorDocument::from(ErrorBody {
            code: self.code,
            operation,
            cause: self.cause,
            message: if is_listed { "The request is refused; see details." } else { &self.message },
            retryable: false,
            details: self.details.as_deref().map_or(ErrorDetails::Empty {}, ErrorDetails::Given),
        })
    }
}

/// Lists each fault as `code  path:line` over its sentence. Neighbours share a sentence that is the
/// same.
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
