//! Ending the script when the shell cannot give bash's answer.
//!
//! An exit code would not do: a pipeline or an `if !` would turn it into a verdict.

// The exit codes that the host takes as a fault and never as a verdict.
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

/// Says why, wherever the script has sent its stderr, and ends the guest.
pub fn stop(code: u8, why: &str) -> ! {
    eprintln!("{}", why.trim_end());
    lockgate_sdk::exit(code)
}

/// For an option or a syntax that the real `command` may well have.
pub fn unsupported(command: &str, problem: &str) -> ! {
    let problem = problem.lines().next().unwrap_or_default();
    stop(CANNOT_RUN, &format!("The sandbox's {command} cannot do that: {problem}"))
}
