//! Keeping a copy of the user's own files in the cache, so that the next run writes only what differs.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use lockgate_sandbox::fs::Overlay;

use super::WorkingCopy;
use super::folders::{real_folder, remove_folder};
use super::mirror::{Mirror, Mirrored};

const MANIFEST: &str = "manifest";
/// A project takes two: the agent's and the gates'.
const MAX_SPARES: usize = 6;

impl WorkingCopy {
    /// Moves the spare at `spare` to `path`, for the slot in `folder`. It tells `view` the hashes that
    /// were known. It fails if there is none, or it is on another filesystem.
    pub fn from_spare(
        spare: &Path,
        path: &Path,
        folder: &str,
        view: &Overlay,
    ) -> anyhow::Result<Self> {
        fs::rename(spare, path)?;
        let entries: BTreeMap<String, Mirrored> =
            postcard::from_bytes(&fs::read(path.join(MANIFEST))?)?;
        view.assume_hashes(entries.iter().filter_map(|(path, mirrored)| {
            let Mirrored::File(file) = mirrored else { return None };
            Some((path.clone(), file.origin?.stamp?, file.sha256.clone()))
        }));
        let mut copy = Self::create(path.into())?;
        copy.mirrors.insert(folder.into(), Mirror { entries, ..Mirror::default() });
        Ok(copy)
    }

    /// Makes this the spare at `spare`, with nothing in it but the user's own files of the slot in
    /// `folder`. The next user has to [`Self::clean`] it, which checks each of those.
    pub fn into_spare(mut self, spare: &Path, folder: &str) -> anyhow::Result<()> {
        self.mirrors.retain(|own, _| own == folder);
        let Some(mirror) = self.mirrors.get_mut(folder) else { return Ok(()) };
        // The kernel takes a while to end a watch.
        rayon::spawn({
            let watch = mirror.watch.take();
            move || drop(watch)
        });
        mirror.clean(&real_folder(&self.root, folder)?)?;
        let manifest = postcard::to_stdvec(&mirror.entries)?;
        self.clean_beside("")?;
        fs::write(self.path.join(MANIFEST), manifest)?;
        let cache = spare.with_file_name("");
        DirBuilder::new().recursive(true).mode(0o700).create(&cache)?;
        fs::rename(&self.path, spare)?;
        Ok(evict(&cache, &self.path)?)
    }
}

/// Removes the oldest spares. Each is first moved to the free path `away`, so that no run takes half of one.
fn evict(cache: &Path, away: &Path) -> io::Result<()> {
    let entries = fs::read_dir(cache)?.flatten();
    let mut dated: Vec<_> =
        entries.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path()))).collect();
    dated.sort();
    let mut oldest = dated.iter().rev().skip(MAX_SPARES);
    oldest.try_for_each(|(_, path)| fs::rename(path, away).and_then(|()| remove_folder(away)))
}
