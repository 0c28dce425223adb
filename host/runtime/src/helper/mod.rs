//! Work that a stranger's file can make endless, done in a helper process that can be killed.
//!
//! The helper is this same program, started again with [`HELPER_FLAG`] as its first argument.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::bail;
use lockgate_confine::Launcher;
use lockgate_record::excerpt;
use lockgate_sandbox::{LoadError, Sandbox};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

const HELPER_FLAG: &str = "--lockgate-helper";
const LAUNCHER_FLAG: &str = "--lockgate-launcher";
const MAX_MEMORY_BYTES: u64 = 4 << 30;
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_REASON_BYTES: usize = 1 << 20;
const VETTING_TIME: Duration = Duration::from_secs(10);
const VETTING_TIME_EACH: Duration = Duration::from_millis(100);
const EXIT_REJECTED: i32 = 10;
const EXIT_HOST_FAILED: i32 = 11;

/// Whether this program has called [`serve_as_helper`]. Starting any other again would run its `main`.
static CAN_SERVE: AtomicBool = AtomicBool::new(false);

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

#[derive(Clone, Copy, Debug, strum::EnumString, strum::IntoStaticStr)]
enum Task {
    Compile,
    VetSchema,
    Validate,
}

/// Starts helper processes. Each method blocks until its process has ended.
#[derive(Clone)]
pub(crate) struct Helper {
    /// The program to start, if it is not this one.
    pub program: Option<PathBuf>,
}

impl Helper {
    /// Compiles `wasm` into the compile cache at `cache`.
    pub fn compile(
        &self,
        wasm: &[u8],
        cache: &Path,
        time: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), HelperError> {
        self.run(Task::Compile, cache, wasm, time, cancel)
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
                let result =
                    self.run(Task::VetSchema, "".as_ref(), schema.as_bytes(), time, &never);
                time_left.set(time.saturating_sub(start.elapsed()).min(VETTING_TIME));
                result.map_err(|error| match error {
                    HelperError::Rejected(reason) => reason,
                    error => format!("reading it {error}"),
                })
            };
            known.borrow_mut().entry(schema.to_owned()).or_insert_with(vet).clone()
        }
    }

    /// Holds `output` to a JSON Schema that is written on one line.
    pub fn validate(
        &self,
        schema: &str,
        output: impl Read + Send,
        time: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), HelperError> {
        let input = schema.as_bytes().chain(&b"\n"[..]).chain(output);
        self.run(Task::Validate, "".as_ref(), input, time, cancel)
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
        cache: &Path,
        mut input: impl Read + Send,
        time: Duration,
        cancel: &CancellationToken,
    ) -> Result<(), HelperError> {
        let (its_input, mut to_it) = io::pipe()?;
        let (mut from_it, its_output) = io::pipe()?;
        let mut helper = Command::new(self.program()?)
            .arg0("lockgate-helper")
            .args([HELPER_FLAG, task.into(), &time.as_secs().to_string()])
            .arg(cache)
            .env_clear()
            .stdin(its_input)
            .stdout(its_output)
            .stderr(Stdio::null())
            .spawn()?;
        let start = Instant::now();
        let (sender, receiver) = mpsc::channel();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || {
                // If the helper dies early, its exit status says more than the broken pipe.
                let _ = io::copy(&mut input, &mut to_it);
                drop(to_it);
                sender.send(io::read_to_string(&mut from_it).unwrap_or_default())
            });
            let error = loop {
                match receiver.recv_timeout(Duration::from_millis(20)) {
                    Err(RecvTimeoutError::Timeout) if cancel.is_cancelled() => {
                        break HelperError::Cancelled;
                    }
                    Err(RecvTimeoutError::Timeout) if start.elapsed() > time => {
                        break HelperError::TimedOut;
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    output => return Ok(output.unwrap_or_default()),
                }
            };
            helper.kill()?;
            Err(error)
        });
        let exit = helper.wait()?.code();
        tracing::debug!(?task, exit, time = ?start.elapsed(), "a helper process ended");
        match (exit, output?) {
            (Some(0), _) => Ok(()),
            (Some(EXIT_REJECTED), reason) => Err(HelperError::Rejected(reason)),
            (Some(EXIT_HOST_FAILED), reason) => Err(io::Error::other(reason).into()),
            _ => Err(HelperError::Died),
        }
    }
}

/// Lets this program be Lockgate's helper process. Call it first in `main`.
///
/// A workflow's `.wasm` files and JSON Schemas can take any time and memory to process, so Lockgate
/// starts this same program again to do that under limits, and to confine a native command. In such
/// a process this function does the work and exits. In any other it returns at once. No thread may
/// have been started before it.
pub fn serve_as_helper() {
    CAN_SERVE.store(true, Relaxed);
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    if arguments == [LAUNCHER_FLAG] {
        lockgate_confine::serve();
    } else if arguments.first().is_none_or(|first| first != HELPER_FLAG) {
        return;
    }
    let (exit, reason) = match serve(&arguments) {
        Ok(None) => (0, String::new()),
        Ok(Some(rejection)) => (EXIT_REJECTED, rejection),
        Err(error) => (EXIT_HOST_FAILED, format!("{error:#}")),
    };
    let _ = io::stdout().write_all(excerpt(reason.as_bytes(), MAX_REASON_BYTES).as_bytes());
    std::process::exit(exit)
}

/// Does the task that `arguments` name, and returns what it has against its input.
fn serve(arguments: &[OsString]) -> anyhow::Result<Option<String>> {
    let [_, task, seconds, cache] = arguments else {
        bail!("{HELPER_FLAG} is for Lockgate's own use");
    };
    limit_this_process(seconds.to_string_lossy().parse()?)?;
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    Ok(match task.to_string_lossy().parse()? {
        Task::VetSchema => lockgate_assembly::vet_json(str::from_utf8(&input)?).err(),
        Task::Validate => {
            let line = input.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            lockgate_assembly::check_json(str::from_utf8(&input[..line])?, &input[line..]).err()
        }
        Task::Compile => match Sandbox::new(cache.as_ref())?.compile(&input) {
            Err(error @ LoadError::Cache(_)) => return Err(error.into()),
            compiled => compiled.err().map(|error| error.to_string()),
        },
    })
}

fn limit_this_process(seconds: u64) -> io::Result<()> {
    // The processor time ends a helper whose parent was killed.
    let cores = std::thread::available_parallelism()?.get() as u64;
    for (resource, most) in [
        (Resource::Data, MAX_MEMORY_BYTES),
        (Resource::Fsize, MAX_FILE_BYTES),
        (Resource::Cpu, seconds.saturating_add(5).saturating_mul(cores)),
        (Resource::Core, 0),
    ] {
        let most = Some(getrlimit(resource).current.map_or(most, |now| now.min(most)));
        // macOS refuses a limit on memory.
        setrlimit(resource, Rlimit { current: most, maximum: most })
            .or_else(|error| if cfg!(target_os = "linux") { Err(error) } else { Ok(()) })?;
    }
    Ok(())
}
