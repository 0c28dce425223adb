//! The files under a folder that some globs pick.

use std::fs::FileType;
use std::path::{Path, PathBuf};

use globset::GlobSet;
use lockgate_sdk::path::SlotPath;
use walkdir::WalkDir;

use crate::globs::{WILDCARDS, anchored, compiled};

pub struct Walk {
    root: SlotPath,
    /// It is empty if every file is wanted.
    wanted: GlobSet,
    unwanted: GlobSet,
}

pub struct Entry {
    pub path: PathBuf,
    /// The path as the model would write it.
    pub shown: String,
}

impl Walk {
    /// A glob that starts with `!` leaves files out.
    pub fn new(
        root: Option<SlotPath>,
        globs: &[String],
        ignores_case: bool,
    ) -> Result<Self, String> {
        let mut root = root.unwrap_or_default();
        let (mut wanted, mut unwanted) = (Vec::new(), Vec::new());
        let wanted_count = globs.iter().filter(|glob| !glob.starts_with('!')).count();
        for glob in globs {
            let negated = glob.strip_prefix('!');
            match (negated, SlotPath::new(negated.unwrap_or(glob)).is_rooted()) {
                (Some(glob), false) => unwanted.push(anchored(glob)),
                (None, false) => wanted.push(anchored(glob)),
                (None, true) if wanted_count == 1 => {
                    let inside;
                    (root, inside) = rebased(&root, glob)?;
                    wanted.push(inside.into());
                }
                (_, true) => return Err(format!("The glob `{glob}` must be relative to `path`.")),
            }
        }
        let [wanted, unwanted] = [wanted, unwanted].map(|globs| compiled(&globs, ignores_case));
        Ok(Self { root, wanted: wanted?, unwanted: unwanted? })
    }

    /// Each entry that is wanted and `is_of_kind`, once its links are followed, or a line that says what
    /// could not be listed.
    pub fn entries(
        &self,
        is_of_kind: fn(&FileType) -> bool,
    ) -> Result<impl Iterator<Item = Result<Entry, String>>, String> {
        let base = self.root.resolve()?;
        base.metadata().map_err(|error| self.root.error(error))?;
        let inside = base.clone();
        let entries = WalkDir::new(&base).into_iter().filter_entry(move |entry| {
            entry.depth() == 0 || !self.has(&self.unwanted, &inside, entry.path())
        });
        Ok(entries.filter_map(move |entry| {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => return Some(Err(format!("[{error}]\n"))),
            };
            let path = entry.path();
            let is_wanted = (entry.depth() > 0 || path.is_file())
                && (self.wanted.is_empty() || self.has(&self.wanted, &base, path));
            let shown = || self.root.show(path.strip_prefix(&base).unwrap_or(path));
            let kind = || match entry.path_is_symlink() {
                true => path.metadata().ok().map(|found| found.file_type()),
                false => Some(entry.file_type()),
            };
            (is_wanted && kind().is_some_and(|kind| is_of_kind(&kind)))
                .then(|| Ok(Entry { path: path.into(), shown: shown() }))
        }))
    }

    /// Models write a glob from the folder that is searched, or from where that is written from.
    fn has(&self, globs: &GlobSet, base: &Path, path: &Path) -> bool {
        if globs.is_empty() {
            return false;
        }
        let relative = path.strip_prefix(base).unwrap_or(path);
        let as_written = self.root.show(relative);
        let as_written = as_written.trim_start_matches("./");
        globs.is_match(relative) || as_written != relative.as_os_str() && globs.is_match(as_written)
    }
}

/// A rooted glob's folder, which is all of it before a wildcard, and the rest of it.
fn rebased<'a>(root: &SlotPath, glob: &'a str) -> Result<(SlotPath, &'a str), String> {
    // The braces of `${SLOT}` are no wildcard.
    let first = glob.find('/').unwrap_or(glob.len());
    let plain = first + glob[first..].find(WILDCARDS).unwrap_or(glob.len() - first);
    let Some(slash) = glob[..plain].rfind('/').filter(|slash| slash + 1 < glob.len()) else {
        return Ok((SlotPath::new(glob), "**"));
    };
    let folder = match &glob[..slash.max(1)] {
        above if above.starts_with("..") => SlotPath::new(&root.show(Path::new(above))),
        folder => SlotPath::new(folder),
    };
    folder.resolve()?;
    Ok((folder, &glob[slash + 1..]))
}
