//! Mount points for the places that lie inside other places.
//!
//! A repository in the host's `/tmp` is under the command's own `/tmp`, for example. What has to be
//! made there is no work of the command's, so it is taken away again.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::launch::{Launch, Place, Source, Tier};

/// The entries that were made for one launch. Dropping this removes them.
pub(crate) struct MountPoints(Vec<PathBuf>);

impl MountPoints {
    /// Puts the launch's places in the order of mounting, and adds what they need.
    pub fn make(launch: &mut Launch) -> io::Result<Self> {
        let mut made = Self(Vec::new());
        if launch.tier == Tier::Landlock {
            return Ok(made);
        }
        let mut wanted = std::mem::take(&mut launch.places);
        wanted.sort_by(|one, other| one.at.cmp(&other.at));
        for place in wanted {
            let holder = launch.places.iter().rfind(|holder| place.at.starts_with(&holder.at));
            // A folder that is not at the host's own path is one of the caller's scratch folders.
            if let Some(Place { at, source: Source::Read(host) | Source::Write(host) }) = holder
                && at != host
                && let Some(missing) = first_missing(host, place.at.strip_prefix(at).unwrap_or(at))
            {
                made.0.push(host.join(&missing));
                if at.join(&missing) != place.at {
                    fs::create_dir(host.join(&missing))?;
                    launch.places.push(Place::new(at.join(missing), Source::Empty));
                }
            }
            launch.places.push(place);
        }
        Ok(made)
    }
}

/// The shortest start of `path` that `folder` lacks, if only real folders lead to it.
fn first_missing(folder: &Path, path: &Path) -> Option<PathBuf> {
    let mut start = PathBuf::new();
    for name in path {
        start.push(name);
        match folder.join(&start).symlink_metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => return None,
            Err(_) => return Some(start),
        }
    }
    None
}

impl Drop for MountPoints {
    fn drop(&mut self) {
        // The command may have put a link on the way, and nothing outside may be removed through it.
        let is_direct = |path: &&PathBuf| {
            path.parent().is_some_and(|folder| folder.canonicalize().is_ok_and(|it| it == folder))
        };
        for path in self.0.iter().filter(is_direct) {
            // What stays is only clutter in a scratch folder.
            let _ = fs::remove_dir(path).or_else(|_| fs::remove_file(path));
        }
    }
}
