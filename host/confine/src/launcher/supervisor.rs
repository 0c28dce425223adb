//! Watching a command until it ends, and leaving none of its processes behind.

use std::io::Seek;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{
    DumpableBehavior, Pid, PidfdFlags, WaitOptions, pidfd_open, set_dumpable_behavior, wait,
};

use super::broker::Broker;
use super::census;
use super::command::{self, Started};
use super::fork::SignalFence;
use crate::launch::{Ending, Launch};

const CENSUS_EVERY: Duration = Duration::from_millis(40);

pub(super) fn supervise(
    launch: &Launch,
    fence: &SignalFence,
    caller: &UnixStream,
) -> anyhow::Result<Ending> {
    // The command must not reach the caller's socket through /proc.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let ending = command::start(launch).and_then(|started| match started {
        Ok(started) => watch(started, launch, fence, caller),
        Err(ending) => Ok(ending),
    });
    fence.kill_all();
    ending
}

fn watch(
    Started { process, listener, mut stdin }: Started,
    launch: &Launch,
    fence: &SignalFence,
    caller: &UnixStream,
) -> anyhow::Result<Ending> {
    let exit = pidfd_open(process, PidfdFlags::empty())?;
    let broker = listener.map(|listener| Broker::new(listener, &launch.places));
    let pause = Timespec::try_from(CENSUS_EVERY)?;
    let mut counted = Instant::now();
    loop {
        let mut events =
            vec![PollFd::new(caller, PollFlags::IN), PollFd::new(&exit, PollFlags::IN)];
        events.extend(broker.iter().map(|broker| PollFd::new(broker, PollFlags::IN)));
        retry_on_intr(|| poll(&mut events, Some(&pause)))?;
        if !events[0].revents().is_empty() {
            return Ok(Ending::Stopped);
        } else if let Some(code) = reap(process) {
            return Ok(Ending::Exited { code, stdin_bytes_read: stdin.stream_position()? });
        }
        let is_called = events.get(2).is_some_and(|it| it.revents().contains(PollFlags::IN));
        broker.iter().filter(|_| is_called).for_each(Broker::answer);
        if counted.elapsed() >= CENSUS_EVERY {
            if let Some(limit) = census::passed_limit(launch, fence) {
                return Ok(Ending::Passed(limit));
            }
            counted = Instant::now();
        }
    }
}

/// Collects the processes that have ended, orphans included. Returns the code of `command` if it is
/// among them.
fn reap(command: Pid) -> Option<u8> {
    // Orphans that end as fast as they are collected must not keep the census waiting.
    let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten()).take(4096);
    let (_, status) = { ended }.find(|(process, _)| *process == command)?;
    let signalled = status.terminating_signal().map(|signal| 128 + signal);
    Some(status.exit_status().or(signalled)? as u8)
}
