//! Running a gate, a hook or a stage's program, and what each way of ending means for each.

use lockgate_assembly::{Program, ProgramKind};
use lockgate_record::{Cause, Event, Ran};
use lockgate_sandbox::fs::{Access, File, Mount, Tree};
use lockgate_sandbox::plugin::Verdict;
use lockgate_sandbox::{Call, Halt, Preopens, World};

use super::slots::Role;
use super::visit::Visit;
use crate::excerpt::{REASON_BYTES, excerpt};
use crate::failure::{Failure, Outcome};

const BLOCKED: u8 = 75;

/// How a guest ended.
struct Ended {
    exit: Result<u8, Halt>,
    /// All that it printed, and then a typed gate's text.
    capture: Vec<u8>,
    /// Where in the capture its reason starts.
    reason_from: usize,
}

/// Runs one of `all` the gates. Returns whether it passed the work, and what it said.
pub(super) async fn gate(
    visit: &Visit<'_>,
    gate: &Program,
    all: &[Program],
) -> Outcome<(bool, Vec<u8>)> {
    let (file, sha256) = (gate.path.clone(), gate.sha256.clone());
    visit.log.record(Event::GateStart { file: file.clone(), sha256: sha256.clone() })?;
    let call = call_for(visit, gate, Role::Gate)?;
    let ended = execute(visit, gate, &call).await?;
    visit.slots.journal.absorb(&call.journal);
    // Its capture goes by its name without the extension, unless another gate's would too.
    let stem = |gate: &Program| gate.name.split('.').next().unwrap_or_default().to_owned();
    let is_unique = all.iter().filter(|other| stem(other) == stem(gate)).count() == 1;
    let name = if is_unique { stem(gate) } else { gate.name.clone() };
    let Ran { exit, capture, .. } = ended.keep(visit, &format!("checks/{name}"), gate)?;
    let (check, file, sha256) = ("gate".into(), Some(file), Some(sha256));
    visit.log.record(Event::Check { check, file, exit, capture, sha256 })?;
    match ended.verdict(visit, gate)? {
        BLOCKED if !ended.reason().is_empty() => {
            Err(Failure::quoting(Cause::Blocked, ended.reason()))
        }
        code => Ok((code == 0, ended.reason().to_vec())),
    }
}

pub(super) async fn stage_program(visit: &Visit<'_>, program: &Program) -> Outcome<()> {
    let ended = execute(visit, program, &call_for(visit, program, Role::Worker)?).await?;
    let ran = ended.keep(visit, "program", program)?;
    visit.log.record(Event::Program { file: program.path.clone(), ran })?;
    match ended.verdict(visit, program) {
        Ok(0) => Ok(()),
        Ok(BLOCKED) if !ended.reason().is_empty() => {
            Err(Failure::quoting(Cause::Blocked, ended.reason()))
        }
        Ok(code) => Err(ended.rejection(program, code)),
        // The program stands where the agent would, so running out of time is the work's failure.
        Err(failure) if failure.ending.cause == Cause::Timeout => Err(failure.with_exit(1)),
        Err(failure) => Err(failure),
    }
}

pub(super) async fn before_hook(visit: &Visit<'_>, hook: &Program) -> Outcome<()> {
    run_hook(visit, "before", hook, call_for(visit, hook, Role::Before)?).await
}

pub(super) async fn success_hook(visit: &Visit<'_>, hook: &Program) -> Outcome<()> {
    run_hook(visit, "success", hook, call_for(visit, hook, Role::After)?).await
}

/// However this hook ends, the stage's ending stands.
pub(super) async fn failure_hook(visit: &Visit<'_>, hook: &Program, failure: &Failure) {
    let run = async {
        let mut call = call_for(visit, hook, Role::After)?;
        call.env.push(("CAUSE".into(), failure.ending.cause.to_string()));
        if let Some(words) = &failure.captured {
            let path = mount_file(
                visit,
                &mut call,
                "/reason",
                "reason.txt",
                &File::from_bytes(words.clone()),
            )?;
            call.env.push(("REASON".into(), path));
        }
        run_hook(visit, "failure", hook, call).await
    };
    let _ = run.await;
}

