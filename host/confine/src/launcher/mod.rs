//! The launcher process. It has one thread, so it can fork and go on in the child.
//!
//! ```text
//! launcher ── namespaces: forks the supervisor as process 1, and waits for it
//!             Landlock:   becomes the supervisor, in a domain that its signals cannot leave
//! supervisor  forks the command, counts its processes and memory, and kills all that is left
//! command     restricts itself with Landlock and seccomp, and executes the program
//! ```

mod broker;
mod census;
mod command;
mod filter;
mod fork;
mod namespaces;
mod root;
mod rules;
mod supervisor;
mod syscalls;

use std::os::unix::net::UnixStream;

use crate::launch::{Ending, Launch, Tier, answer_one_launch};

/// Does the work of a launcher process, and exits. Call it only while the process has one thread.
pub fn serve() -> ! {
    answer_one_launch(perform)
}

fn perform(launch: Launch, caller: &UnixStream) -> anyhow::Result<Ending> {
    // Without a terminal, the command can neither type into one nor get its Ctrl-C.
    rustix::process::setsid()?;
    // If the machine runs out of memory, the command goes first. Not every container allows this.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let fence = match launch.tier {
        Tier::Namespaces => namespaces::enter(&launch)?,
        Tier::Landlock => rules::fence_signals()?,
    };
    supervisor::supervise(&launch, &fence, caller)
}
