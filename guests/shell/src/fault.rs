//! Ending the script when the shell cannot give bash's answer.
//!
//! An exit code would not do: a pipeline or an `if !` would turn it into a verdict.

use std::sync::OnceLock;

use bashkit::gap::Gap;
use lockgate_sdk::gaps;

// The exit codes that the host takes as a fault and never as a verdict.
pub const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    /// A gate, a hook or a program stage, whose exit code is a verdict.
    Script,
    /// The `bash` tool. An agent reads a command's complaint, and tries another way.
    Agent,
}

static CALLER: OnceLock<Caller> = OnceLock::new();

/// From here on, each gap that bashkit reports is passed on to the host.
pub fn watch(caller: Caller) {
    CALLER.get_or_init(|| caller);
    bashkit::gap::set_handler(|gap, why| match gap {
        Gap::Unsupported if !is_script() => {}
        Gap::Unsupported => give_up(gaps::Gap::Unsupported, why),
        Gap::Limit => give_up(gaps::Gap::Limit, why),
    });
    std::panic::set_hook(Box::new(|panic| {
        give_up(gaps::Gap::Unsupported, panic.payload_as_str().unwrap_or("The shell failed."))
    }));
}

pub fn is_script() -> bool {
    CALLER.get() != Some(&Caller::Agent)
}

pub fn give_up(gap: gaps::Gap, why: &str) -> ! {
    gaps::stop(gap, why);
    unreachable!("the host ends the guest")
}

/// Says why a program did not run, wherever the script has sent its stderr, and ends the guest.
pub fn stop(code: u8, why: &str) -> ! {
    eprintln!("{}", why.trim_end());
    lockgate_sdk::exit(code)
}

/// Ends the guest, for an option or a syntax that the real `command` may well have.
pub fn unsupported(command: &str, problem: &str) -> ! {
    give_up(gaps::Gap::Unsupported, &cannot(command, problem))
}

/// As [`unsupported`] in a script. For an agent, it returns the command's complaint.
pub fn refusal(command: &str, problem: &str) -> String {
    bashkit::gap::unsupported(cannot(command, problem))
}

fn cannot(command: &str, problem: &str) -> String {
    let problem = problem.lines().next().unwrap_or_default();
    format!("The sandbox's {command} cannot do that: {problem}")
}
