//! The helper's own side: it does one task after another, until its input ends.

use std::ffi::OsString;
use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lockgate_assembly::JsonSchemas;
use lockgate_record::excerpt;
use lockgate_sandbox::{LoadError, Sandbox};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

use super::protocol::{Answer, COMPILER_FLAG, HELPER_FLAG, LAUNCHER_FLAG, Request, Task};

const MAX_MEMORY_BYTES: u64 = 4 << 30;
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_REASON_BYTES: usize = 1 << 20;

/// Whether this program has called [`serve_as_helper`]. Starting any other again would run its `main`.
pub(super) static CAN_SERVE: AtomicBool = AtomicBool::new(false);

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
    } else if arguments == [HELPER_FLAG] {
        JsonSchemas::with_room(serve_and_exit);
    } else if arguments == [COMPILER_FLAG] {
        serve_and_exit();
    }
}

fn serve_and_exit() {
    let mut schemas = JsonSchemas::default();
    std::process::exit(serve(&mut schemas).map_or(1, |()| 0));
}

fn serve(schemas: &mut JsonSchemas) -> anyhow::Result<()> {
    let cores = std::thread::available_parallelism()?.get() as u64;
    let most_seconds = getrlimit(Resource::Cpu);
    limit_this_process()?;
    let mut stdin = io::stdin().lock();
    let mut line = String::new();
    while stdin.read_line(&mut line)? > 0 {
        let Request { task, seconds, bytes } = serde_json::from_str(&std::mem::take(&mut line))?;
        // The processor time ends a helper whose parent was killed.
        let used = clock_gettime(ClockId::ProcessCPUTime).tv_sec as u64;
        let until = seconds.saturating_add(5).saturating_mul(cores).saturating_add(used);
        let current = Some(most_seconds.current.map_or(until, |most| most.min(until)));
        setrlimit(Resource::Cpu, Rlimit { current, ..most_seconds })?;
        let mut input = Vec::new();
        stdin.by_ref().take(bytes).read_to_end(&mut input)?;
        let answer = match carry_out(task, &input, schemas) {
            Ok(None) => Answer::Done,
            Ok(Some(reason)) => Answer::Rejected(excerpt(reason.as_bytes(), MAX_REASON_BYTES)),
            Err(error) => Answer::HostFailed(format!("{error:#}")),
        };
        io::stdout().write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    Ok(())
}

/// Returns what the task has against its input.
fn carry_out(
    task: Task,
    input: &[u8],
    schemas: &mut JsonSchemas,
) -> anyhow::Result<Option<String>> {
    Ok(match task {
        Task::VetSchema { schema } => schemas.vet(&schema).err(),
        Task::Validate { schema } => schemas.check(&schema, input).err(),
        Task::Compile { cache } => match Sandbox::new(cache.as_ref())?.compile(input) {
            Err(error @ LoadError::Cache(_)) => return Err(error.into()),
            compiled => compiled.err().map(|error| error.to_string()),
        },
    })
}

fn limit_this_process() -> io::Result<()> {
    let limits = [
        (Resource::Data, MAX_MEMORY_BYTES),
        (Resource::Fsize, MAX_FILE_BYTES),
        (Resource::Core, 0),
    ];
    for (resource, most) in limits {
        let most = Some(getrlimit(resource).current.map_or(most, |now| now.min(most)));
        // macOS refuses a limit on memory.
        setrlimit(resource, Rlimit { current: most, maximum: most })
            .or_else(|error| if cfg!(target_os = "linux") { Err(error) } else { Ok(()) })?;
    }
    Ok(())
}
