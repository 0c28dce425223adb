//! Really running a granted program, and recording how that went.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Instant;

use lockgate_confine::{Bounds, Ending, PassedLimit, Printed, Watch};
use lockgate_record::{
    Event, NativeCall, NativeEnding, NativeLimit, NativeWrite, PathState, WORKSPACE, content_path,
    sha256_of,
};
use lockgate_sandbox::fs::{Access, FsError};
use lockgate_sandbox::programs::Finished;
use lockgate_sandbox::{Halt, MAX_PRINTED_BYTES};
use lockgate_workspace::{Written, likely_needed};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::{Request, recorded};
use crate::guests::LaunchError;
use crate::native::{CommandsCopy, CopyLease, Machine, NativeRequest, SlotView};

const WITHHELD: &[u8] = b"[The output holds a provider's key, so it is withheld.]\n";

/// One call, as both the thread that runs it and the caller who may give up on it have it.
struct ConfinedCall {
    request: Request,
    machine: Arc<Machine>,
    start: Instant,
    printed: Mutex<Printed>,
    /// Whoever takes this records the call, so that it is recorded once.
    pending: Mutex<Option<Pending>>,
}

struct Pending {
    given: String,
    installed: BTreeMap<String, String>,
    /// It puts guest paths into what the command has printed.
    translate: Box<dyn Fn(Vec<u8>) -> Vec<u8> + Send>,
}

/// Records a call whose caller has given up, before that caller's stage can end.
struct CutOnDrop(Arc<ConfinedCall>);

impl Drop for CutOnDrop {
    fn drop(&mut self) {
        self.0.request.abandoned.cancel();
        if let Some(pending) = self.0.pending.lock().take() {
            // Nobody is left to tell of a failure, and the record's next line will meet it too.
            let _ = self.0.conclude(pending, NativeEnding::Cut, Vec::new());
        }
    }
}

pub(super) async fn run(
    request: Request,
    machine: Arc<Machine>,
    lease: CopyLease,
) -> Result<Finished, LaunchError> {
    let call = Arc::new(ConfinedCall {
        request,
        machine,
        start: Instant::now(),
        printed: Mutex::default(),
        pending: Mutex::default(),
    });
    let _on_drop = CutOnDrop(call.clone());
    spawn_blocking(move || call.run_in(&lease)).await.map_err(LaunchError::cannot_start)?
}

impl ConfinedCall {
    fn run_in(&self, lease: &CopyLease) -> Result<Finished, LaunchError> {
        lease.with(&self.request.caller.run.files.view, |copy| self.run(copy)).unwrap_or_else(
            |error| {
                let ending = match self.is_out_of_time() {
                    true => NativeEnding::TimedOut,
                    false => NativeEnding::NotStarted { reason: format!("{error:#}") },
                };
                let pending = self.pending.lock().take().ok_or(LaunchError::cannot_start(error))?;
                self.conclude(pending, ending, Vec::new())
            },
        )
    }

    fn is_out_of_time(&self) -> bool {
        self.request.inputs.has_own_time_limit() && self.start.elapsed() > self.request.call.timeout
    }

    /// Returns the call's result, and whether `copy` is fit to be used again.
    fn run(
        &self,
        copy: &mut CommandsCopy,
    ) -> anyhow::Result<(Result<Finished, LaunchError>, bool)> {
        let Request { call, argv, inputs, caller, abandoned } = &self.request;
        let cancelled = || Ok((Err(LaunchError::Halted(Halt::Cancelled)), true));
        let mut slots = match self.request.slots() {
            Ok(slots) => slots,
            Err(error) => return Ok((Err(error.into()), true)),
        };
        let given = self.request.given(&slots)?;
        let views = slots.iter_mut().filter(|slot| slot.mount.at == WORKSPACE);
        views.for_each(|view| self.machine.place_workspace(view));
        let installed = self.machine.installed(argv.first().map_or("", String::as_str), &slots);
        {
            let mut pending = self.pending.lock();
            if abandoned.is_cancelled() {
                return cancelled();
            }
            *pending = Some(Pending { given, installed, translate: Box::new(|printed| printed) });
        }
        let limits = &caller.run.budget.limits;
        let should_stop = &|| abandoned.is_cancelled() || self.is_out_of_time();
        let request = NativeRequest {
            argv,
            env: &call.env,
            cwd: &call.cwd,
            inputs: inputs
                .by_descriptor()
                .into_iter()
                .map(|(number, it)| (number, it.to_vec()))
                .collect(),
            joins_output: inputs.is_output_joined(),
            slots: &slots,
            bounds: Bounds {
                memory_bytes: limits.total_memory_bytes,
                disk_bytes: limits.disk_bytes,
                output_bytes: MAX_PRINTED_BYTES as u64,
            },
            keys: &caller.run.keys,
            should_stop,
        };
        let mut command = self.machine.ready(copy, request)?;
        self.pending
            .lock()
            .iter_mut()
            .for_each(|it| it.translate = Box::new(command.translation()));
        let watch = Watch { printed: &self.printed, disk: &mut copy.disk, should_stop };
        let ending = self.machine.run(command, watch)?;
        let is_fit = ending != Ending::Passed(PassedLimit::Disk);
        let writes = if is_fit { take_writes(copy, &slots)? } else { Vec::new() };

        let mut pending = self.pending.lock();
        let Some(taken) = pending.take_if(|_| !abandoned.is_cancelled()) else {
            return cancelled().map(|(result, _)| (result, is_fit));
        };
        let ending = to_record(ending);
        let kept = writes.into_iter().map(|it| self.keep_write(copy, it));
        let result =
            kept.collect::<Result<_, _>>().and_then(|writes| self.conclude(taken, ending, writes));
        result
            .iter()
            .filter(|it| it.code != 0)
            .for_each(|failed| self.note_likely_files(failed, &slots));
        Ok((result, is_fit))
    }

