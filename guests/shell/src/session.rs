//! One run of bashkit on the guest's slots.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bashkit::hooks::HookAction;
use bashkit::{
    Bash, BashBuilder, Error, ExecOptions, ExecutionLimits, MemoryLimits, PosixFs, SessionLimits,
};

use crate::commands::{Seq, Sleep, Yes};
use crate::curl::Curl;
use crate::fs::SlotFs;
use crate::notices;

// The exit codes that the host takes as a fault and never as a verdict.
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// A shell whose limits are the host's. bashkit's own would give wrong answers.
pub fn builder() -> BashBuilder {
    let is_searching = Arc::new(AtomicBool::new(false));
    let mut builder = Bash::builder()
        .fs(Arc::new(PosixFs::new(SlotFs { is_searching: is_searching.clone() })))
        .before_tool(Box::new(move |tool| {
            is_searching
                .store(["grep", "egrep", "fgrep", "rg"].contains(&tool.name.as_str()), Relaxed);
            HookAction::Continue(tool)
        }))
        .cwd(std::env::var("PWD").unwrap_or_else(|_| "/".into()))
        .limits(lifted_limits())
        .session_limits(SessionLimits::unlimited())
        .memory_limits(MemoryLimits::unlimited())
        .command("curl", Curl)
        .command("seq", Seq)
        .command("sleep", Sleep)
        .command("yes", Yes)
        // bashkit's own have no network, and a gate would take their failure for an answer.
        .builtin_filter(|name| !["wget", "http"].contains(&name));
    for (name, value) in std::env::vars() {
        builder = builder.env(name, value);
    }
    builder
}

fn lifted_limits() -> ExecutionLimits {
    let never = Duration::from_secs(u32::MAX.into());
    ExecutionLimits {
        max_work_units: u64::MAX,
        max_aggregate_input_bytes: u64::MAX,
        max_live_intermediate_bytes: u64::MAX,
        timeout: never,
        parser_timeout: never,
        max_input_bytes: usize::MAX,
        max_parser_operations: usize::MAX,
        max_stdout_bytes: usize::MAX,
        max_stderr_bytes: usize::MAX,
        max_word_split_fields: usize::MAX,
        max_word_split_bytes: usize::MAX,
        ..ExecutionLimits::cli()
    }
}

/// Runs `script` and returns its exit code. Output is printed as it comes, so that the host's
/// cap applies to it, and is also handed to `copy`.
pub fn run(
    builder: BashBuilder,
    script: &str,
    options: ExecOptions,
    copy: impl Fn(&[u8]) + Clone + Send + Sync + 'static,
) -> u8 {
    let print = move |bytes: &[u8]| {
        let mut stdout = std::io::stdout();
        stdout.write_all(bytes).and_then(|()| stdout.flush()).expect("the host takes all output");
        copy(bytes);
    };
    let stream = print.clone();
    let options = options.streaming(Box::new(move |stdout, stderr| {
        stream(stdout.as_bytes());
        stream(stderr.as_bytes());
        if stderr.text_lossy().lines().any(notices::is_cap) {
            lockgate_sdk::exit(CANNOT_RUN);
        }
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime without threads needs nothing from the host");
    let mut bash = builder.build();
    match runtime.block_on(bash.exec_with_options(script, options)) {
        // As in bash, only the low byte counts.
        Ok(result) => result.exit_code as u8,
        Err(error) => {
            print(format!("bash: {error}\n").as_bytes());
            match error {
                Error::Io(_) | Error::CommandFailure(_) | Error::LineAbort(_) => 1,
                _ => CANNOT_RUN,
            }
        }
    }
}
