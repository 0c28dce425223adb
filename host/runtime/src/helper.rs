//! Work that a stranger's file can make endless, done in a process that can be killed.
//!
//! The helper is this same program, started again.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use lockgate_record::excerpt;
use lockgate_sandbox::{Guest, LoadError, Sandbox};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

const TASK_VARIABLE: &str = "LOCKGATE_HELPER";
const MAX_MEMORY_BYTES: u64 = 4 << 30;
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_OBJECTION_BYTES: usize = 1 << 20;
const VETTING_TIME: Duration = Duration::from_secs(10);
const VETTING_TIME_EACH: Duration = Duration::from_millis(100);
const OBJECTED: u8 = 10;
const HOST_FAILED: u8 = 11;

#[derive(Debug, thiserror::Error)]
pub(crate) enum HelperError {
    #[error("ran out of time")]
    TimedOut,
    #[error("was stopped")]
    Cancelled,
    #[error("passed a limit on its memory (4 GiB), its stack or its result (1 GiB)")]
    Died,
    #[error("failed: {0}")]
    Host(#[from] io::Error),
}

/// The inner error is what the helper has against its input.
type Answer<T = ()> = Result<Result<T, String>, HelperError>;

/// Loads `wasm` from `cache`, which is the sandbox's own. If it is not there yet, this calls
/// `on_compile` and blocks while a helper compiles it.
pub(crate) fn load(
    wasm: &[u8],
    sandbox: &Sandbox,
    cache: &Path,
    time: Duration,
    cancel: &CancellationToken,
    on_compile: impl FnOnce(),
) -> Answer<Guest> {
    let cached = || sandbox.compiled(wasm).map(|guest| guest.map_err(|error| error.to_string()));
    if let Some(loaded) = cached() {
        return Ok(loaded);
    }
    on_compile();
    match ask("compile", cache.as_os_str(), wasm, time, cancel)? {
        Ok(()) => Ok(cached().ok_or_else(|| io::Error::other("the compile cache cannot be read"))?),
        Err(objection) => Ok(Err(objection)),
    }
}

/// Vets the JSON Schemas of one assembly, each once and all on one clock. It blocks.
pub(crate) fn schema_vetter() -> impl Fn(&str) -> Result<(), String> {
    let (time_left, known) = (Cell::new(VETTING_TIME), RefCell::new(HashMap::new()));
    move |schema| {
        let vet = || {
            let (start, time) = (Instant::now(), time_left.get() + VETTING_TIME_EACH);
            let answer =
                ask("vet", "".as_ref(), schema.as_bytes(), time, &CancellationToken::new());
            time_left.set(time.saturating_sub(start.elapsed()).min(VETTING_TIME));
            answer.unwrap_or_else(|unfinished| Err(format!("reading it {unfinished}")))
        };
        known.borrow_mut().entry(schema.to_owned()).or_insert_with(vet).clone()
    }
}

/// Holds `output` to a JSON Schema that is written on one line. This blocks.
pub(crate) fn validate(
    schema: &str,
    output: impl Read + Send,
    time: Duration,
    cancel: &CancellationToken,
) -> Answer {
    ask("validate", "".as_ref(), schema.as_bytes().chain(&b"\n"[..]).chain(output), time, cancel)
}

fn ask(
    task: &str,
    argument: &OsStr,
    mut input: impl Read + Send,
    time: Duration,
    cancel: &CancellationToken,
) -> Answer {
    let ((its_input, mut to_it), (mut from_it, its_output)) = (io::pipe()?, io::pipe()?);
    // On Linux the link still leads to this program after an upgrade has replaced its file.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut helper = Command::new(program)
        .args([argument, time.as_secs().to_string().as_ref()])
        .env_clear()
        .env(TASK_VARIABLE, task)
        .arg0("lockgate-helper")
        .stdin(its_input)
        .stdout(its_output)
        .stderr(Stdio::null())
        .spawn()?;
    let (start, (sender, said)) = (Instant::now(), mpsc::channel());
    let words = std::thread::scope(|scope| {
        scope.spawn(move || {
            // If the helper dies early, its exit status says more than the broken pipe.
            let _ = io::copy(&mut input, &mut to_it);
            drop(to_it);
            sender.send(io::read_to_string(&mut from_it).unwrap_or_default())
        });
        let why = loop {
            match said.recv_timeout(Duration::from_millis(20)) {
                Err(RecvTimeoutError::Timeout) if cancel.is_cancelled() => {
                    break HelperError::Cancelled;
                }
                Err(RecvTimeoutError::Timeout) if start.elapsed() > time => {
                    break HelperError::TimedOut;
                }
                Err(RecvTimeoutError::Timeout) => {}
                words => return Ok(words.unwrap_or_default()),
            }
        };
        helper.kill()?;
        Err(why)
    });
    match (helper.wait()?.code().map(|code| code as u8), words?) {
        (Some(0), _) => Ok(Ok(())),
        (Some(OBJECTED), words) => Ok(Err(words)),
        (Some(HOST_FAILED), words) => Err(io::Error::other(words).into()),
        _ => Err(HelperError::Died),
    }
}

/// A program that uses this crate must call this first in `main`, and exit with what it returns.
/// It returns `None` unless the program was started as a helper.
pub fn serve_as_helper() -> Option<ExitCode> {
    let task = std::env::var(TASK_VARIABLE).ok()?;
    let (code, words) = match serve(&task) {
        Ok(Ok(())) => (0, String::new()),
        Ok(Err(objection)) => (OBJECTED, objection),
        Err(error) => (HOST_FAILED, format!("{error:#}")),
    };
    let _ = io::stdout().write_all(excerpt(words.as_bytes(), MAX_OBJECTION_BYTES).as_bytes());
    Some(code.into())
}

fn serve(task: &str) -> anyhow::Result<Result<(), String>> {
    let mut arguments = std::env::args_os().skip(1);
    let (argument, seconds) = (arguments.next().unwrap_or_default(), arguments.next());
    let seconds: u64 = seconds.unwrap_or_default().to_string_lossy().parse()?;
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
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    if task == "vet" {
        return Ok(lockgate_assembly::vet_json(str::from_utf8(&input)?));
    } else if task == "validate" {
        let line = input.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        return Ok(lockgate_assembly::check_json(str::from_utf8(&input[..line])?, &input[line..]));
    }
    match Sandbox::new(argument.as_ref())?.compile(&input) {
        Err(error @ LoadError::Cache(_)) => Err(error.into()),
        compiled => Ok(compiled.map(drop).map_err(|error| error.to_string())),
    }
}
