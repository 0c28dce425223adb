//! What a path held before a run changed it, and what it holds after.

use std::io;
use std::sync::Arc;

use super::file::File;

#[derive(Clone)]
pub enum Version {
    Folder,
    /// Its content is its target.
    Link(Hashed),
    File {
        content: Hashed,
        mode: u32,
    },
}

#[derive(Clone)]
pub struct Hashed {
    pub file: Arc<File>,
    /// For a file of the user's, as the run first saw it. The user may have changed it since.
    pub sha256: String,
}

pub struct Difference {
    pub path: String,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Hashed {
    pub(super) fn now(file: Arc<File>) -> io::Result<Self> {
        Ok(Self { sha256: file.sha256()?, file })
    }
}

impl Version {
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Folder => 0,
            Self::Link(content) | Self::File { content, .. } => content.file.size(),
        }
    }

    /// The file that took the place of `before`, unless it is the same.
    pub(super) fn replacing(before: Option<&Self>, file: &File) -> io::Result<Option<Self>> {
        let (content, mut mode) = (Hashed::now(file.snapshot())?, file.mode());
        if let Some(Self::File { content: old, mode: old_mode }) = before {
            if old.sha256 == content.sha256 {
                return Ok(None);
            }
            // WASI has no modes, so a guest that writes a copy and renames it cannot keep one.
            mode = *old_mode;
        }
        Ok(Some(Self::File { content, mode }))
    }
}
