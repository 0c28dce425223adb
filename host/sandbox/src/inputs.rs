//! What a command is handed to read, and the report that its caller gets of what it did with that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime_wasi::p2::{DynInputStream, InputStream, Pollable, StreamError, StreamResult};

use crate::bindings::lockgate::plugin::subprocesses::{Finished, Report, StdinUse};
use crate::clock::Clock;
use crate::fs::{FsError, FsNode};

pub(crate) const STDIN: &str = "/dev/stdin";

/// What a command is handed to read, and what it does with that.
#[derive(Clone, Default)]
pub struct Inputs {
    /// The command's stdin and each `/dev/fd/N`, by path.
    files: HashMap<String, Arc<[u8]>>,
    /// What the command has done so far. It is kept only for a program that a guest runs, and
    /// clones share it.
    usage: Option<Arc<Mutex<InputUse>>>,
    is_output_joined: bool,
    has_own_time_limit: bool,
}

#[derive(Default)]
struct InputUse {
    has_read: bool,
    has_reached_end: bool,
    files: BTreeSet<String>,
    refused: Option<String>,
    clock: Option<Clock>,
    /// What a native command had printed when its caller was stopped.
    left_output: Vec<u8>,
}

impl Inputs {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// The inputs of a program whose use of them is noted, each by its path.
    pub fn for_program(files: HashMap<String, Arc<[u8]>>) -> Self {
        Self { files, usage: Some(Arc::default()), ..Self::default() }
    }

    /// The inputs of a command that reads `bytes` from its stdin.
    pub fn of_stdin(bytes: Arc<[u8]>) -> Self {
        Self { files: [(STDIN.into(), bytes)].into(), ..Self::default() }
    }

    pub fn with_joined_output(self, is_output_joined: bool) -> Self {
        Self { is_output_joined, ..self }
    }

    pub(crate) fn with_own_time_limit(self, has_own_time_limit: bool) -> Self {
        Self { has_own_time_limit, ..self }
    }

    /// Whether the command's time is shorter than its caller's, who goes on when it runs out.
    pub fn has_own_time_limit(&self) -> bool {
        self.has_own_time_limit
    }

    /// What the command can read on each descriptor, in order. Number 0 is its stdin.
    pub fn by_descriptor(&self) -> BTreeMap<u16, Arc<[u8]>> {
        let number = |path: &str| match path {
            STDIN => Some(0),
            path => path.strip_prefix("/dev/fd/")?.parse().ok(),
        };
        self.files.iter().filter_map(|(path, it)| Some((number(path)?, it.clone()))).collect()
    }

    /// Leaves what a command that is being cut off has printed, to be shown as its caller's.
    pub fn leave_output(&self, bytes: Vec<u8>) {
        self.usage.iter().for_each(|usage| usage.lock().left_output.clone_from(&bytes));
    }

    pub fn take_left_output(&self) -> Vec<u8> {
        let usage = self.usage.as_ref();
        usage.map(|usage| std::mem::take(&mut usage.lock().left_output)).unwrap_or_default()
    }

    /// Whether the command's stderr is to be the same stream as its stdout.
    pub fn is_output_joined(&self) -> bool {
        self.is_output_joined
    }

    pub(crate) fn get(&self, path: &str) -> Option<&Arc<[u8]>> {
        self.files.get(path)
    }

    /// What the program that had these inputs did with them.
    pub(crate) fn report(&self, finished: Option<Finished>) -> Report {
        let usage = self.usage.as_ref().map(|usage| std::mem::take(&mut *usage.lock()));
        let InputUse { has_read, has_reached_end, files, refused, .. } = usage.unwrap_or_default();
        let stdin_use = if has_reached_end || self.get(STDIN).is_none_or(|all| all.is_empty()) {
            StdinUse::All
        } else if has_read {
            StdinUse::Part
        } else {
            StdinUse::Nothing
        };
        let used_files = files.into_iter().collect();
        Report { finished, stdin_use, used_files, refused_file: refused }
    }

    /// Notes how many bytes of its stdin a program that is no guest has read.
    pub fn note_stdin_read(&self, bytes: u64) {
        if let Some(mut usage) = self.usage.as_ref().map(|usage| usage.lock()) {
            usage.has_read = bytes > 0;
            usage.has_reached_end = self.get(STDIN).is_none_or(|all| bytes >= all.len() as u64);
        }
    }

    /// Notes the program's clock, so that its caller's can move on by as much.
    pub(crate) fn note_clock(&self, clock: &Clock) {
        if let Some(usage) = &self.usage {
            usage.lock().clock = Some(clock.clone());
        }
    }

    pub(crate) fn programs_clock(&self) -> Option<Clock> {
        self.usage.as_ref()?.lock().clock.clone()
    }

    pub(crate) fn note_use(&self, path: &str, node: &FsNode) {
        if let (Some(usage), FsNode::File(_)) = (&self.usage, node) {
            usage.lock().files.insert(path.into());
        }
    }

    pub(crate) fn note_refusal(&self, path: &str, error: &FsError) {
        let is_by_rule = match error {
            FsError::Denied(_) | FsError::Hidden { .. } | FsError::Secret { .. } => true,
            FsError::ReadOnly | FsError::Io(_) | FsError::Limit(_) => false,
        };
        if let Some(usage) = self.usage.as_ref().filter(|_| is_by_rule) {
            usage.lock().refused = Some(path.into());
        }
    }

    /// Wraps a program's stdin, so that its report can say how much of it was read.
    pub(crate) fn watch_stdin(&self, stream: DynInputStream) -> DynInputStream {
        match self.usage.clone() {
            Some(usage) => Box::new(WatchedStdin { stream, usage }),
            None => stream,
        }
    }

    /// A program that opens its stdin by name reads all of it.
    pub(crate) fn note_device(&self, path: &str) {
        if let Some(usage) = self.usage.as_ref().filter(|_| matches!(path, STDIN | "/dev/fd/0")) {
            usage.lock().has_reached_end = true;
        }
    }
}

/// Whether a guest may hand a program an input at `path`.
pub(crate) fn is_input_path(path: &str) -> bool {
    let is_descriptor = |number: &str| number.parse::<u16>().is_ok_and(|number| number > 2);
    path == STDIN || path.strip_prefix("/dev/fd/").is_some_and(is_descriptor)
}

struct WatchedStdin {
    stream: DynInputStream,
    usage: Arc<Mutex<InputUse>>,
}

#[async_trait::async_trait]
impl Pollable for WatchedStdin {
    async fn ready(&mut self) {
        self.stream.ready().await;
    }
}

impl InputStream for WatchedStdin {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let read = self.stream.read(size);
        let mut usage = self.usage.lock();
        usage.has_read |= read.as_ref().is_ok_and(|bytes| !bytes.is_empty());
        usage.has_reached_end |= matches!(read, Err(StreamError::Closed));
        read
    }
}
