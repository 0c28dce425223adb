//! Opening a path of a user's directory with no link on the way.
//!
//! The rules judge a path by its names. The user can turn a folder into a link at any moment, as a
//! checkout does, and that link could lead to what the rules hide.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use cap_std::fs::Dir;
use rustix::fs::{Mode, OFlags, openat};
use rustix::io::Errno;

/// A folder that may only be passed through can be opened with this.
#[cfg(target_os = "linux")]
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::PATH);
#[cfg(not(target_os = "linux"))]
const FOLDER: OFlags = OFlags::DIRECTORY;

pub(super) fn open_folder(root: &Dir, path: &str) -> io::Result<Dir> {
    open(root, if path.is_empty() { "." } else { path }.as_ref(), FOLDER).map(Dir::from)
}

/// It does not wait, should the path have become a FIFO.
pub(super) fn open_file(root: &Dir, path: &Path) -> io::Result<File> {
    open(root, path, OFlags::NONBLOCK).map(File::from)
}

/// `path` has no `..`. A link on its way makes it missing.
fn open(root: &Dir, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let always = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let name_by_name = || {
        let mut folder = None::<OwnedFd>;
        let mut names = path.iter().peekable();
        while let Some(name) = names.next() {
            let flags = always | if names.peek().is_some() { FOLDER } else { flags };
            let parent = folder.as_ref().map_or(root.as_fd(), AsFd::as_fd);
            folder = Some(openat(parent, name, flags, Mode::empty())?);
        }
        folder.ok_or(Errno::NOENT)
    };
    #[cfg(target_os = "linux")]
    let opened = {
        use rustix::fs::{ResolveFlags, openat2};
        let how = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        match openat2(root, path, always | flags, Mode::empty(), how) {
            // Older kernels lack this call, and some containers forbid it.
            Err(Errno::NOSYS | Errno::PERM) => name_by_name(),
            opened => opened,
        }
    };
    #[cfg(not(target_os = "linux"))]
    let opened = name_by_name();
    Ok(opened.map_err(|error| if error == Errno::LOOP { Errno::NOENT } else { error })?)
}
