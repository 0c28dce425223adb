//! Forking, and the proof that a signal to every process stays among the command's.

use std::io;

use anyhow::ensure;
use rustix::process::{Pid, WaitOptions, getpid, getppid, test_kill_process, wait};

/// Returns the child's id in the parent, and `None` in the child.
#[expect(unsafe_code, reason = "a child that sets up its confinement cannot be spawned")]
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: A launcher process has one thread, so the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        id => Ok(Pid::from_raw(id)),
    }
}

/// Whoever has this can signal no process but its own descendants.
pub(super) struct SignalFence(());

impl SignalFence {
    /// Checks that this is the first process of a namespace, or cannot even reach its parent.
    pub fn check() -> anyhow::Result<Self> {
        let is_fenced = match getppid() {
            None => getpid().is_init() && Self::is_own_proc(),
            Some(parent) => test_kill_process(parent) == Err(rustix::io::Errno::PERM),
        };
        ensure!(is_fenced, "signals are not kept in");
        Ok(Self(()))
    }

    fn is_own_proc() -> bool {
        std::fs::read_link("/proc/self").is_ok_and(|id| id.as_os_str() == "1")
    }

    /// Whether `process` is one of the command's.
    pub fn holds(&self, process: Pid) -> bool {
        process != getpid() && test_kill_process(process).is_ok()
    }

    /// Kills every descendant at once, so that none can fork away, and waits for them.
    #[expect(unsafe_code, reason = "no safe call signals every process")]
    pub fn kill_all(&self) {
        // SAFETY: The call takes no memory, and the fence keeps it from all other processes.
        unsafe { libc::kill(-1, libc::SIGKILL) };
        while !matches!(
            wait(WaitOptions::from_bits_retain(libc::__WALL as u32)),
            Err(rustix::io::Errno::CHILD)
        ) {}
    }
}
