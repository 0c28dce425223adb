//! The command's process, from its fork to the program's start.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use anyhow::Context;
use rustix::fs::{MemfdFlags, Mode, memfd_create};
use rustix::io::fcntl_dupfd_cloexec;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_no_new_privs};

use super::fork::fork;
use super::{filter, rules};
use crate::launch::{Bounds, Command, Ending, Launch, Tier, receive, send};

/// The launcher's own descriptors are moved to here, out of the way of those that a command names.
const FIRST_OWN_DESCRIPTOR: i32 = 512;

/// Each message from the child to the supervisor starts with one of these.
const LISTENER: u8 = 0;
const FAILED: u8 = 1;

pub(super) struct Started {
    pub process: Pid,
    /// The descriptor that the broker listens on, in the Landlock tier.
    pub listener: Option<OwnedFd>,
    pub stdin: File,
}

/// Forks the command, and returns once its program runs. Otherwise it says how the launch ended.
pub(super) fn start(launch: &Launch) -> anyhow::Result<Result<Started, Ending>> {
    let given = launch.command.iter().flat_map(|command| &command.inputs);
    let mut inputs = vec![(0, File::open("/dev/null")?)];
    for (number, bytes) in given.filter(|(number, bytes)| *number > 0 || !bytes.is_empty()) {
        inputs.push((*number, in_memory(bytes)?));
    }
    let (from_child, to_parent) = UnixStream::pair()?;
    let Some(process) = fork()? else {
        let moved = fcntl_dupfd_cloexec(&to_parent, FIRST_OWN_DESCRIPTOR);
        let to_parent = moved.map_or(to_parent, UnixStream::from);
        let ending = match (confine(launch, &to_parent), &launch.command) {
            (Err(error), _) => Ending::NotConfined(format!("{error:#}")),
            (Ok(()), Some(command)) => Ending::NotStarted(execute(command, &inputs).to_string()),
            (Ok(()), None) => std::process::exit(0),
        };
        // If the supervisor cannot be told, it has died.
        let _ = (&to_parent).write_all(&[FAILED]).and_then(|()| send(&to_parent, &ending));
        std::process::exit(1);
    };
    drop(to_parent);
    let mut listener = None;
    // The socket closes when the program starts.
    while let Some((mark, descriptor)) = receive_mark(&from_child)? {
        if mark == FAILED {
            return Ok(Err(receive(&from_child)?));
        }
        listener = descriptor;
    }
    let stdin = inputs.into_iter().rfind(|(number, _)| *number == 0).context("it has no stdin")?.1;
    Ok(Ok(Started { process, listener, stdin }))
}

fn in_memory(bytes: &[u8]) -> io::Result<File> {
    let made = memfd_create("input", MemfdFlags::CLOEXEC)?;
    let mut file = File::from(fcntl_dupfd_cloexec(made, FIRST_OWN_DESCRIPTOR)?);
    file.write_all(bytes)?;
    file.rewind().map(|()| file)
}

fn confine(launch: &Launch, to_parent: &UnixStream) -> anyhow::Result<()> {
    // A signal to the command's own process group must not reach the supervisor.
    rustix::process::setsid()?;
    rustix::process::umask(Mode::from_raw_mode(0o022));
    set_limits(launch)?;
    close_all_on_exec().context("descriptors cannot be closed")?;
    set_no_new_privs(true)?;
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rules::restrict(launch).context("Landlock's rules cannot be set")?;
    let listener = filter::install(launch.tier).context("a seccomp filter cannot be installed")?;
    Ok(listener.iter().try_for_each(|listener| send_listener(to_parent, listener))?)
}

/// These back up the supervisor's counts, which name a limit before the kernel's is met.
fn set_limits(launch: &Launch) -> io::Result<()> {
    let file_bytes = launch.bounds.disk_bytes.saturating_mul(2).saturating_add(1 << 20);
    let mut limits = vec![(Resource::Core, 0), (Resource::Fsize, file_bytes)];
    // Outside a user namespace, this would count the operator's other processes too.
    limits.extend(
        (launch.tier == Tier::Namespaces).then_some((Resource::Nproc, 2 * Bounds::THREADS)),
    );
    for (resource, most) in limits {
        let most = Some(getrlimit(resource).current.map_or(most, |now| now.min(most)));
        setrlimit(resource, Rlimit { current: most, maximum: most })?;
    }
    Ok(())
}

/// Covers the descriptors that Lockgate itself has inherited.
#[expect(unsafe_code, reason = "rustix lacks close_range")]
fn close_all_on_exec() -> io::Result<()> {
    // SAFETY: With this flag nothing is closed now, so every owner's descriptor stays valid.
    match unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Becomes the program, or returns why it cannot.
#[expect(unsafe_code, reason = "an input must have the number that the command's arguments name")]
fn execute(command: &Command, inputs: &[(u16, File)]) -> io::Error {
    let joined = command.joins_output.then_some((1, 2));
    let inputs = inputs.iter().map(|(number, file)| (file.as_raw_fd(), i32::from(*number)));
    for (from, to) in inputs.chain(joined) {
        if to >= FIRST_OWN_DESCRIPTOR {
            return io::Error::other(format!("/dev/fd/{to} has too high a number"));
        }
        // SAFETY: From here on the process uses no descriptor of its own below that number.
        if unsafe { libc::dup2(from, to) } == -1 {
            return io::Error::last_os_error();
        }
    }
    std::process::Command::new(&command.program)
        .args(&command.arguments)
        .env_clear()
        .envs(command.env.iter().cloned())
        .current_dir(&command.cwd)
        .exec()
}

fn send_listener(socket: &UnixStream, listener: &OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let descriptors = [listener.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(&[LISTENER])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The next message's first byte and descriptor, or `None` once the socket has closed.
fn receive_mark(socket: &UnixStream) -> io::Result<Option<(u8, Option<OwnedFd>)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut mark = [0];
    let received =
        recvmsg(socket, &mut [IoSliceMut::new(&mut mark)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((received.bytes > 0).then_some((mark[0], descriptor)))
}
