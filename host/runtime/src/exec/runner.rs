//! The one runner of a workflow's own programs: gates, hooks, program stages and a flow's checks.

use std::time::Duration;

use lockgate_assembly::{Program, ProgramKind};
use lockgate_record::{REASON_BYTES, excerpt};
use lockgate_sandbox::plugin::Verdict;
use lockgate_sandbox::{Call, Halt, Preopens, World};

use super::stage_context::StageContext;
use crate::failure::Outcome;

pub(crate) const BLOCKED: u8 = 75;

/// How a program ended.
pub(crate) struct Ended {
    exit: Result<u8, Halt>,
    /// All that it printed, and then a typed gate's text.
    pub capture: Vec<u8>,
    /// Where in the capture its reason starts.
    reason_from: usize,
}

/// Why a program's ending is no verdict, with a sentence that says so and quotes it.
pub(crate) enum NoVerdict {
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
        let (guests, output) = (&self.shared.guests, self.slots.output_path());
        let ended = if let ProgramKind::Script { interpreter, options } = &program.kind {
            let words = [interpreter].into_iter().chain(options).cloned();
            let words: Vec<String> = words.chain([script.into()]).chain(output).collect();
            Ended::exited(guests.interpreter(interpreter)?.run(call, &words, Preopens::Root).await)
        } else if guests.component(program)?.implements(World::Gate) && program.is_gate() {
            Ended::judged(guests.component(program)?.judge(call, &output.unwrap_or_default()).await)
        } else {
            let words: Vec<String> = [program.name.clone()].into_iter().chain(output).collect();
            Ended::exited(guests.component(program)?.run(call, &words, Preopens::EachMount).await)
        };
        // A verdict's guest works on a fork of the view, with a journal of its own.
        if !std::sync::Arc::ptr_eq(&call.journal, &self.slots.journal) {
            self.slots.journal.absorb(&call.journal);
        }
        Ok(ended)
    }

    /// The exit code of `program`, if that is a verdict. It fails if the whole run must end.
    pub fn verdict(
        &self,
        program: &Program,
        ended: &Ended,
        timeout: Duration,
    ) -> Outcome<Result<u8, NoVerdict>> {
        let sentence = |how: String| {
            let printed = excerpt(&ended.capture, REASON_BYTES / 2);
            format!("{} {how}.\n{printed}", program.path).trim_end().to_owned()
        };
        if let Err(halt) = &ended.exit {
            self.log.run.propagate_fatal(halt)?;
        }
        Ok(match &ended.exit {
            Ok(code @ (126 | 127)) => {
                Err(NoVerdict::Broke(sentence(format!("could not run (exit {code})"))))
            }
            Ok(code) => Ok(*code),
            Err(halt @ Halt::TimedOut) => {
                let how = format!("{halt}: `timeout` is {} s", timeout.as_secs());
                Err(NoVerdict::TimedOut(sentence(how)))
            }
            Err(halt) => Err(NoVerdict::Broke(sentence(halt.to_string()))),
        })
    }
}

impl Ended {
    fn exited(outcome: lockgate_sandbox::Outcome<u8>) -> Self {
        Self { exit: outcome.result, capture: outcome.printed, reason_from: 0 }
    }

    /// A typed gate's ending, in the terms of a command's.
    fn judged(outcome: lockgate_sandbox::Outcome<Verdict>) -> Self {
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

    /// `None` if it was halted.
    pub fn code(&self) -> Option<u8> {
        self.exit.as_ref().ok().copied()
    }

    pub fn reason(&self) -> &[u8] {
        &self.capture[self.reason_from..]
    }
}
