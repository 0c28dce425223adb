//! What can be at a path.

use std::sync::Arc;
use std::time::SystemTime;

use super::file::File;

#[derive(Clone)]
pub enum FsNode {
    File(Arc<File>),
    /// `over_lower` says that the lower directory has a real folder at the same path.
    Folder {
        over_lower: bool,
        /// When the folder last changed. This is `None` for a folder that the host made.
        modified: Option<SystemTime>,
    },
    /// A link of the lower directory. The target is absent when it would show a host path.
    Link(Option<String>),
}

impl FsNode {
    pub(crate) const NEW_FOLDER: Self = Self::Folder { over_lower: false, modified: None };
}
