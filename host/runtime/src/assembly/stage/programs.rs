//! A stage's gates, hooks and program, and what each way of ending means for each.

use lockgate_assembly::{Program, ProgramKind};
use lockgate_record::{Cause, Event, Ran};
use lockgate_sandbox::Call;
use lockgate_sandbox::fs::{Access, File, Mount, Overlay};

use super::visit::StageVisit;
use crate::exec::{BLOCKED, Ended, ProgramVerdict, Role};
use crate::failure::{Failure, Outcome};

const SCRIPT_FOLDER: &str = "/script";

pub(super) struct GateVerdict {
    pub passed: bool,
    /// What the gate said.
    pub text: Vec<u8>,
}

/// Runs one of `all` the gates. A gate that is blocked, or that gives no verdict, fails the stage.
pub(super) async fn gate(
    visit: &StageVisit<'_>,
    gate: &Program,
    all: &[Program],
) -> Outcome<GateVerdict> {
    let file = gate.path.clone();
    let sha256 = gate.sha256.clone();
    visit.log.record(Event::GateStart { file: file.clone(), sha256: sha256.clone() })?;
    let call = call_for(visit, gate, Role::Gate)?;
    let ended = execute(visit, gate, &call).await?;
    // Its capture goes by its name without the extension, unless another gate's would too.
    let stem = |gate: &Program| gate.name.split('.').next().unwrap_or_default().to_owned();
    let is_unique = all.iter().filter(|other| stem(other) == stem(gate)).count() == 1;
    let name = if is_unique { stem(gate) } else { gate.name.clone() };
    let Ran { exit, capture, .. } = keep(visit, &format!("checks/{name}"), gate, &ended)?;
    let check = "gate".into();
    let file = Some(file);
    let sha256 = Some(sha256);
    visit.log.record(Event::Check { check, file, exit, capture, sha256 })?;
    match exit_code(visit, gate, &ended)? {
        BLOCKED if !ended.reason().is_empty() => {
            Err(Failure::quoting(Cause::Blocked, ended.reason()))
        }
        code => Ok(GateVerdict { passed: code == 0, text: ended.reason().to_vec() }),
    }
}

pub(super) async fn stage_program(visit: &StageVisit<'_>, program: &Program) -> Outcome<()> {
    let ended = execute(visit, program, &call_for(visit, program, Role::Worker)?).await?;
    let ran = keep(visit, "program", program, &ended)?;
    visit.log.record(Event::Program { file: program.path.clone(), ran })?;
    match exit_code(visit, program, &ended) {
        Ok(0) => Ok(()),
        Ok(BLOCKED) if !ended.reason().is_empty() => {
            Err(Failure::quoting(Cause::Blocked, ended.reason()))
        }
        Ok(code) => Err(rejection(program, &ended, code)),
        // The program stands where the agent would, so running out of time is the work's failure.
        Err(failure) if failure.ending.cause == Cause::Timeout => Err(failure.with_exit(1)),
        Err(failure) => Err(failure),
    }
}

pub(super) async fn before_hook(visit: &StageVisit<'_>, hook: &Program) -> Outcome<()> {
    run_hook(visit, "before", hook, call_for(visit, hook, Role::Before)?).await
}

pub(super) async fn success_hook(visit: &StageVisit<'_>, hook: &Program) -> Outcome<()> {
    run_hook(visit, "success", hook, call_for(visit, hook, Role::After)?).await
}

/// However this hook ends, the stage's ending stands.
pub(super) async fn failure_hook(visit: &StageVisit<'_>, hook: &Program, failure: &Failure) {
    let run = async {
        let mut call = call_for(visit, hook, Role::After)?;
        call.env.push(("CAUSE".into(), failure.ending.cause.to_string()));
        if let Some(text) = &failure.captured {
            let path = mount_file(
                visit,
                &mut call,
                "/reason",
                "reason.txt",
                &File::from_bytes(text.clone()),
            )?;
            call.env.push(("REASON".into(), path));
        }
        run_hook(visit, "failure", hook, call).await
    };
    let _ = run.await;
}

async fn run_hook(visit: &StageVisit<'_>, name: &str, hook: &Program, call: Call) -> Outcome<()> {
    let ended = execute(visit, hook, &call).await?;
    let ran = keep(visit, &format!("hooks/{name}"), hook, &ended)?;
    visit.log.record(Event::Hook { hook: name.into(), ran })?;
    match exit_code(visit, hook, &ended)? {
        0 => Ok(()),
        code => Err(rejection(hook, &ended, code)),
    }
}

fn call_for(visit: &StageVisit, program: &Program, role: Role) -> Outcome<Call> {
    let mut call = visit.program_call(&program.name, visit.timeout(), role)?;
    if let ProgramKind::Script { .. } = program.kind {
        mount_file(
            visit,
            &mut call,
            SCRIPT_FOLDER,
            &program.name,
            &File::from_bytes(program.file.bytes.clone()),
        )?;
    }
    Ok(call)
}

/// Gives `call` one more file to read, and returns its guest path.
fn mount_file(
    visit: &StageVisit,
    call: &mut Call,
    at: &str,
    name: &str,
    file: &File,
) -> Outcome<String> {
    let tree = Overlay::empty(&visit.run.files.disk);
    tree.add(name, file)?;
    call.mounts.push(Mount::new(at, &tree, Access::Read));
    Ok(format!("{at}/{name}"))
}

async fn execute(visit: &StageVisit<'_>, program: &Program, call: &Call) -> Outcome<Ended> {
    visit.run_program(program, call, &format!("{SCRIPT_FOLDER}/{}", program.name)).await
}

fn keep(visit: &StageVisit, name: &str, program: &Program, ended: &Ended) -> Outcome<Ran> {
    let capture = visit.log.capture(name, &ended.capture)?;
    Ok(Ran { exit: ended.code(), capture, sha256: program.sha256.clone() })
}

/// The exit code, unless the guest broke, ran out of time or was stopped.
fn exit_code(visit: &StageVisit, program: &Program, ended: &Ended) -> Outcome<u8> {
    let failure = match visit.verdict(program, ended, visit.timeout())? {
        ProgramVerdict::Exited(code) => return Ok(code),
        ProgramVerdict::TimedOut(sentence) => Failure::new(Cause::Timeout, sentence),
        ProgramVerdict::Broke(sentence) => Failure::fault(sentence),
    };
    Err(failure.with_exit(2).capturing(&ended.capture))
}

fn rejection(program: &Program, ended: &Ended, code: u8) -> Failure {
    match ended.reason() {
        [] => Failure::new(Cause::Rejected, format!("{} exited with code {code}.", program.path)),
        text => Failure::quoting(Cause::Rejected, text),
    }
}
