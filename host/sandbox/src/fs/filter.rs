//! What a [`LowerDir`](super::LowerDir) asks before it lets a guest have a path.
//!
//! The sandbox enforces the answers and has no rule of its own. The rules are in the `rules` module
//! of `lockgate-workspace`.

use std::io::{self, Read};

use super::FsError;

/// Says which paths of one directory guests may not have. Each path is relative to that directory.
pub trait PathFilter: Send + Sync {
    /// Says whether `path` does not exist for guests and cannot be made. No grant lifts this.
    fn protection(&self, path: &str) -> Option<Protection>;

    /// Says whether guests do not see `path`, though a grant could show it.
    fn hides(&self, path: &str, is_folder: bool) -> io::Result<bool>;

    /// The reason that the record gives for a hidden path.
    fn reason_for_hiding(&self) -> &'static str;

    /// Says whether its name makes a file at `path` a secret, revealed or not.
    fn secret_by_name(&self, path: &str) -> Option<Secret>;

    /// Says whether its content makes the file at `path` a secret, revealed or not.
    /// It gives each piece of `content` to `sink` once, so that the file is read only once.
    fn secret_by_content(
        &self,
        path: &str,
        content: &mut dyn Read,
        sink: &mut dyn FnMut(&[u8]),
    ) -> io::Result<Option<Secret>>;

    /// As [`Self::secret_by_content`], for a file that has been read whole.
    fn secret_in(&self, path: &str, content: &[u8]) -> Option<Secret>;

    /// Says whether the operator has opened the secret file at `path`.
    fn reveals(&self, path: &str) -> bool;

    /// Says whether `path` is of the kind that is hidden, whether or not the operator has shown it.
    fn ignores(&self, path: &str, is_folder: bool) -> io::Result<bool>;
}

/// Why a path is protected, in the words of the record.
#[derive(Clone, Copy)]
pub struct Protection {
    pub reason: &'static str,
    /// Why the folder that holds the path cannot be removed or moved.
    pub reason_for_holder: &'static str,
}

/// Why a file is listed but can be neither read nor written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Secret {
    /// The reason that the record gives.
    pub reason: &'static str,
    /// Whether the file's name gives it away. Otherwise its content does.
    pub is_known_by_name: bool,
    /// Whether a grant can open the file.
    pub can_be_revealed: bool,
}

impl Secret {
    pub(super) fn at(self, path: &str) -> FsError {
        FsError::Secret { path: path.into(), secret: self }
    }
}
