//! Loading a workflow's own wasm, all of it on one clock.

use std::time::{Duration, Instant};

use lockgate_assembly::Program;
use lockgate_sandbox::{Guest, Limit, World};
use lockgate_source::{Code, Diagnostic};

use super::runnable::not_runnable;
use crate::engine::{Engine, MAX_WASM_BYTES};
use crate::error::StartError;
use crate::helper::HelperError;
use crate::observer::Observer;

pub(super) struct Compiler<'a> {
    pub engine: &'a Engine,
    pub observer: &'a dyn Observer,
    pub start: Instant,
    pub time: Duration,
}

impl Compiler<'_> {
    pub fn time_left(&self) -> Duration {
        self.time.saturating_sub(self.start.elapsed())
    }

    pub fn load(&self, program: &Program) -> Result<Guest, StartError> {
        let too_much = |sentence| Diagnostic::new(Code::LimitExceeded, &program.path, sentence);
        let wasm = &program.file.bytes;
        if wasm.len() > MAX_WASM_BYTES {
            return Err(too_much("It passes the limit of 128 MiB for a .wasm file.".into()).into());
        }
        let on_compile = || self.observer.compiling(&program.path);
        let loaded = self.engine.foreign(wasm, self.time_left(), &Default::default(), on_compile);
        let diagnostic = match loaded {
            Ok(guest) if can_be(program, &guest) => return Ok(guest),
            Ok(_) => not_runnable(program, wrong_world(program.is_gate())),
            Err(HelperError::Rejected(reason)) => not_runnable(program, rebuild_advice(&reason)),
            Err(HelperError::Host(error)) => return Err(StartError::Host(error.into())),
            Err(HelperError::TimedOut) => {
                too_much(format!("It passed {}.", compile_limit(self.time)))
            }
            Err(error) => too_much(format!("Compiling it {error}.")),
        };
        Err(diagnostic.into())
    }
}

/// Whether `guest` implements a world that `program` can be run as.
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
