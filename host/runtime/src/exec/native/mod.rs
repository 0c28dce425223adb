//! A guest's call of a native program: confined for `--allow-exec`, or not for `--unsafe-exec`.

mod confined;
mod recorded;
mod slots;
pub(super) mod unconfined;

pub(super) use slots::StageNatives;

use std::sync::{Arc, OnceLock};

use lockgate_record::{Event, WORKSPACE};
use lockgate_sandbox::Call;
use lockgate_sandbox::fs::Permission;
use lockgate_sandbox::programs::{Finished, Inputs};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::slots::Role;
use crate::context::RunContext;
use crate::guests::LaunchError;
use crate::log::StageLog;
use crate::native::CopyLease;

/// What the native calls of one guest share.
pub(super) struct NativeCaller {
    pub run: Arc<RunContext>,
    pub log: StageLog,
    pub role: Role,
    /// Whether the guest was given any variable of `--env`.
    pub has_variables: bool,
    pub stage: Arc<StageNatives>,
    /// A gate has a clean copy from its first call to its end. So has a caller with the operator's
    /// variables, which settings that an agent had left in `.git` or the home could carry to it.
    pub own_copy: OnceLock<CopyLease>,
}

/// One call of a granted program.
struct Request {
    caller: Arc<NativeCaller>,
    call: Call,
    argv: Vec<String>,
    inputs: Inputs,
    /// It is cancelled when nobody waits for the call any more.
    abandoned: CancellationToken,
}

impl NativeCaller {
    /// Runs the granted program that `argv` starts with, or in a replay gives its recorded result.
    /// Dropping the future kills the command.
    pub async fn run(
        self: Arc<Self>,
        call: Call,
        argv: Vec<String>,
        inputs: Inputs,
    ) -> Result<Finished, LaunchError> {
        let abandoned = call.cancel.child_token();
        let _on_drop = abandoned.clone().drop_guard();
        let request = Request { caller: self.clone(), call, argv, inputs, abandoned };
        let name = request.argv.first().cloned().unwrap_or_default();
        request.call.journal.note_grant(Permission::NativeProgram, name.clone());
        let started = Event::NativeStart { command: request.shown_argv() };
        self.log.record(started).map_err(LaunchError::cannot_start)?;
        let Some(machine) =
            self.run.natives.machine.clone().filter(|it| it.programs.contains(&name))
        else {
            let answer = spawn_blocking(move || recorded::answer(&request));
            return answer.await.map_err(LaunchError::cannot_start)?;
        };
        let view = request.call.mounts.iter().find(|mount| mount.at == WORKSPACE);
        let lease = if self.role == Role::Gate || self.has_variables {
            self.own_copy.get_or_init(|| machine.copies.lease(None)).clone()
        } else {
            machine.copies.lease(view.map(|mount| &mount.overlay))
        };
        confined::run(request, machine, lease).await
    }
}

impl Request {
    /// The command as the record has it, which is without the value of any granted variable.
    fn shown_argv(&self) -> Vec<String> {
        // A value as short as `1` or `true` is no secret, and is in many a word by chance.
        let granted = self.caller.run.granted.env.iter().filter(|(_, value)| value.len() > 5);
        let without_values = |word: &String| {
            granted
                .clone()
                .fold(word.clone(), |word, (name, it)| word.replace(it, &format!("${name}")))
        };
        self.argv.iter().map(without_values).collect()
    }
}
