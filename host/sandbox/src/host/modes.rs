//! The host's side of the `modes` interface, on the mount table.

use std::io::ErrorKind;
use std::time::SystemTime;

use super::descriptor::size_and_times;
use crate::bindings::lockgate::plugin::modes::{self, Failure, Kind, Status};
use crate::clock::Clock;
use crate::fs::{FOLDER_MODE, FsError, FsNode, FsResult, absolute};
use crate::state::GuestState;

type ModesResult<T> = wasmtime::Result<Result<T, Failure>>;

impl modes::Host for GuestState {
    fn status_of(&mut self, path: String, follow: bool) -> ModesResult<Status> {
        self.answer(&path, |path| Ok(status(&self.node(path, follow)?.1, &self.clock)))
    }

    fn entries_of(&mut self, path: String) -> ModesResult<Vec<(String, Status)>> {
        self.answer(&path, |path| {
            let (folder, _) = self.node(path, true)?;
            let entries = self.mounts.list(&folder)?;
            for (name, _) in entries.iter().filter(|_| self.mounts.journal.counts_sizes) {
                // This notes what it finds.
                self.mounts.node(&absolute(&folder, name)?, false)?;
            }
            Ok(entries.into_iter().map(|(name, node)| (name, status(&node, &self.clock))).collect())
        })
    }

    fn set_mode(&mut self, path: String, mode: u16) -> ModesResult<()> {
        let is_set = self.answer(&path, |path| self.mounts.set_mode(path, mode.into()))?;
        Ok(is_set.and_then(|is_set| is_set.then_some(()).ok_or(Failure::ModeRefused)))
    }
}

impl GuestState {
    fn answer<T>(&self, path: &str, act: impl FnOnce(&str) -> FsResult<T>) -> ModesResult<T> {
        let Ok(path) = absolute("/", path) else { return Ok(Err(Failure::InvalidPath)) };
        match act(&path).inspect_err(|error| self.mounts.note_failure(&path, error)) {
            Ok(answer) => Ok(Ok(answer)),
            Err(FsError::Limit(limit)) => Err(limit.into()),
            Err(FsError::Io(error)) => match error.kind() {
                ErrorKind::NotFound => Ok(Err(Failure::Missing)),
                ErrorKind::NotADirectory => Ok(Err(Failure::NotAFolder)),
                ErrorKind::PermissionDenied => Ok(Err(Failure::Denied)),
                ErrorKind::InvalidInput | ErrorKind::InvalidFilename => {
                    Ok(Err(Failure::InvalidPath))
                }
                // The host's own trouble must not become a verdict.
                _ => Err(error.into()),
            },
            Err(
                FsError::Denied(_)
                | FsError::ReadOnly
                | FsError::Hidden { .. }
                | FsError::Secret { .. },
            ) => Ok(Err(Failure::Denied)),
        }
    }
}

fn status(node: &FsNode, clock: &Clock) -> Status {
    let nanoseconds = |time: SystemTime| {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        since.as_nanos().try_into().unwrap_or(u64::MAX)
    };
    let (kind, mode) = match node {
        FsNode::Folder { .. } => (Kind::Folder, FOLDER_MODE),
        FsNode::Link(_) => (Kind::Link, 0o777),
        FsNode::File(file) => (Kind::File, file.permissions()),
    };
    let (size, modified, accessed) = size_and_times(node, clock);
    let [modified, accessed] = [modified, accessed].map(nanoseconds);
    Status { kind, size, mode: mode as u16, modified, accessed }
}
