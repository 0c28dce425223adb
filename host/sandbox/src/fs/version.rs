//! What a path held before a run changed it, and what it holds after.

use std::io;
use std::sync::Arc;

use super::file::File;

#[derive(Clone)]
pub enum PathVersion {
    Folder,
    /// A link, whose content is its target.
    Link(HashedFile),
    File {
        content: HashedFile,
        mode: u32,
    },
}

#[derive(Clone)]
pub struct HashedFile {
    pub file: Arc<File>,
    /// For a file of the user's, this is its hash as the run first saw it. The user may have
    /// changed it since.
    pub sha256: String,
}

pub struct Difference {
    pub path: String,
    pub before: Option<PathVersion>,
    pub after: Option<PathVersion>,
}

impl HashedFile {
    /// Whether the content can still be read. It cannot for a large file of the user's that the
    /// user has changed since the run read it.
    pub fn is_at_hand(&self) -> bool {
        !self.file.is_on_host() || self.file.sha256().is_ok_and(|now| now == self.sha256)
    }

    pub(super) fn now(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { sha256: file.sha256()?, file })
    }
}

impl PathVersion {
    pub(super) fn of(file: &Arc<File>) -> io::Result<Self> {
        Ok(Self::File { content: HashedFile::now(file.clone())?, mode: file.mode().bits() })
    }

    fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder, Self::Folder) => true,
            (Self::Link(one), Self::Link(other)) => one.sha256 == other.sha256,
            (Self::File { content, mode }, Self::File { content: other, mode: others }) => {
                content.sha256 == other.sha256 && mode == others
            }
            _ => false,
        }
    }
}

impl Difference {
    /// Returns `None` if the two versions are the same.
    pub(super) fn between(
        path: &str,
        before: Option<PathVersion>,
        after: Option<PathVersion>,
    ) -> Option<Self> {
        let is_same = match (&before, &after) {
            (Some(before), Some(after)) => before.is_same_as(after),
            (before, after) => before.is_none() && after.is_none(),
        };
        (!is_same).then(|| Self { path: path.into(), before, after })
    }

    /// Whether the path has a file on both sides, of which just one is executable.
    pub fn changes_executable_bit(&self) -> bool {
        match (&self.before, &self.after) {
            (Some(PathVersion::File { mode: was, .. }), Some(PathVersion::File { mode, .. })) => {
                (was ^ mode) & 0o100 != 0
            }
            _ => false,
        }
    }

    /// Whether the difference is more than a folder that comes or goes.
    pub fn is_of_file(&self) -> bool {
        self.before.iter().chain(&self.after).any(|side| !matches!(side, PathVersion::Folder))
    }
}