    fn keep_write(
        &self,
        copy: &CommandsCopy,
        write: SlotWrite,
    ) -> Result<NativeWrite, LaunchError> {
        let SlotWrite { slot, path, written } = write;
        let executable = matches!(written, Written::File { is_executable: true, .. });
        let target = if let Written::Link(target) = &written { Some(target.clone()) } else { None };
        let after = match written {
            Written::Nothing => None,
            Written::Folder => Some(PathState::Folder),
            Written::Link(_) => Some(PathState::Link),
            Written::File { sha256, size, .. } => {
                self.keep(
                    &sha256,
                    size,
                    copy.files.open(&slot.to_copy(), &path).map_err(FsError::from)?,
                )?;
                Some(PathState::File(sha256))
            }
        };
        Ok(NativeWrite { path: format!("{}/{path}", slot.mount.at), after, executable, target })
    }

    fn keep(&self, sha256: &str, size: u64, content: impl Read) -> Result<(), FsError> {
        let caller = &self.request.caller;
        let path = content_path(sha256);
        if !caller.log.run.writer.has(&path) {
            let _room = caller.run.budget.disk.reserve(size)?;
            caller.log.run.writer.keep(&path, content)?;
        }
        Ok(())
    }

    /// Records the call, and gives it its effect.
    fn conclude(
        &self,
        pending: Pending,
        ending: NativeEnding,
        writes: Vec<NativeWrite>,
    ) -> Result<Finished, LaunchError> {
        let caller = &self.request.caller;
        let keep = |printed: Vec<u8>| {
            let printed = if caller.run.keys.are_in(&printed) { WITHHELD.into() } else { printed };
            let printed = (pending.translate)(printed);
            let sha256 = sha256_of(printed.as_slice())?;
            let kept = (!printed.is_empty())
                .then(|| self.keep(&sha256, printed.len() as u64, printed.as_slice()));
            Ok::<_, FsError>(kept.transpose()?.map(|()| sha256))
        };
        let Printed { stdout, stderr } = std::mem::take(&mut *self.printed.lock());
        let call = NativeCall {
            command: self.request.shown_argv(),
            cwd: self.request.call.cwd.clone(),
            given: pending.given.clone(),
            tier: self.machine.confinement.tier.to_string(),
            history: self.machine.refs_sha256.clone(),
            installed: pending.installed.clone(),
            ending,
            stdout: keep(stdout)?,
            stderr: keep(stderr)?,
            writes,
        };
        caller.log.record(Event::NativeCall(call.clone().into())).map_err(FsError::from)?;
        recorded::take_effect(&self.request, &call, caller.log.run.writer.folder())
    }

    /// Asks for each hidden file that a failed command has named, so that it is listed as denied.
    fn note_likely_files(&self, Finished { stdout, stderr, .. }: &Finished, slots: &[SlotView]) {
        let printed = String::from_utf8_lossy(stdout) + String::from_utf8_lossy(stderr);
        for SlotView { mount, listing, dependencies, .. } in slots {
            for path in likely_needed(listing, dependencies, &printed) {
                let _ = self.request.call.file(&format!("{}/{path}", mount.at));
            }
        }
    }
}

struct SlotWrite<'a> {
    slot: &'a SlotView,
    path: String,
    written: Written,
}

fn take_writes<'a>(
    copy: &mut CommandsCopy,
    slots: &'a [SlotView],
) -> anyhow::Result<Vec<SlotWrite<'a>>> {
    let mut writes = Vec::new();
    for slot in slots.iter().filter(|slot| slot.mount.access == Access::Write) {
        let found = copy.files.take_writes(&slot.to_copy())?;
        writes.extend(found.into_iter().map(|(path, written)| SlotWrite { slot, path, written }));
    }
    Ok(writes)
}

fn to_record(ending: Ending) -> NativeEnding {
    let limit = match ending {
        Ending::Exited { code, stdin_bytes_read } => {
            return NativeEnding::Exited { exit: code, stdin_read: stdin_bytes_read };
        }
        Ending::Stopped => return NativeEnding::TimedOut,
        Ending::NotStarted(why) => {
            return NativeEnding::NotStarted { reason: format!("it cannot be started: {why}") };
        }
        Ending::NotConfined(why) => {
            return NativeEnding::NotStarted { reason: format!("it cannot be confined: {why}") };
        }
        Ending::Passed(PassedLimit::Memory) => NativeLimit::Memory,
        Ending::Passed(PassedLimit::Processes) => NativeLimit::Processes,
        Ending::Passed(PassedLimit::Threads) => NativeLimit::Threads,
        Ending::Passed(PassedLimit::Disk) => NativeLimit::Disk,
        Ending::Passed(PassedLimit::Output) => NativeLimit::Output,
    };
    NativeEnding::PassedLimit { limit }
}
