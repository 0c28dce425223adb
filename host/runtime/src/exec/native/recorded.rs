//! Giving a recorded call its effect. A call that has just run and one in a replay both come this way.

use std::io::{ErrorKind, Read};
use std::path::Path;

use lockgate_confine::Bounds;
use lockgate_record::{
    NativeCall, NativeEnding, NativeLimit, NativeWrite, PathState, excerpt, open_content,
};
use lockgate_sandbox::fs::{FsError, Mounts, NO_LINKS, PathContent};
use lockgate_sandbox::programs::Finished;
use lockgate_sandbox::{Halt, Limit, MAX_PRINTED_BYTES};

use super::Request;
use crate::grants::command_line;
use crate::guests::LaunchError;
use crate::limits::RunLimits;

/// The exit code of a command that `timeout` stopped.
const TIMED_OUT: u8 = 124;

/// Answers a replay's call from the record.
pub(super) fn answer(request: &Request) -> Result<Finished, LaunchError> {
    let given = request.given(&request.slots()?).map_err(LaunchError::cannot_start)?;
    let stage = &request.caller.stage;
    let recorded = stage.recorded.lock().get_mut(&given).and_then(|calls| calls.pop_front());
    let Some(call) = recorded else {
        let argv = request.shown_argv();
        let sentence = format!(
            "The record has no call of `{}` on these same files. Give the directory as it was, or \
             add --allow-exec {} to run it.\n",
            excerpt(command_line(&argv).as_bytes(), 200),
            command_line(&argv[..1]),
        );
        request.inputs.leave_output(sentence.into());
        return Err(LaunchError::Halted(Halt::NotRecorded));
    };
    take_effect(request, &call, &stage.recorded_in)
}

/// Makes the writes of `call`, whose files are in the run at `run`, and returns its result.
pub(super) fn take_effect(
    request: &Request,
    call: &NativeCall,
    run: &Path,
) -> Result<Finished, LaunchError> {
    let mounts = request.call.mount_table();
    let is_link = |write: &&NativeWrite| write.after == Some(PathState::Link);
    let mut links = call.writes.iter().filter(is_link);
    let has_new_link =
        links.any(|it| mounts.users_link(&it.path).is_none_or(|own| Some(own) != it.target));
    // No link can be made, so one that is moved would be lost.
    let is_held_back = |write: &&NativeWrite| {
        has_new_link && write.after.is_none() && mounts.content_at(&write.path) == PathContent::Link
    };
    for write in call.writes.iter().filter(|write| !is_held_back(write)) {
        match bring_back(write, &mounts, run) {
            Err(FsError::Limit(limit)) => return Err(limit.into()),
            Err(FsError::Io(error)) if error.kind() != ErrorKind::DirectoryNotEmpty => {
                return Err(LaunchError::cannot_start(format!(
                    "{} cannot be written: {error}",
                    write.path
                )));
            }
            // The rules refuse a command what they would refuse its caller, and it is told in the same way.
            Err(error) => mounts.note_failure(&write.path, &error),
            Ok(()) => {}
        }
    }
    let read = |sha256: &Option<String>| {
        let mut bytes = Vec::new();
        if let Some(sha256) = sha256 {
            open_content(run, sha256)?
                .take(2 * MAX_PRINTED_BYTES as u64)
                .read_to_end(&mut bytes)?;
        }
        anyhow::Ok(bytes)
    };
    let stdout = read(&call.stdout).map_err(LaunchError::cannot_start)?;
    let stderr = read(&call.stderr).map_err(LaunchError::cannot_start)?;
    let halt = match &call.ending {
        NativeEnding::Exited { exit, stdin_read } => {
            request.inputs.note_stdin_read(*stdin_read);
            return Ok(Finished { code: *exit, stdout, stderr });
        }
        NativeEnding::TimedOut => return Ok(Finished { code: TIMED_OUT, stdout, stderr }),
        NativeEnding::NotStarted { reason } => return Err(LaunchError::cannot_start(reason)),
        NativeEnding::Cut => Halt::TimedOut,
        NativeEnding::PassedLimit { limit } => {
            Halt::Limit(named(*limit, &request.caller.run.budget.limits))
        }
    };
    request.inputs.leave_output([stdout, stderr].concat());
    Err(LaunchError::Halted(halt))
}

fn bring_back(write: &NativeWrite, mounts: &Mounts, run: &Path) -> Result<(), FsError> {
    let NativeWrite { path, after, executable, target } = write;
    match after {
        None => mounts.discard(path),
        Some(PathState::Folder) => mounts.restore_folder(path),
        Some(PathState::Link)
            if mounts.users_link(path).is_some_and(|own| Some(own) == *target) =>
        {
            mounts.put_back_link(path)
        }
        Some(PathState::Link) => Err(FsError::Denied(NO_LINKS)),
        Some(PathState::File(sha256)) => {
            let content = open_content(run, sha256).map_err(std::io::Error::other)?;
            mounts.restore_file(path, content, None)?;
            mounts.set_executable(path, *executable)
        }
    }
}

fn named(limit: NativeLimit, limits: &RunLimits) -> Limit {
    match limit {
        NativeLimit::Memory => Limit::bytes(
            "a native command's memory (--max-total-memory)",
            limits.total_memory_bytes,
        ),
        NativeLimit::Disk => Limit::bytes("native commands' files (--max-disk)", limits.disk_bytes),
        NativeLimit::Processes => Limit::count("a native command's processes", Bounds::PROCESSES),
        NativeLimit::Threads => Limit::count("a native command's threads", Bounds::THREADS),
        NativeLimit::Output => Limit::bytes("output", MAX_PRINTED_BYTES as u64),
    }
}
