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
/// Most runs have two copies: the agent's and the gates'.
const KEPT_COPIES: usize = 2;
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
    fn new(files: WorkingCopy) -> Self {
        Self { disk: DiskUse::of(files.path().into()), files, furnished: None }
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
    spare: Option<Spare>,
    state: Mutex<CopyState>,
}

/// Where a copy is kept between runs.
#[derive(Clone)]
pub(super) struct Spare {
    pub path: PathBuf,
    /// The workspace's folder in the copy.
    pub folder: String,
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
    /// `view` is the overlay that the workspace will be copied from.
    pub fn with<T>(
        &self,
        view: &Overlay,
        work: impl FnOnce(&mut CommandsCopy) -> anyhow::Result<(T, bool)>,
    ) -> anyhow::Result<T> {
        let mut state = self.0.state.lock();
        let result = self.open(&mut state, view).and_then(|mut copy| {
            let (value, is_fit) = work(&mut copy)?;
            state.copy = is_fit.then_some(copy);
            Ok(value)
        });
        if state.copy.is_none() {
            remove_folder(&self.0.path)?;
        }
        result
    }

    fn open(&self, state: &mut CopyState, view: &Overlay) -> anyhow::Result<CommandsCopy> {
        let Leased { path, spare, .. } = &*self.0;
        let mut is_used = std::mem::take(&mut state.is_used);
        let kept = state.copy.take().or_else(|| {
            is_used = true;
            let Spare { path: kept_at, folder } = spare.as_ref()?;
            WorkingCopy::from_spare(kept_at, path, folder, view).ok().map(CommandsCopy::new)
        });
        if let Some(mut copy) = kept
            && (!is_used || copy.clean().is_ok())
        {
            return Ok(copy);
        }
        remove_folder(path)?;
        Ok(CommandsCopy::new(WorkingCopy::create(path.clone())?))
    }
}

pub(crate) struct Copies {
    folder: PathBuf,
    /// The first copies are kept at this path, each with its number after it.
    pub(super) spare: Option<Spare>,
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
            Ok(Self { folder, spare: None, all: Mutex::default(), _lock: lock })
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
        let spare = self.spare.clone().filter(|_| all.len() < KEPT_COPIES);
        let spare =
            spare.map(|it| Spare { path: it.path.with_extension(all.len().to_string()), ..it });
        let lease = CopyLease(Arc::new(Leased { path, spare, state: Mutex::default() }));
        all.push((lease.clone(), wanted));
        lease
    }

    /// Waits for every command to end, and takes the copies away. This blocks.
    pub fn remove(&self) {
        let all = std::mem::take(&mut *self.all.lock());
        for (CopyLease(leased), _) in all {
            if let Some((copy, spare)) = leased.state.lock().copy.take().zip(leased.spare.as_ref())
            {
                // Without a spare, the next run only takes longer.
                let _ = copy.files.into_spare(&spare.path, &spare.folder);
            }
        }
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
