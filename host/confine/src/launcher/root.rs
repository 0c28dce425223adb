//! Building the root that a command has in the namespace tier.
//!
//! Each mount is made while the host's root is there, and attached once that is gone. So a link that
//! a command has planted on the way to a mount point leads nowhere on the host.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Context;
use rustix::fs::{CWD, FileType, fstat};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags, fsconfig_create, fsconfig_set_flag, fsconfig_set_string, fsmount,
    fsopen, mount_change, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, fchdir, pivot_root};

use super::rules::DEVICES;
use crate::launch::{Place, Source};

const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
const INERT: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Makes `places` all that this process has. They are in the order of their paths.
pub(super) fn enter(places: &[Place], memory_bytes: u64) -> anyhow::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .context("nothing can be mounted in a user namespace")?;
    let cannot_show = |place: &Place| format!("{} cannot be mounted", place.at.display());
    let mounts = places.iter().map(|it| mount_of(&it.source).with_context(|| cannot_show(it)));
    let mounts = mounts.collect::<anyhow::Result<Vec<_>>>()?;
    let kernels = kernels_mounts(memory_bytes).context("/proc or /dev cannot be mounted")?;
    let root = leave_hosts_root().context("the root cannot be changed")?;

    kernels.iter().try_for_each(|(at, mount)| attach(mount, at.as_ref()))?;
    DEVICE_LINKS.into_iter().try_for_each(|(at, target)| symlink(target, at))?;
    for (place, mount) in places.iter().zip(&mounts) {
        put(place, mount.as_ref()).with_context(|| cannot_show(place))?;
    }
    let is_frame = |(place, _): &(&Place, _)| matches!(place.source, Source::Empty);
    let frames = places.iter().zip(&mounts).filter(is_frame).flat_map(|(_, mount)| mount);
    Ok(frames.chain([&root]).try_for_each(|mount| restrict(mount, READ_ONLY, 0))?)
}

fn mount_of(source: &Source) -> io::Result<Option<OwnedFd>> {
    Ok(Some(match source {
        Source::Read(host) => bind(host, INERT | READ_ONLY)?,
        Source::Write(host) => bind(host, INERT)?,
        Source::Overlay { lower, upper, work } => {
            // The kernel would read a `:` or a `,` in a path as the end of it.
            let open = [File::open(lower)?, File::open(upper)?, File::open(work)?];
            let [lower, upper, work] =
                open.each_ref().map(|folder| format!("/proc/self/fd/{}", folder.as_raw_fd()));
            let options = [
                ("lowerdir", &*lower),
                ("upperdir", &upper),
                ("workdir", &work),
                ("userxattr", ""),
            ];
            filesystem("overlay", &options, INERT)?
        }
        Source::Empty => filesystem("tmpfs", &[("mode", "755")], INERT)?,
        Source::Link(_) | Source::Text(_) => return Ok(None),
    }))
}

fn kernels_mounts(memory_bytes: u64) -> io::Result<Vec<(&'static str, OwnedFd)>> {
    let shared_memory = [("size", &*memory_bytes.to_string()), ("nr_inodes", "65536")];
    let terminals = [("ptmxmode", "666"), ("max", "256")];
    let mut mounts = vec![
        // Root needs no capability to write the kernel's settings, so they must be read-only.
        ("/proc", filesystem("proc", &[], INERT | READ_ONLY)?),
        ("/dev/shm", filesystem("tmpfs", &shared_memory, INERT)?),
        ("/dev/pts", filesystem("devpts", &terminals, libc::MOUNT_ATTR_NOSUID)?),
    ];
    for device in DEVICES {
        mounts.push((device, bind(device.as_ref(), READ_ONLY)?));
    }
    Ok(mounts)
}

/// Changes to an empty root, and returns its mount.
fn leave_hosts_root() -> io::Result<OwnedFd> {
    let root = filesystem("tmpfs", &[("mode", "755")], INERT)?;
    // A new root must be attached somewhere first.
    attach(&root, "/dev".as_ref())?;
    fchdir(&root)?;
    pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    chdir("/")?;
    Ok(root)
}

fn put(Place { at, source }: &Place, mount: Option<&OwnedFd>) -> io::Result<()> {
    fs::create_dir_all(at.parent().unwrap_or(at))?;
    match source {
        // A slot's own file of that name comes first.
        Source::Link(_) if at.symlink_metadata().is_ok() => Ok(()),
        Source::Link(target) => symlink(target, at),
        Source::Text(text) => fs::write(at, text),
        _ => mount.into_iter().try_for_each(|mount| attach(mount, at)),
    }
}

fn attach(mount: &OwnedFd, at: &Path) -> io::Result<()> {
    if FileType::from_raw_mode(fstat(mount)?.st_mode).is_dir() {
        fs::create_dir_all(at)?;
    } else if !at.exists() {
        File::create_new(at)?;
    }
    Ok(move_mount(mount, "", CWD, at, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn bind(host: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let whole = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE;
    let mount = open_tree(CWD, host, whole | OpenTreeFlags::OPEN_TREE_CLOEXEC)?;
    restrict(&mount, attributes, libc::AT_RECURSIVE).map(|()| mount)
}

/// Makes a filesystem of `kind`. An option with an empty value is a flag.
fn filesystem(kind: &str, options: &[(&str, &str)], attributes: u64) -> io::Result<OwnedFd> {
    let settings = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for &(name, value) in options {
        match value {
            "" => fsconfig_set_flag(&settings, name)?,
            value => fsconfig_set_string(&settings, name, value)?,
        }
    }
    fsconfig_create(&settings)?;
    let attributes = MountAttrFlags::from_bits_retain(attributes as u32);
    Ok(fsmount(&settings, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

#[expect(unsafe_code, reason = "rustix lacks mount_setattr")]
fn restrict(mount: impl AsFd, attributes: u64, flags: libc::c_int) -> io::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let mount = mount.as_fd().as_raw_fd();
    let flags = flags | libc::AT_EMPTY_PATH;
    let size = size_of_val(&change);
    // SAFETY: The kernel reads the empty string and `size` bytes of `change`, which outlive the call.
    match unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, c"".as_ptr(), flags, &change, size)
    } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
