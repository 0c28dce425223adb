//! The one runner of a workflow's own programs: gates, hooks, program stages and a flow's checks.
//! [`StageContext::verdict`] decides whether the way that one ended is a verdict.

use std::time::Duration;

use lockgate_assembly::{Program, ProgramKind};
use lockgate_record::{REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::Verdict;
use lockgate_sandbox::programs::{Inputs, Launcher};
use lockgate_sandbox::{Call, Halt, Preopens, World};

use super::stage_context::StageContext;
use crate::bounded::bounded;
use crate::failure::Outcome;

/// The exit code by which a gate or a program says that the work is blocked.
pub(crate) const BLOCKED: u8 = 75;
/// The exit codes by which a shell says that a program could not be started.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// How a program ended.
pub(crate) struct Ended {
    exit: Result<u8, Halt>,
    /// All that it printed, and then a typed gate's text.
    pub capture: Vec<u8>,
    /// Where in the capture its reason starts.
    reason_from: usize,
}

/// What a program's ending means. One that is no verdict has a sentence that says so and quotes it.
pub(crate) enum ProgramVerdict {
    /// The program decided, with this exit code: 0 passes, [`BLOCKED`] blocks, and any other rejects.
    Exited(u8),
    TimedOut(String),
    /// It could not run, crashed or passed a limit.
    Broke(String),
}

impl StageContext {
    /// Runs `program` in `call`. A script is at the guest path `script`. Its argument is `$OUTPUT`, if there is one.
    pub async fn run_program(
        &self,
        program: &Program,
        call: &Call,
        script: &str,
    ) -> Outcome<Ended> {
        let guests = &self.run.guests;
        let output = self.slots.output_path();
        let ended = if let ProgramKind::Script { interpreter, options } = &program.kind {
            let argv = [interpreter].into_iter().chain(options).cloned();
            let argv: Vec<String> = argv.chain([script.into()]).chain(output).collect();
            match call.launcher.as_ref().filter(|_| self.run.natives.interprets(program)) {
                Some(launcher) => self.run_native_script(&**launcher, call, argv).await,
                None => Ended::exited(
                    guests.interpreter(interpreter)?.run(call, &argv, Preopens::Root).await,
                ),
            }
        } else if guests.component(program)?.implements(World::Gate) && program.is_gate() {
            Ended::judged(guests.component(program)?.judge(call, &output.unwrap_or_default()).await)
        } else {
            let argv: Vec<String> = [program.name.clone()].into_iter().chain(output).collect();
            Ended::exited(guests.component(program)?.run(call, &argv, Preopens::EachMount).await)
        };
        // A verdict's guest works on a fork of the view, with a journal of its own.
        if !std::sync::Arc::ptr_eq(&call.journal, &self.slots.journal) {
            self.slots.journal.absorb(&call.journal);
        }
        Ok(ended)
    }

    /// Runs a script whose interpreter is a granted program.
    async fn run_native_script(
        &self,
        launcher: &dyn Launcher,
        call: &Call,
        argv: Vec<String>,
    ) -> Ended {
        let inputs = Inputs::for_program(Default::default()).with_joined_output(true);
        let launch = launcher.launch(call.clone(), argv, inputs.clone());
        let ended = bounded(launch, call.timeout, &self.run.budget.stop).await;
        let (exit, capture) = match ended.result.and_then(|launched| launched.result) {
            Ok(Ok(finished)) => (Ok(finished.code), finished.stdout),
            Ok(Err(why)) => (Ok(CANNOT_RUN), why.into()),
            Err(halt) => (Err(halt), inputs.take_left_output()),
        };
        Ended { exit, capture, reason_from: 0 }
    }

    /// Decides what the way that `program` ended means. It fails if the whole run must end.
    pub fn verdict(
        &self,
        program: &Program,
        ended: &Ended,
        timeout: Duration,
    ) -> Outcome<ProgramVerdict> {
        tracing::debug!(
            stage = self.log.name(),
            program = program.path,
            exit = ended.code(),
            "a program ended"
        );
        let sentence = |how: String| {
            let printed = excerpt(&ended.capture, REASON_BYTES / 2);
            format!("{} {how}.\n{printed}", program.path).trim_end().to_owned()
        };
        if let Err(halt) = &ended.exit {
            self.run.budget.propagate_fatal(halt)?;
        }
        Ok(match &ended.exit {
            Ok(CANNOT_RUN) => ProgramVerdict::Broke(sentence("could not run (exit 126)".into())),
            Ok(NOT_FOUND) => ProgramVerdict::Broke(
                sentence("could not run (exit 127)".into())
                    + "\nIf it lacks a program that this machine has, add --allow-exec PROGRAM.",
            ),
            Ok(code) => ProgramVerdict::Exited(*code),
            Err(halt @ Halt::TimedOut) => {
                let how = format!("{halt}: `timeout` is {} s", timeout.as_secs());
                ProgramVerdict::TimedOut(sentence(how))
            }
            Err(halt) => ProgramVerdict::Broke(sentence(halt.to_string())),
        })
    }
}

impl Ended {
    fn exited(outcome: lockgate_sandbox::CallOutcome<u8>) -> Self {
        Self { exit: outcome.result, capture: outcome.printed, reason_from: 0 }
    }

    /// A typed gate's ending, in the terms of a command's.
    fn judged(outcome: lockgate_sandbox::CallOutcome<Verdict>) -> Self {
        let mut capture = outcome.printed;
        let (code, text) = match outcome.result {
            Ok(Verdict::Pass) => (0, String::new()),
            Ok(Verdict::Reject(text)) => (1, text),
            Ok(Verdict::Blocked(text)) if text.is_empty() => {
                (BLOCKED, "No reason was given.".into())
            }
            Ok(Verdict::Blocked(text)) => (BLOCKED, text),
            Err(halt) => return Self { exit: Err(halt), capture, reason_from: 0 },
        };
        let reason_from = capture.len();
        capture.extend(text.into_bytes());
        Self { exit: Ok(code), capture, reason_from }
    }

    /// The exit code, or `None` if the program was halted.
    pub fn code(&self) -> Option<u8> {
        self.exit.as_ref().ok().copied()
    }

    pub fn reason(&self) -> &[u8] {
        &self.capture[self.reason_from..]
    }
}
