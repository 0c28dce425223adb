//! Entering new namespaces: user, mount, process, network, IPC, host name and cgroup.

use std::os::fd::AsRawFd;
use std::{fs, io};

use anyhow::Context;
use rustix::net::{AddressFamily, SocketType, socket};
use rustix::process::{
    Signal, WaitOptions, getegid, geteuid, set_parent_process_death_signal, waitpid,
};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::fork::{SignalFence, fork};
use super::root;
use crate::launch::Launch;

/// Returns in the first process of the new namespaces, which has the launch's places for its root.
pub(super) fn enter(launch: &Launch) -> anyhow::Result<SignalFence> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    unshare().context("namespaces cannot be made")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
        .context("the user cannot be mapped into a user namespace")?;
    if let Some(supervisor) = fork()? {
        waitpid(Some(supervisor), WaitOptions::empty())?;
        std::process::exit(0);
    }
    set_parent_process_death_signal(Some(Signal::KILL))?;
    root::enter(&launch.places, launch.bounds.memory_bytes)?;
    rustix::system::sethostname(b"localhost")?;
    raise_loopback().context("the loopback cannot be set up")?;
    SignalFence::check()
}

#[expect(unsafe_code, reason = "rustix has no safe call that makes namespaces")]
fn unshare() -> io::Result<()> {
    let namespaces = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWUTS
        | UnshareFlags::NEWCGROUP;
    // SAFETY: Only unsharing the table of descriptors is unsound, and that flag is not given.
    Ok(unsafe { unshare_unsafe(namespaces) }?)
}

#[expect(unsafe_code, reason = "a network device is set up through an ioctl")]
fn raise_loopback() -> io::Result<()> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: The request is plain data, for which all zeros are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: This ioctl reads one `ifreq`, which lives through the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