async fn run_hook(visit: &Visit<'_>, name: &str, hook: &Program, call: Call) -> Outcome<()> {
    let ended = execute(visit, hook, &call).await?;
    let ran = ended.keep(visit, &format!("hooks/{name}"), hook)?;
    visit.log.record(Event::Hook { hook: name.into(), ran })?;
    match ended.verdict(visit, hook)? {
        0 => Ok(()),
        code => Err(ended.rejection(hook, code)),
    }
}

fn call_for(visit: &Visit, program: &Program, role: Role) -> Outcome<Call> {
    let mut call = visit.program_call(&program.name, visit.timeout(), role)?;
    if let ProgramKind::Script { .. } = program.kind {
        mount_file(
            visit,
            &mut call,
            "/script",
            &program.name,
            &File::from_bytes(program.file.bytes.clone()),
        )?;
    }
    Ok(call)
}

/// Gives `call` one more file to read, and returns its guest path.
fn mount_file(
    visit: &Visit,
    call: &mut Call,
    at: &str,
    name: &str,
    file: &File,
) -> Outcome<String> {
    let tree = Tree::empty(&visit.log.run.space);
    tree.add(name, file)?;
    call.mounts.push(Mount::new(at, &tree, Access::Read));
    Ok(format!("{at}/{name}"))
}

async fn execute(visit: &Visit<'_>, program: &Program, call: &Call) -> Outcome<Ended> {
    let (guests, output) =
        (&visit.flow.shared.guests, visit.slots.output_path().unwrap_or_default());
    let outcome = if let ProgramKind::Script { interpreter, options } = &program.kind {
        let script = format!("/script/{}", program.name);
        let arguments = [std::slice::from_ref(interpreter), options, &[script, output]].concat();
        guests.interpreter(interpreter)?.run(call, &arguments, Preopens::Root).await
    } else if guests.component(program)?.implements(World::Gate) && program.is_gate() {
        let outcome = guests.component(program)?.judge(call, &output).await;
        return Ok(Ended::judged(outcome.result, outcome.printed));
    } else {
        guests
            .component(program)?
            .run(call, &[program.name.clone(), output], Preopens::EachMount)
            .await
    };
    Ok(Ended { exit: outcome.result, capture: outcome.printed, reason_from: 0 })
}

impl Ended {
    /// A typed gate's ending, in the terms of a command's.
    fn judged(verdict: Result<Verdict, Halt>, mut capture: Vec<u8>) -> Self {
        let (code, text) = match verdict {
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

    fn reason(&self) -> &[u8] {
        &self.capture[self.reason_from..]
    }

    fn keep(&self, visit: &Visit, name: &str, program: &Program) -> Outcome<Ran> {
        let capture = visit.log.capture(name, &self.capture)?;
        Ok(Ran { exit: self.exit.as_ref().ok().copied(), capture, sha256: program.sha256.clone() })
    }

    /// The exit code, unless the guest broke, ran out of time or was stopped.
    fn verdict(&self, visit: &Visit, program: &Program) -> Outcome<u8> {
        self.exit.as_ref().err().map_or(Ok(()), |halt| visit.log.run.outlive(halt))?;
        let (cause, how) = match &self.exit {
            Ok(code @ (126 | 127)) => (Cause::Fault, format!("could not run (exit {code})")),
            Ok(code) => return Ok(*code),
            Err(halt @ Halt::TimedOut) => {
                (Cause::Timeout, format!("{halt}: `timeout` is {} s", visit.timeout().as_secs()))
            }
            Err(halt) => (Cause::Fault, halt.to_string()),
        };
        let printed = excerpt(&self.capture, REASON_BYTES / 2);
        let reason = format!("{} {how}.\n{printed}", program.path);
        Err(Failure::new(cause, reason.trim_end()).with_exit(2).capturing(&self.capture))
    }

    fn rejection(&self, program: &Program, code: u8) -> Failure {
        match self.reason() {
            [] => {
                Failure::new(Cause::Rejected, format!("{} exited with code {code}.", program.path))
            }
            words => Failure::quoting(Cause::Rejected, words),
        }
    }
}
