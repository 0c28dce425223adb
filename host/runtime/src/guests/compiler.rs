//! Loading a workflow's own wasm, all of it on one clock.

use std::time::{Duration, Instant};

use lockgate_assembly::Program;
use lockgate_sandbox::{Guest, Limit, Sandbox, World};
use lockgate_source::{Code, Diagnostic};

use super::MAX_WASM_BYTES;
use super::runnable::not_runnable;
use crate::helper::{self, HelperError};
use crate::home::Home;
use crate::log::Observer;

pub(super) struct Compiler<'a> {
    pub sandbox: &'a Sandbox,
    pub home: &'a Home,
    pub observer: &'a dyn Observer,
    pub start: Instant,
    pub time: Duration,
}

impl Compiler<'_> {
    pub fn time_left(&self) -> Duration {
        self.time.saturating_sub(self.start.elapsed())
    }

    pub fn load(&self, program: &Program) -> anyhow::Result<Result<Guest, Diagnostic>> {
        let too_much =
            |sentence| Err(Diagnostic::new(Code::LimitExceeded, &program.path, sentence));
        let wasm = &program.file.bytes;
        if wasm.len() > MAX_WASM_BYTES {
            return Ok(too_much("It passes the limit of 128 MiB for a .wasm file.".into()));
        }
        let (cache, cancel) = (&self.home.cache, Default::default());
        let on_compile = || self.observer.compiling(&program.path);
        Ok(match helper::load(wasm, self.sandbox, cache, self.time_left(), &cancel, on_compile) {
            Ok(Ok(guest)) if can_be(program, &guest) => Ok(guest),
            Ok(Ok(_)) => Err(not_runnable(program, wrong_world(program.is_gate()))),
            Ok(Err(objection)) => Err(not_runnable(program, rebuild_advice(&objection))),
            Err(HelperError::Host(error)) => return Err(error.into()),
            Err(HelperError::TimedOut) => {
                too_much(format!("It passed {}.", compile_limit(self.time)))
            }
            Err(unfinished) => too_much(format!("Compiling it {unfinished}.")),
        })
    }
}

pub(super) fn can_be(program: &Program, guest: &Guest) -> bool {
    guest.implements(World::Command) || program.is_gate() && guest.implements(World::Gate)
}

pub(super) fn compile_limit(time: Duration) -> Limit {
    Limit::seconds("compiling (--max-compile-time)", time)
}

fn wrong_world(is_gate: bool) -> String {
    let wanted = if is_gate { "a WASI command or a Lockgate gate" } else { "a WASI command" };
    format!("It is not {wanted}. Build it as a program with a `main`, for wasm32-wasip2.")
}

fn rebuild_advice(error: &str) -> String {
    format!(
        "It cannot be loaded: {error}. Rebuild it for plain WASI, as with the target wasm32-wasip2."
    )
}
