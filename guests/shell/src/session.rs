//! One run of bashkit on the guest's slots.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use bashkit::{
    Bash, BashBuilder, Error, ExecOptions, ExecutionLimits, MemoryLimits, PosixFs, SessionLimits,
};
use lockgate_sdk::gaps::Gap;

use crate::fault::give_up;
use crate::fs::SlotFs;
use crate::{commands, programs};

/// A shell whose limits are the host's. bashkit's own would give wrong answers.
pub fn builder() -> BashBuilder {
    let mut builder = Bash::builder()
        .fs(Arc::new(PosixFs::new(SlotFs)))
        .cwd(std::env::var("PWD").unwrap_or_else(|_| "/".into()))
        .limits(lifted_limits())
        .session_limits(SessionLimits::unlimited())
        .memory_limits(MemoryLimits::unlimited());
    for (name, value) in std::env::vars() {
        builder = builder.env(name, value);
    }
    programs::add(commands::add(builder))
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
        // Below what the stack holds, so that the message names it.
        max_function_depth: 300,
        max_subst_depth: usize::MAX,
        max_subshell_depth: usize::MAX,
        max_background_jobs: usize::MAX,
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
    let options = options.stdin("").streaming(Box::new(move |stdout, stderr| {
        stream(stdout.as_bytes());
        stream(stderr.as_bytes());
    }));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let runtime = runtime.expect("a runtime without threads needs nothing from the host");
    // The instance ends with the script, and freeing the shell piece by piece would only cost time.
    let bash = Box::leak(Box::new(builder.build()));
    match runtime.block_on(bash.exec_with_options(script, options)) {
        // As in bash, only the low byte counts.
        Ok(result) => result.exit_code as u8,
        // bash ends the script here too.
        Err(error @ Error::LineAbort(_)) => {
            print(format!("bash: {error}\n").as_bytes());
            1
        }
        Err(error @ Error::ResourceLimit(_)) => give_up(Gap::Limit, &format!("bash: {error}")),
        Err(error) => give_up(Gap::Unsupported, &format!("bash: {error}")),
    }
}
