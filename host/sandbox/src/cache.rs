//! Compiled guests, kept between runs.

use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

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
        let folder = root.join(format!("compiled-{version}-{:016x}", engine_hash.finish()));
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
        // SAFETY: only `put` writes to this owner-only folder, no guest can reach it, and an entry
        // is replaced by renaming, so a mapped file never changes.
        unsafe { Component::deserialize_file(engine, self.folder.join(key)) }.ok()
    }

    pub fn put(&self, key: &str, component: &Component) -> anyhow::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&component.serialize()?)?;
        // Half an entry after a power cut would be run as native code.
        file.as_file().sync_all()?;
        file.persist(self.folder.join(key))?;
        Ok(())
    }

    /// Waits for any other process that is compiling `key`, and keeps others waiting until dropped.
    pub fn lock(&self, key: &str) -> io::Result<fs::File> {
        let file = fs::File::create(self.folder.join(format!("{key}.lock")))?;
        file.lock()?;
        Ok(file)
    }
}
