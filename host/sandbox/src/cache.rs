//! Compiled guests, kept between runs.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use wasmtime::Engine;
use wasmtime::component::Component;

const FOLDER_PREFIX: &str = "compiled-";
/// These bounds hold for the entries of all versions of Lockgate together.
const MAX_BYTES: u64 = 2 << 30;
const MAX_UNUSED_TIME: Duration = Duration::from_hours(24 * 90);
/// An entry's time says when it was last used, to within this.
const USE_TICK: Duration = Duration::from_hours(1);

/// A folder of native code. Whoever can write to it can run anything as this user.
pub(crate) struct Cache {
    folder: PathBuf,
}

impl Cache {
    /// Opens this engine's part of the cache under `root`, which must be this user's own.
    pub fn open(root: &Path, engine: &Engine) -> io::Result<Self> {
        let mut engine_hash = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut engine_hash);
        let version = env!("CARGO_PKG_VERSION");
        let folder = root.join(format!("{FOLDER_PREFIX}{version}-{:016x}", engine_hash.finish()));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let found = fs::symlink_metadata(&folder)?;
        if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it is not a folder of your own"));
        }
        if found.mode() & 0o022 != 0 {
            return Err(io::Error::other("others can write to it, so delete it"));
        }
        // The mode is set only if need be, since a warmed cache may be on a read-only filesystem.
        if found.mode() & 0o077 != 0 {
            fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        }
        Ok(Self { folder })
    }

    /// Returns `None` when there is no usable entry, so that a damaged one is compiled again.
    #[expect(unsafe_code, reason = "wasmtime cannot verify compiled code")]
    pub fn get(&self, engine: &Engine, key: &str) -> Option<Component> {
        let path = self.folder.join(key);
        if unused_time(&path.metadata().ok()?) > USE_TICK {
            // A warmed cache may be read-only.
            let _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        // SAFETY: only `put` writes to this owner-only folder, no guest can reach it, and an entry
        // is replaced by renaming, so a mapped file never changes.
        unsafe { Component::deserialize_file(engine, path) }.ok()
    }

    pub fn put(&self, key: &str, compiled: &[u8]) -> anyhow::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(compiled)?;
        // Half an entry after a power cut would be run as native code.
        file.as_file().sync_all()?;
        file.persist(self.folder.join(key))?;
        self.folder.parent().into_iter().for_each(|root| evict(root, MAX_BYTES));
        Ok(())
    }

    /// Waits for any other process that is compiling `key`, and keeps others waiting until dropped.
    pub fn lock(&self, key: &str) -> io::Result<fs::File> {
        let file = fs::File::create(self.folder.join(format!("{key}.lock")))?;
        file.lock()?;
        Ok(file)
    }
}

fn unused_time(entry: &fs::Metadata) -> Duration {
    entry.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// Removes the entries under `root` that have long been unused, and then the least recently used until
/// `most_bytes` are left. A process that has one mapped keeps it. What cannot be removed stays.
fn evict(root: &Path, most_bytes: u64) {
    let entries_of = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let is_ours = |folder: &fs::DirEntry| {
        folder.file_name().to_string_lossy().starts_with(FOLDER_PREFIX)
            && folder.file_type().is_ok_and(|kind| kind.is_dir())
    };
    let entries = entries_of(root).filter(is_ours).flat_map(|folder| entries_of(&folder.path()));
    let mut entries = Vec::from_iter(entries.filter_map(|entry| {
        let found = entry.metadata().ok()?;
        Some((unused_time(&found), found.len(), entry.path()))
    }));
    entries.sort();
    let mut bytes = 0;
    for (unused, size, path) in entries {
        bytes += size;
        if unused > MAX_UNUSED_TIME || bytes > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_entries_of_any_version_go_and_nothing_else() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("compiled-new/used", 0, true),
            ("compiled-old/used", 1, true),
            ("compiled-new/over-the-size", 2, false),
            ("copies/other", 400, true),
        ];
        let put = |path: &str, days: u64| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, "0123456789").unwrap();
            let time = SystemTime::now() - Duration::from_hours(24 * days);
            fs::File::open(path).unwrap().set_modified(time).unwrap();
        };
        files.iter().for_each(|(path, days, _)| put(path, *days));
        evict(root.path(), 25);
        put("compiled-old/unused", 91);
        evict(root.path(), 1000);
        for (path, _, stays) in files.into_iter().chain([("compiled-old/unused", 91, false)]) {
            assert_eq!(root.path().join(path).exists(), stays, "{path}");
        }
    }
}
