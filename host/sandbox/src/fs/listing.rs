//! All that a guest could read of one overlay, with the hash of each file. A native command's copy is
//! made from this, and its hash says whether a command would see the same files again.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::SystemTime;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::file::File;
use super::lower::LowerDir;
use super::node::FsNode;
use super::overlay::Overlay;
use super::stamp::Stamp;
use super::upper::admit_to;
use super::version::{Difference, HashedFile, PathVersion};
use super::{FsError, FsResult};
use crate::limits::Limit;

const MAX_ENTRIES: usize = 1_000_000;

#[derive(Clone)]
pub enum Listed {
    Folder,
    /// A link that stays inside the directory, with its target.
    Link(String),
    File(ListedFile),
}

#[derive(Clone)]
pub struct ListedFile {
    content: Arc<File>,
    pub sha256: String,
    pub is_executable: bool,
    /// This is `None` for a file that the run has written.
    pub origin: Option<Origin>,
}

/// A version of one of the user's files.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub modified: SystemTime,
    /// This is `None` for a file that was too new to be known by its stamp.
    pub stamp: Option<Stamp>,
}

impl ListedFile {
    pub fn size(&self) -> u64 {
        self.content.size()
    }
}

/// What an overlay's lower directory held when it was walked.
#[derive(Default)]
pub struct LowerListing {
    entries: BTreeMap<String, Listed>,
    /// The hidden and secret paths whose folders are listed, each with whether it is a folder.
    pub withheld: BTreeMap<String, bool>,
    bytes: u64,
    sha256: String,
}

/// A lower directory's listing, with an overlay's changes.
pub struct Listing {
    pub lower: Arc<LowerListing>,
    /// `None` takes away what the lower directory has.
    changes: BTreeMap<String, Option<Listed>>,
}

impl Overlay {
    /// Walks and hashes the whole lower directory. What this user may not read is left out.
    pub fn lower_listing(&self, cancel: &CancellationToken) -> FsResult<LowerListing> {
        let mut listing = LowerListing::default();
        let Some(lower) = self.lower() else { return Ok(listing) };
        let start = SystemTime::now();
        let mut files = Vec::new();
        let mut folders = vec![String::new()];
        while !folders.is_empty() {
            let level = folders.par_drain(..).map(|folder| entries_of(&lower, &folder, cancel));
            for (path, node) in level.collect::<io::Result<Vec<_>>>()?.into_iter().flatten() {
                match node {
                    Some(FsNode::Folder { .. }) => {
                        folders.push(path.clone());
                        listing.entries.insert(path, Listed::Folder);
                    }
                    Some(FsNode::File(file)) => {
                        listing.bytes += file.size();
                        files.push((path, file));
                    }
                    Some(FsNode::Link(target)) => {
                        let leaves =
                            matches!(self.unchanged().find(&path, true), Err(FsError::Denied(_)));
                        let kept = target.filter(|_| !leaves);
                        listing.entries.extend(kept.map(|target| (path, Listed::Link(target))));
                    }
                    None => listing.withheld.extend(lower.hidden_kind(&path).map(|it| (path, it))),
                }
            }
            if listing.entries.len() + files.len() > MAX_ENTRIES {
                return Err(
                    Limit::count("files in a native command's copy", MAX_ENTRIES as u64).into()
                );
            } else if listing.bytes > self.quota.limit {
                let what = "a native command's copy (--max-disk)";
                return Err(Limit::bytes(what, self.quota.limit).into());
            }
        }
        let read = files.into_par_iter().map(|(path, file)| {
            let listed = unless_cancelled(cancel).map_err(FsError::from);
            (listed.and_then(|()| self.listed(&lower, &path, file, start)), path)
        });
        for (listed, path) in read.collect::<Vec<_>>() {
            match listed {
                Ok(file) => _ = listing.entries.insert(path, Listed::File(file)),
                Err(FsError::Secret { .. }) => _ = listing.withheld.insert(path, false),
                Err(FsError::Io(error)) if is_out_of_reach(&error) => {}
                Err(error) => return Err(error),
            }
        }
        // An empty folder is in no clone of the repository, so it must not tell two of them apart.
        let of_files = listing.entries.iter().filter(|(_, it)| !matches!(it, Listed::Folder));
        listing.sha256 = sha256_of("", of_files.map(|(path, listed)| (path, Some(listed))));
        Ok(listing)
    }

    /// Describes the user's `file`, which was found at `path` after the time `start`.
    fn listed(
        &self,
        lower: &LowerDir,
        path: &str,
        file: Arc<File>,
        start: SystemTime,
    ) -> FsResult<ListedFile> {
        let sha256 = match file.stamp().and_then(|stamp| lower.scans.assumed_hash(path, stamp)) {
            Some(sha256) => sha256,
            None => {
                let digest = admit_to(Some(lower), path, &file, &self.quota)?;
                digest.ok_or(ErrorKind::NotFound)?.sha256().into()
            }
        };
        let stamp = file.stamp().filter(|stamp| stamp.is_settled_by(start));
        let origin = Some(Origin { modified: file.modified(), stamp });
        Ok(ListedFile { is_executable: file.is_executable(), origin, content: file, sha256 })
    }

