//! Learning from the kernel which folders a command has written in, so that the rest need no look.

pub(super) use system::FolderWatch;

#[cfg(target_os = "linux")]
mod system {
    use std::collections::{BTreeSet, HashMap};
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    pub struct FolderWatch {
        events: OwnedFd,
        folders: HashMap<i32, String>,
    }

    impl FolderWatch {
        /// Watches each of `folders` under `root`. Returns `None` if the user has too few watches left.
        pub fn start<'a>(root: &Path, folders: impl Iterator<Item = &'a str>) -> Option<Self> {
            let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            let changes = WatchFlags::ATTRIB
                | WatchFlags::CLOSE_WRITE
                | WatchFlags::CREATE
                | WatchFlags::DELETE
                | WatchFlags::MODIFY
                | WatchFlags::MOVE
                | WatchFlags::MOVE_SELF
                | WatchFlags::DONT_FOLLOW;
            let watch = |folder: &str| {
                Some((inotify::add_watch(&events, root.join(folder), changes).ok()?, folder.into()))
            };
            let folders = folders.map(watch).collect::<Option<_>>()?;
            Some(Self { events, folders })
        }

        /// The folders whose files have changed since this was last asked. Returns `None` if more has
        /// happened than that, after which the watch is of no use.
        pub fn take_changed(&self) -> Option<BTreeSet<String>> {
            let of_folders = ReadFlags::ISDIR
                | ReadFlags::QUEUE_OVERFLOW
                | ReadFlags::IGNORED
                | ReadFlags::MOVE_SELF;
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = inotify::Reader::new(&self.events, &mut buffer);
            let mut changed = BTreeSet::new();
            loop {
                match reader.next() {
                    Ok(event) if !event.events().intersects(of_folders) => {
                        changed.insert(self.folders.get(&event.wd())?.clone());
                    }
                    Err(Errno::AGAIN) => return Some(changed),
                    _ => return None,
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::collections::BTreeSet;
    use std::path::Path;

    pub enum FolderWatch {}

    impl FolderWatch {
        pub fn start<'a>(_: &Path, _: impl Iterator<Item = &'a str>) -> Option<Self> {
            None
        }

        pub fn take_changed(&self) -> Option<BTreeSet<String>> {
            match *self {}
        }
    }
}
