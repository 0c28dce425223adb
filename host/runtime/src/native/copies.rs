//! The copies that a run's native commands work in. Each is kept, so that builds stay warm.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use lockgate_confine::DiskUse;
use lockgate_sandbox::fs::Overlay;
use lockgate_source::Environment;
use lockgate_workspace::{WorkingCopy, remove_folder};
use parking_lot::Mutex;
use tempfile::TempDir;

const PREFIX: &str = "lockgate-copies-";
/// A folder this young may not have been locked yet.
const LEAST_AGE_OF_LEFTOVER: Duration = Duration::from_mins(1);

/// The folder inside a copy that holds the slot at the guest path `at`.
pub(super) fn copy_folder_of(at: &str) -> String {
    format!("root{at}")
}

pub(crate) struct CommandsCopy {
    pub files: WorkingCopy,
    pub disk: DiskUse,
    /// The variables that lead into its home folder. This is `None` until that and `.git` are made.
    pub furnished: Option<Vec<(&'static str, PathBuf)>>,
}

impl CommandsCopy {
    fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self {
            files: WorkingCopy::create(path.clone())?,
            disk: DiskUse::of(path),
            furnished: None,
        })
    }

    /// Removes all that commands have left, and keeps the user's files that none has touched.
    fn clean(&mut self) -> io::Result<()> {
        self.furnished = None;
        self.disk = DiskUse::of(self.files.path().into());
        self.files.clean()
    }
}

/// One user's hold on a copy. While any exists, the copy is not given to another.
#[derive(Clone)]
pub(crate) struct CopyLease(Arc<Leased>);

struct Leased {
    path: PathBuf,
    state: Mutex<CopyState>,
}

#[derive(Default)]
struct CopyState {
    /// This is `None` before the first command, and after one that has spoilt it.
    copy: Option<CommandsCopy>,
    /// Whether what is in it is of an earlier lease.
    is_used: bool,
}

impl CopyLease {
    /// Waits for the copy, and does `work` in it. The copy is thrown away unless that says to keep it.
    pub fn with<T>(
        &self,
        work: impl FnOnce(&mut CommandsCopy) -> anyhow::Result<(T, bool)>,
    ) -> anyhow::Result<T> {
        let mut state = self.0.state.lock();
        let mut copy =
            state.copy.take().map_or_else(|| CommandsCopy::create(self.0.path.clone()), Ok)?;
        let cleaned = if std::mem::take(&mut state.is_used) { copy.clean() } else { Ok(()) };
        let result = cleaned.map_err(Into::into).and_then(|()| work(&mut copy));
        match result {
            Ok((_, true)) => state.copy = Some(copy),
            _ => remove_folder(&self.0.path)?,
        }
        result.map(|(value, _)| value)
    }
}

pub(crate) struct Copies {
    folder: PathBuf,
    /// Each copy, with the view that it follows. A gate's follows none.
    all: Mutex<Vec<(CopyLease, Weak<Overlay>)>>,
    _lock: File,
}

impl Copies {
    /// Makes the run's folder for copies. It lies apart from the user's home, since tools look for
    /// their settings in every folder above a project. `/tmp` is often in memory.
    pub fn create(environment: &Environment) -> io::Result<Self> {
        let make_in = |base: &Path| {
            let base = base.canonicalize()?;
            let folder = TempDir::with_prefix_in(PREFIX, &base)?.keep();
            fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            let lock = File::open(&folder)?;
            lock.lock_shared()?;
            remove_leftovers(&base);
            Ok(Self { folder, all: Mutex::default(), _lock: lock })
        };
        match environment.path("TMPDIR") {
            Some(base) => make_in(&base),
            None => make_in("/var/tmp".as_ref()).or_else(|_: io::Error| make_in("/tmp".as_ref())),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The copy that follows `view`. Without a view, it is one that holds nothing of any command's.
    pub fn lease(&self, view: Option<&Arc<Overlay>>) -> CopyLease {
        let wanted = view.map(Arc::downgrade).unwrap_or_default();
        let mut all = self.all.lock();
        if let Some((lease, _)) = all.iter().find(|(_, it)| view.is_some() && it.ptr_eq(&wanted)) {
            return lease.clone();
        }
        let is_free = |(lease, follows): &&mut (CopyLease, Weak<Overlay>)| {
            follows.strong_count() == 0 && Arc::strong_count(&lease.0) == 1
        };
        if let Some((lease, follows)) = all.iter_mut().find(is_free) {
            *follows = wanted;
            lease.0.state.lock().is_used = true;
            return lease.clone();
        }
        let path = self.folder.join(all.len().to_string());
        let lease = CopyLease(Arc::new(Leased { path, state: Mutex::default() }));
        all.push((lease.clone(), wanted));
        lease
    }

    /// Waits for every command to end, and removes the copies. This blocks.
    pub fn remove(&self) {
        let all = std::mem::take(&mut *self.all.lock());
        all.iter().for_each(|(lease, _)| lease.0.state.lock().copy = None);
        // What cannot be removed now is tried again by a later run.
        let _ = remove_folder(&self.folder);
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Removes the copies of this user's runs that were killed.
fn remove_leftovers(base: &Path) {
    let entries = fs::read_dir(base).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX)) {
        if let Ok(found) = entry.metadata()
            && found.is_dir()
            && found.uid() == rustix::process::geteuid().as_raw()
            && found
                .modified()
                .is_ok_and(|it| it.elapsed().is_ok_and(|age| age > LEAST_AGE_OF_LEFTOVER))
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = remove_folder(&entry.path());
        }
    }
}
