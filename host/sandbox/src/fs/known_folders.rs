//! What is remembered of a user's folders while a guest runs, so that a path costs one look at the disk
//! however deep it is. Files are always looked at afresh.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use cap_std::fs::{Dir, Metadata};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::no_links::open_folder;
use super::split;

/// A guest that waits for the user to change a folder sees that after this long.
const FRESH_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct KnownFolders(Mutex<Calls>);

#[derive(Default)]
struct Calls {
    running: usize,
    known: Option<Known>,
}

struct Known {
    since: Instant,
    /// When each folder that guests may see was last changed, by its path.
    shown: HashMap<String, Option<SystemTime>>,
    /// Only one folder is kept open, so that a guest cannot use up the host's descriptors.
    open: Option<(String, Arc<Dir>)>,
}

/// A guest's call. Folders are remembered only while there is one, and each starts with none.
pub(crate) struct RunningCall(Arc<KnownFolders>);

impl Drop for RunningCall {
    fn drop(&mut self) {
        let mut calls = self.0.0.lock();
        *calls = Calls { running: calls.running - 1, known: None };
    }
}

impl KnownFolders {
    pub fn begin_call(self: &Arc<Self>) -> RunningCall {
        let mut calls = self.0.lock();
        *calls = Calls { running: calls.running + 1, known: None };
        RunningCall(self.clone())
    }

    fn known(&self) -> Option<MappedMutexGuard<'_, Known>> {
        let known = MutexGuard::try_map(self.0.lock(), |calls| {
            let new = || Known { since: Instant::now(), shown: HashMap::new(), open: None };
            (calls.running > 0).then(|| calls.known.get_or_insert_with(new))
        });
        known.ok()
    }

    /// The time of the folder at `path`, if guests are known to see a folder there.
    pub fn shown(&self, path: &str) -> Option<Option<SystemTime>> {
        self.known()?.shown.get(path).copied()
    }

    pub fn note_shown(&self, path: &str, modified: Option<SystemTime>) {
        self.known().iter_mut().for_each(|known| _ = known.shown.insert(path.into(), modified));
    }

    /// Forgets what has been known for too long.
    pub fn expire(&self) {
        self.0.lock().known.take_if(|known| known.since.elapsed() > FRESH_TIME);
    }

    /// Describes what `root` has at `path`, and follows no link at its end.
    pub fn metadata(&self, root: &Dir, path: &str) -> io::Result<Metadata> {
        let (folder, name) = split(path);
        let Some(mut known) = self.known().filter(|_| !folder.is_empty()) else {
            return root.symlink_metadata(path);
        };
        let handle = match known.open.as_ref().filter(|(open, _)| open == folder) {
            Some((_, handle)) => handle.clone(),
            None => known.open.insert((folder.into(), open_folder(root, folder)?.into())).1.clone(),
        };
        drop(known);
        handle.symlink_metadata(name)
    }
}
