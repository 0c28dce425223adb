//! What a stage's guests can start: the shell's programs, the operator's interpreters,
//! `.wasm` files, and native commands.

use std::sync::Arc;
use std::time::Duration;

use lockgate_record::{Event, UNSAFE_EXEC_WARNING};
use lockgate_sandbox::programs::{Finished, Inputs, Launched, Launcher};
use lockgate_sandbox::{Builtin, Call, Guest, Halt, Outcome, Preopens};

use super::native;
use super::slots::Role;
use crate::grants::command_line;
use crate::log::StageLog;
use crate::run::RunContext;

pub(crate) struct StageLauncher {
    pub shared: Arc<RunContext>,
    pub log: StageLog,
    pub role: Role,
}

#[async_trait::async_trait]
impl Launcher for StageLauncher {
    fn interpreters(&self) -> Vec<String> {
        self.shared.guests.lazy.interpreter_names()
    }

    fn native_commands(&self) -> Vec<Vec<String>> {
        let granted = self.shared.granted.native.commands.iter();
        granted.filter(|_| self.role != Role::Worker).cloned().collect()
    }

    async fn launch(&self, call: Call, words: Vec<String>, inputs: Inputs) -> Launched {
        if self.native_commands().contains(&words) {
            return without_guest(self.run_native(call, &words, &inputs).await);
        }
        let name = words.first().map_or("", String::as_str);
        // After one of the shell's programs comes the name that it is to run under.
        let arguments = &words[usize::from(Builtin::program(name).is_some())..];
        match self.find(&call, name).await {
            Ok(Ok((guest, preopens))) => guest.pipe(&call, arguments, inputs, preopens).await,
            Ok(Err(objection)) => without_guest(Ok(Err(objection))),
            Err(halt) => without_guest(Err(halt)),
        }
    }
}

impl StageLauncher {
    async fn find(
        &self,
        call: &Call,
        name: &str,
    ) -> Result<Result<(Guest, Preopens), String>, Halt> {
        let (lazy, log) = (self.shared.guests.lazy.clone(), self.log.run.clone());
        if let Some(program) = Builtin::program(name) {
            return Ok(lazy.builtin(program, log).await.map(|guest| (guest, Preopens::Root)));
        } else if !name.contains('/') {
            return Ok(lazy.interpreter(name, log).await.map(|guest| (guest, Preopens::Root)));
        }
        Ok(match call.file(name) {
            Ok(file) => lazy.command(file, log).await?.map(|guest| (guest, Preopens::EachMount)),
            Err(error) => Err(error.to_string()),
        })
    }

    async fn run_native(
        &self,
        call: Call,
        words: &[String],
        inputs: &Inputs,
    ) -> Result<Result<Finished, String>, Halt> {
        call.journal.note_grant("--unsafe-exec", command_line(words));
        let warning = UNSAFE_EXEC_WARNING.into();
        let run = async {
            self.log.record(Event::UnsafeExec { command: words.to_vec(), warning })?;
            native::run(&self.shared, call, words, inputs).await
        };
        match run.await {
            Ok(finished) => Ok(Ok(finished.map_err(Halt::Limit)?)),
            Err(error) => Ok(Err(format!("{error:#}"))),
        }
    }
}

/// An ending that no guest came to.
fn without_guest(result: Result<Result<Finished, String>, Halt>) -> Launched {
    Outcome { result, printed: Vec::new(), elapsed: Duration::ZERO }
}
