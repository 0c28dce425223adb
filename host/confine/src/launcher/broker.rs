//! Setting modes and times for a command of the Landlock tier.
//!
//! Landlock does not govern either, and compilers and git need both. So the filter stops those calls,
//! and the supervisor makes them itself, on a descriptor that it has checked. It never lets the
//! command's own call go on, since the command could change the path in between.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{AT_FDCWD, c_int, c_long, seccomp_notif, seccomp_notif_resp};
use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;

use crate::launch::{Place, Source};

pub(super) struct Broker {
    listener: OwnedFd,
    writable: Vec<PathBuf>,
}

/// One stopped call. A `path` or `times` of 0 is a null pointer of the command's.
struct Request {
    folder: c_int,
    path: u64,
    flags: c_int,
    change: Change,
}

enum Change {
    Mode(u64),
    Times(u64),
}

impl Request {
    fn of(call: &seccomp_notif) -> Option<Self> {
        let [first, second, third, fourth, ..] = call.data.args;
        let (folder, path, flags, change) = match c_long::from(call.data.nr) {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => (AT_FDCWD, first, 0, Change::Mode(second)),
            libc::SYS_fchmod => (first as c_int, 0, 0, Change::Mode(second)),
            libc::SYS_fchmodat => (first as c_int, second, 0, Change::Mode(third)),
            libc::SYS_utimensat => (first as c_int, second, fourth as c_int, Change::Times(third)),
            _ => return None,
        };
        Some(Self { folder, path, flags, change })
    }
}

impl AsFd for Broker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

impl Broker {
    pub fn new(listener: OwnedFd, places: &[Place]) -> Self {
        let written = |place: &Place| match &place.source {
            Source::Write(host) => host.canonicalize().ok(),
            _ => None,
        };
        Self { listener, writable: places.iter().filter_map(written).collect() }
    }

    /// Answers the next call. One whose process has died meanwhile needs no answer.
    pub fn answer(&self) {
        let Ok(call) = self.receive() else { return };
        let result = self.perform(&call);
        let error = result.err().map_or(0, |error| -error.raw_os_error().unwrap_or(libc::EPERM));
        let mut answer = seccomp_notif_resp { id: call.id, val: 0, error, flags: 0 };
        let _ = self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer);
    }

    fn perform(&self, call: &seccomp_notif) -> io::Result<()> {
        let request = Request::of(call).ok_or(Errno::NOSYS)?;
        let process = PathBuf::from(format!("/proc/{}", call.pid));
        let memory = File::open(process.join("mem"))?;
        // The id could have passed to another process before its memory was opened.
        self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { call.id })?;
        let file = open_target(&request, &process, &memory)?;
        let checked = format!("/proc/self/fd/{}", file.as_raw_fd());
        let real = fs::read_link(&checked)?;
        if !self.writable.iter().any(|folder| real.starts_with(folder)) {
            return Err(Errno::PERM.into());
        }
        Ok(match request.change {
            Change::Mode(mode) => {
                rustix::fs::chmod(&checked, Mode::from_raw_mode(mode as u32 & 0o1777))
            }
            Change::Times(address) => {
                rustix::fs::utimensat(CWD, &checked, &times_at(address, &memory)?, AtFlags::empty())
            }
        }?)
    }

    #[expect(unsafe_code, reason = "the kernel wants a zeroed structure")]
    fn receive(&self) -> io::Result<seccomp_notif> {
        // SAFETY: The structure is plain numbers, for which all zeros are valid.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call).map(|()| call)
    }

    #[expect(unsafe_code, reason = "the listener is used through ioctls")]
    fn ioctl<T>(&self, request: libc::Ioctl, value: &mut T) -> io::Result<()> {
        // SAFETY: Each of the three callers passes the type that its request reads or writes.
        match unsafe { libc::ioctl(self.listener.as_raw_fd(), request, std::ptr::from_mut(value)) }
        {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

/// Opens what the request names, as its process would find it.
fn open_target(request: &Request, process: &Path, memory: &File) -> io::Result<OwnedFd> {
    let folder = match request.folder {
        AT_FDCWD => process.join("cwd"),
        number => process.join(format!("fd/{number}")),
    };
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    let mut buffer = [0; libc::PATH_MAX as usize];
    if request.path != 0 {
        memory.read_at(&mut buffer, request.path).map_err(|_| Errno::FAULT)?;
    }
    let name = CStr::from_bytes_until_nul(&buffer).map_err(|_| Errno::NAMETOOLONG)?;
    let name = Path::new(OsStr::from_bytes(name.to_bytes()));
    let path = match name.strip_prefix("/proc/self") {
        _ if name.as_os_str().is_empty() => folder,
        // The C library changes a mode without following a link in this way.
        Ok(own) => process.join(own),
        Err(_) => {
            flags.set(OFlags::NOFOLLOW, request.flags & libc::AT_SYMLINK_NOFOLLOW != 0);
            folder.join(name)
        }
    };
    Ok(rustix::fs::open(path, flags, Mode::empty())?)
}

fn times_at(address: u64, memory: &File) -> io::Result<Timestamps> {
    let mut words = [0, UTIME_NOW, 0, UTIME_NOW].map(i64::to_ne_bytes);
    if address != 0 {
        memory.read_exact_at(words.as_flattened_mut(), address).map_err(|_| Errno::FAULT)?;
    }
    let time = |at: usize| Timespec {
        tv_sec: i64::from_ne_bytes(words[at]),
        tv_nsec: i64::from_ne_bytes(words[at + 1]),
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(2) })
}
