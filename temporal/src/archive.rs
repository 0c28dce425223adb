//! Folders as tar archives, each of which the store takes whole or not at all.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use lockgate_record::{HostPaths, RECORD_FILE, SCRATCH_FOLDER};
use walkdir::WalkDir;

/// Packs one folder again and again, each time with only the files that have changed.
#[derive(Default)]
pub struct Packer {
    packed: HashMap<PathBuf, (u64, SystemTime)>,
}

impl Packer {
    /// Leaves out a run's scratch files, and the paths of its machine.
    pub fn pack(&mut self, folder: &Path) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(Vec::new());
        let is_left_out = |path: &Path| {
            [SCRATCH_FOLDER, HostPaths::FILE].iter().any(|name| path == folder.join(name))
        };
        // A record is read before the files that it names, so that it names none that the archive lacks.
        let records_first =
            WalkDir::new(folder).min_depth(1).sort_by_key(|entry| entry.file_name() != RECORD_FILE);
        for entry in records_first.into_iter().filter_entry(|entry| !is_left_out(entry.path())) {
            let entry = entry?;
            let found = entry.metadata()?;
            let stamp = if found.is_dir() {
                (0, SystemTime::UNIX_EPOCH)
            } else {
                (found.len(), found.modified()?)
            };
            if entry.file_type().is_symlink()
                || self.packed.insert(entry.path().into(), stamp) == Some(stamp)
            {
                continue;
            }
            let content = if found.is_file() { std::fs::read(entry.path())? } else { Vec::new() };
            let mut header = tar::Header::new_gnu();
            header.set_metadata_in_mode(&found, tar::HeaderMode::Deterministic);
            header.set_size(content.len() as u64);
            let inside = entry.path().strip_prefix(folder).map_err(io::Error::other)?;
            archive.append_data(&mut header, inside, content.as_slice())?;
        }
        archive.into_inner()
    }
}

/// Unpacks only files and folders, and nothing outside `folder`.
pub fn unpack(archive: &[u8], folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        if [tar::EntryType::Regular, tar::EntryType::Directory]
            .contains(&entry.header().entry_type())
        {
            entry.unpack_in(folder)?;
        }
    }
    Ok(())
}