    /// Takes the user's files at these paths, while they have these stamps, to have these hashes and
    /// to hold no secret. That spares a listing from reading them.
    pub fn assume_hashes(&self, known: impl Iterator<Item = (String, Stamp, String)>) {
        if let Some(lower) = self.lower() {
            lower.scans.assume(known);
        }
    }

    /// The content of `listed`, which is at `path`. If the user has changed that since and the run has
    /// no copy, it is what they have now, unless that is nothing or a secret.
    pub fn content_of(&self, path: &str, listed: &ListedFile) -> Option<HashedFile> {
        let as_listed = |file| HashedFile { file, sha256: listed.sha256.clone() };
        let Some(lower) = self.lower().filter(|_| listed.origin.is_some()) else {
            return Some(as_listed(listed.content.clone()));
        };
        lower.scans.copy_of(path, &listed.sha256).map(as_listed).or_else(|| {
            let FsNode::File(file) = lower.node(path).ok()?? else { return None };
            let sha256 =
                admit_to(Some(&lower), path, &file, &self.quota).ok()??.sha256().to_owned();
            Some(HashedFile { file: lower.scans.copy_of(path, &sha256).unwrap_or(file), sha256 })
        })
    }

    /// Puts this overlay's changes, as far as they are `wanted`, on the listing of its lower directory.
    pub fn listing(
        &self,
        lower: Arc<LowerListing>,
        wanted: impl Fn(&Difference) -> bool,
    ) -> io::Result<Listing> {
        let listed = |version| match version {
            PathVersion::Folder => Some(Listed::Folder),
            PathVersion::Link(_) => None,
            PathVersion::File { content, mode } => Some(Listed::File(ListedFile {
                content: content.file,
                sha256: content.sha256,
                is_executable: mode & 0o100 != 0,
                origin: None,
            })),
        };
        let differences = self.differences()?.into_iter().filter(wanted);
        let changes = differences.map(|change| (change.path, change.after.and_then(listed)));
        Ok(Listing { lower, changes: changes.collect() })
    }
}

/// Each name in the lower directory's `folder`, with what guests find there.
fn entries_of(
    lower: &LowerDir,
    folder: &str,
    cancel: &CancellationToken,
) -> io::Result<Vec<(String, Option<FsNode>)>> {
    unless_cancelled(cancel)?;
    let entries = lower.entries(folder);
    entries.or_else(|error| if is_out_of_reach(&error) { Ok(Vec::new()) } else { Err(error) })
}

fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::NotFound)
}

fn unless_cancelled(cancel: &CancellationToken) -> io::Result<()> {
    if cancel.is_cancelled() { Err(ErrorKind::Interrupted.into()) } else { Ok(()) }
}

impl LowerListing {
    pub fn entries(&self) -> &BTreeMap<String, Listed> {
        &self.entries
    }

    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

impl Listing {
    pub fn get(&self, path: &str) -> Option<&Listed> {
        self.changes.get(path).map_or_else(|| self.lower.entries.get(path), Option::as_ref)
    }

    /// The entries that the overlay has changed. `None` is one that it has removed.
    pub fn changes(&self) -> &BTreeMap<String, Option<Listed>> {
        &self.changes
    }

    /// About what a copy takes on a disk, at most.
    pub fn disk_bytes(&self) -> u64 {
        let size =
            |listed: &Listed| if let Listed::File(file) = listed { file.content.size() } else { 0 };
        let changed: u64 = self.changes.values().flatten().map(size).sum();
        self.lower.bytes + changed + 8192 * (self.lower.entries.len() + self.changes.len()) as u64
    }

    pub fn sha256(&self) -> String {
        sha256_of(&self.lower.sha256, self.changes.iter().map(|(path, it)| (path, it.as_ref())))
    }
}

fn sha256_of<'a>(
    start: &str,
    entries: impl Iterator<Item = (&'a String, Option<&'a Listed>)>,
) -> String {
    let mut hasher = Sha256::new_with_prefix(start);
    for (path, listed) in entries {
        let (kind, detail) = match listed {
            None => ("removed", ""),
            Some(Listed::Folder) => ("folder", ""),
            Some(Listed::Link(target)) => ("link", target.as_str()),
            Some(Listed::File(file)) if file.is_executable => ("program", file.sha256.as_str()),
            Some(Listed::File(file)) => ("file", file.sha256.as_str()),
        };
        [path, "\0", kind, "\0", detail, "\0"].into_iter().for_each(|part| hasher.update(part));
    }
    hex::encode(hasher.finalize())
}
