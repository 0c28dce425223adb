//! What a stage's guests can start: the shell's programs, the operator's interpreters,
//! `.wasm` files, and native commands.

use std::sync::Arc;
use std::time::Duration;

use lockgate_record::{Event, UNSAFE_EXEC_WARNING};
use lockgate_sandbox::fs::Permission;
use lockgate_sandbox::programs::{Finished, Inputs, Launched, Launcher};
use lockgate_sandbox::{Builtin, Call, CallOutcome, Guest, Limit, Preopens};

use super::native::{NativeCaller, unconfined};
use super::slots::Role;
use crate::grants::command_line;
use crate::guests::LaunchError;

pub(super) struct StageLauncher(pub Arc<NativeCaller>);

#[async_trait::async_trait]
impl Launcher for StageLauncher {
    fn interpreters(&self) -> Vec<String> {
        self.0.run.guests.lazy.interpreter_names()
    }

    fn native_commands(&self) -> Vec<Vec<String>> {
        let granted = self.0.run.granted.unconfined.commands.iter();
        granted.filter(|_| self.0.role != Role::Worker).cloned().collect()
    }

    fn native_programs(&self) -> Vec<String> {
        self.0.run.natives.names.clone()
    }

    async fn launch(&self, call: Call, argv: Vec<String>, inputs: Inputs) -> Launched {
        if self.native_commands().contains(&argv) {
            return without_guest(self.run_unconfined(call, &argv, &inputs).await);
        }
        let name = argv.first().map_or("", String::as_str);
        if self.0.run.natives.has(name) {
            return without_guest(self.0.clone().run(call, argv, inputs).await);
        }
        // After one of the shell's programs comes the name that it is to run under.
        let arguments = &argv[usize::from(Builtin::program(name).is_some())..];
        match self.find(&call, name).await {
            Ok((guest, preopens)) => guest.pipe(&call, arguments, inputs, preopens).await,
            Err(error) => without_guest(Err(error)),
        }
    }
}

impl StageLauncher {
    async fn find(&self, call: &Call, name: &str) -> Result<(Guest, Preopens), LaunchError> {
        let lazy = self.0.run.guests.lazy.clone();
        if let Some(program) = Builtin::program(name) {
            return Ok((lazy.builtin(program).await?, Preopens::Root));
        } else if !name.contains('/') {
            return Ok((lazy.interpreter(name).await?, Preopens::Root));
        }
        let file = call.file(name).map_err(LaunchError::cannot_start)?;
        Ok((lazy.command(file, &self.0.run.budget).await?, Preopens::EachMount))
    }

    async fn run_unconfined(
        &self,
        call: Call,
        argv: &[String],
        inputs: &Inputs,
    ) -> Result<Finished, LaunchError> {
        call.journal.note_grant(Permission::NativeCommand, command_line(argv));
        let event =
            Event::UnsafeExec { command: argv.to_vec(), warning: UNSAFE_EXEC_WARNING.into() };
        self.0.log.record(event).map_err(LaunchError::cannot_start)?;
        unconfined::run(&self.0.run, call, argv, inputs).await.map_err(|error| {
            error.downcast::<Limit>().map_or_else(LaunchError::cannot_start, LaunchError::from)
        })
    }
}

/// An ending that no guest came to.
fn without_guest(ended: Result<Finished, LaunchError>) -> Launched {
    let result = match ended {
        Ok(finished) => Ok(Ok(finished)),
        Err(LaunchError::CannotStart(reason)) => Ok(Err(reason)),
        Err(LaunchError::Halted(halt)) => Err(halt),
    };
    CallOutcome { result, printed: Vec::new(), elapsed: Duration::ZERO }
}
