//! A `check` node: its program runs as a gate does, and gives a report.

use std::time::Duration;

use lockgate_assembly::{Edition, ProgramKind};
use lockgate_flowfile::ErrorKind;
use lockgate_record::{Event, WORKSPACE};
use serde_json::json;

use super::error::{NodeResult, failed};
use super::reuse::PriorVisits;
use super::sandboxed::SandboxExecutor;
use crate::exec::{ProgramVerdict, Role, StageContext};
use crate::failure::Failure;

/// A report has the last bytes of what the check printed.
const REPORT_BYTES: usize = 8000;

impl SandboxExecutor {
    pub(super) async fn check(
        &self,
        stage: &StageContext,
        script: &str,
        timeout: Duration,
    ) -> NodeResult {
        let program = self
            .job
            .checks
            .get(script)
            .ok_or_else(|| Failure::fault(format!("{script} was not read at launch.")))?;
        let call = stage.program_call(script, timeout, Role::Gate)?;
        let path = format!("{WORKSPACE}/{}", program.name);
        // The fork gets the script as it was at launch, in its own place, which it may look around from.
        if let ProgramKind::Script { .. } = program.kind
            && let Err(error) = call.mount_table().restore_file(&path, &*program.file.bytes, None)
        {
            let message = format!("{script} cannot be put in place: {error}.");
            return failed(ErrorKind::Unavailable, message);
        }
        let ended = stage.run_program(program, &call, &path).await?;
        let capture = stage.log.capture("checks/check", &ended.capture)?;
        let exit = ended.code();
        stage.log.record(Event::Check {
            check: "check".into(),
            file: Some(script.into()),
            exit,
            capture,
            sha256: Some(program.sha256.clone()),
        })?;
        let passed = match stage.verdict(program, &ended, timeout)? {
            ProgramVerdict::Exited(code) => code == 0,
            ProgramVerdict::Broke(_) if exit.is_some() && self.was_red(stage) => false,
            ProgramVerdict::Broke(message) => {
                return failed(ErrorKind::Unavailable, message);
            }
            ProgramVerdict::TimedOut(message) => {
                return failed(ErrorKind::Timeout, message);
            }
        };
        let report = &ended.capture[ended.capture.len().saturating_sub(REPORT_BYTES)..];
        Ok(json!({ "passed": passed, "report": String::from_utf8_lossy(report) }))
    }

    /// Whether this replays a run of the first edition, which took a check that could not run for a red one.
    fn was_red(&self, stage: &StageContext) -> bool {
        let has_no_error = |prior: &PriorVisits| prior.error(&stage.log.at.stage).is_none();
        self.job.edition < Edition::SECOND && self.job.prior.as_ref().is_some_and(has_no_error)
    }
}
