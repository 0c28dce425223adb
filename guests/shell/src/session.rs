//! One run of bashkit on the guest's slots.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bashkit::hooks::HookAction;
use bashkit::{
    Bash, BashBuilder, Error, ExecOptions, ExecutionLimits, MemoryLimits, PosixFs, SessionLimits,
};

use crate::bc::Bc;
use crate::curl::Curl;
use crate::diff::Diff;
use crate::fault::{CANNOT_RUN, stop};
use crate::fs::SlotFs;
use crate::{complaints, programs};

#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// A gate, a hook or a program stage, whose exit code is a verdict.
    Script,
    /// The `bash` tool.
    Agent,
}

/// A shell whose limits are the host's. bashkit's own would give wrong answers.
pub fn builder(caller: Caller) -> BashBuilder {
    std::panic::set_hook(Box::new(|panic| {
        stop(CANNOT_RUN, panic.payload_as_str().unwrap_or("The shell failed."))
    }));
    let is_searching = Arc::new(AtomicBool::new(false));
    let has_listed = Arc::new(AtomicBool::new(false));
    let mut builder = Bash::builder()
        .fs(Arc::new(PosixFs::new(SlotFs {
            is_searching: is_searching.clone(),
            has_listed: has_listed.clone(),
        })))
        .before_tool(Box::new(move |tool| {
            is_searching
                .store(["grep", "egrep", "fgrep", "rg"].contains(&tool.name.as_str()), Relaxed);
            has_listed.store(false, Relaxed);
            HookAction::Continue(tool)
        }))
        .on_error(Box::new(move |error| {
            complaints::judge(&error.message, caller);
            HookAction::Continue(error)
        }))
        .cwd(std::env::var("PWD").unwrap_or_else(|_| "/".into()))
        .limits(lifted_limits())
        .session_limits(SessionLimits::unlimited())
        .memory_limits(MemoryLimits::unlimited())
        .command("curl", Curl)
        .builtin("bc", Box::new(Bc))
        .builtin("diff", Box::new(Diff));
    for (name, value) in std::env::vars() {
        builder = builder.env(name, value);
    }
    programs::add(builder, caller)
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
        Err(error) => {
            print(format!("bash: {error}\n").as_bytes());
            match error {
                Error::Io(_) | Error::CommandFailure(_) | Error::LineAbort(_) => 1,
                _ => CANNOT_RUN,
            }
        }
    }
}
