//! Work that a stranger's file can make endless, done in a helper process that can be killed.
//!
//! The helper is this same program, started again with a flag. One that has done a small task is kept
//! for the next.

mod process;
mod protocol;
mod serve;

pub use serve::serve_as_helper;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lockgate_confine::Launcher;
use lockgate_sandbox::fs::File;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use process::HelperProcess;
use protocol::{Answer, COMPILER_FLAG, HELPER_FLAG, LAUNCHER_FLAG, Request, Task};
use serve::CAN_SERVE;

const VETTING_TIME: Duration = Duration::from_secs(10);
const VETTING_TIME_EACH: Duration = Duration::from_millis(100);
/// A helper that took longer may hold much memory, so it is not kept.
const SMALL_TASK_TIME: Duration = Duration::from_millis(100);
const MAX_IDLE: usize = 4;

/// Why a helper gave no result. Each reads as the end of a sentence about its work.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HelperError {
    /// The helper finished, and has this against its input.
    #[error("failed: {0}")]
    Rejected(String),
    #[error("ran out of time")]
    TimedOut,
    #[error("was stopped")]
    Cancelled,
    #[error("passed a limit on its memory (4 GiB), its stack or its result (1 GiB)")]
    Died,
    #[error("failed: {0}")]
    Host(#[from] io::Error),
}

/// Has helper processes do tasks. Each method blocks until its task has ended.
#[derive(Clone)]
pub(crate) struct Helper {
    /// The program to start, if it is not this one.
    program: Option<PathBuf>,
    idle: Arc<Mutex<Vec<HelperProcess>>>,
}

impl Helper {
    pub fn new(program: Option<PathBuf>) -> Self {
        Self { program, idle: Arc::default() }
    }

    /// Compiles `wasm` into the compile cache at `cache`.
    pub fn compile(
        &self,
        wasm: &[u8],
        cache: &Path,
        time: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), HelperError> {
        self.run(Task::Compile { cache: cache.into() }, wasm, wasm.len() as u64, time, cancel)
    }

    /// Returns a function that vets the JSON Schemas of one assembly, each once and all on one clock.
    pub fn schema_vetter(&self) -> impl Fn(&str) -> Result<(), String> {
        let time_left = Cell::new(VETTING_TIME);
        let known = RefCell::new(HashMap::new());
        move |schema| {
            let vet = || {
                let start = Instant::now();
                let time = time_left.get() + VETTING_TIME_EACH;
                let never = CancellationToken::new();
                let task = Task::VetSchema { schema: schema.into() };
                let result = self.run(task, io::empty(), 0, time, &never);
                time_left.set(time.saturating_sub(start.elapsed()).min(VETTING_TIME));
                result.map_err(|error| match error {
                    HelperError::Rejected(reason) => reason,
                    error => format!("reading it {error}"),
                })
            };
            known.borrow_mut().entry(schema.to_owned()).or_insert_with(vet).clone()
        }
    }

    /// Holds `output` to a JSON Schema.
    pub fn validate(
        &self,
        schema: &str,
        output: &File,
        time: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), HelperError> {
        let task = Task::Validate { schema: schema.into() };
        self.run(task, output.reader(), output.size(), time, cancel)
    }

    /// The helper as the launcher of confined commands.
    pub fn launcher(&self) -> io::Result<Launcher> {
        Ok(Launcher::new(self.program()?, vec![LAUNCHER_FLAG.into()]))
    }

    fn program(&self) -> io::Result<PathBuf> {
        match &self.program {
            Some(program) => Ok(program.clone()),
            None if !CAN_SERVE.load(Relaxed) => Err(io::Error::other(
                "it needs a helper process; call `serve_as_helper` first in `main`, or give the \
                 runtime a `helper_program`",
            )),
            // On Linux the link still leads to this program after an upgrade has replaced its file.
            None if cfg!(target_os = "linux") => Ok("/proc/self/exe".into()),
            None => std::env::current_exe(),
        }
    }

    fn run(
        &self,
        task: Task,
        input: impl Read,
        bytes: u64,
        time: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), HelperError> {
        // A compile gets a process of its own, whose threads and memory go with it.
        let shares = !matches!(task, Task::Compile { .. });
        let idle = shares.then(|| self.idle.lock().pop_if(HelperProcess::is_alive)).flatten();
        let mut process = match idle {
            Some(process) => process,
            None => {
                let flag = if shares { HELPER_FLAG } else { COMPILER_FLAG };
                HelperProcess::start(&self.program()?, flag)?
            }
        };
        let start = Instant::now();
        let request = Request { task, seconds: time.as_secs(), bytes };
        let answer = process.ask(&request, input, time, cancel);
        tracing::debug!(bytes, time = ?start.elapsed(), "a helper's task ended");
        if shares && answer.is_ok() && start.elapsed() < SMALL_TASK_TIME {
            let mut idle = self.idle.lock();
            idle.retain_mut(HelperProcess::is_alive);
            idle.truncate(MAX_IDLE - 1);
            idle.push(process);
        }
        match answer? {
            Answer::Done => Ok(()),
            Answer::Rejected(reason) => Err(HelperError::Rejected(reason)),
            Answer::HostFailed(reason) => Err(io::Error::other(reason).into()),
        }
    }
}
