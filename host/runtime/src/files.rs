//! The files that all the stages of a run have in common.

use std::io;
use std::sync::Arc;

use lockgate_record::{PathState, WORKSPACE};
use lockgate_sandbox::fs::{Access, DiskQuota, Journal, Mount, Mounts, Overlay, PathContent};
use lockgate_workspace::{Checkpoint, CopyOrigin};

use crate::directories::DeclaredSlot;

pub(crate) struct SharedFiles {
    /// The copy-on-write view that `$PWD` is in.
    pub view: Arc<Overlay>,
    pub declared: Arc<[DeclaredSlot]>,
    pub checkpoint: Checkpoint,
    pub disk: Arc<DiskQuota>,
    pub tmp_max_bytes: u64,
}

impl SharedFiles {
    pub fn new_tmp(&self) -> Arc<Overlay> {
        Overlay::empty(&self.disk.part("$TMP (tmp-max-bytes)", self.tmp_max_bytes))
    }

    /// Saves what has been written to `view` since `journal` was last asked, so that it outlasts a
    /// crash. `copy` is set when the view is a flow's copy.
    pub fn save_progress(
        &self,
        view: &Overlay,
        copy: Option<&CopyOrigin>,
        journal: &Journal,
    ) -> io::Result<()> {
        let in_view = |path: String| Some(path.strip_prefix(WORKSPACE)?.strip_prefix('/')?.into());
        self.checkpoint.save(view, copy, journal.take_unsaved().into_iter().filter_map(in_view))
    }
}

/// The mounts that every stage of a run has in common.
pub(crate) fn shared_mounts(
    view: &Arc<Overlay>,
    access: Access,
    declared: &[DeclaredSlot],
) -> impl Iterator<Item = Mount> {
    let declared =
        declared.iter().map(|slot| Mount::new(&slot.mount_point, &slot.tree, Access::Read));
    let mounts = [Mount::new(WORKSPACE, view, access)].into_iter().chain(declared);
    mounts.map(|mount| Mount { journaled: true, ..mount })
}

/// Whether a guest path is in one of the [`shared_mounts`].
pub(crate) fn is_shared_path(path: &str) -> bool {
    path.starts_with(WORKSPACE) || path.starts_with("/slots/")
}

/// The mounts whose files can outlast a stage.
pub(crate) fn lasting_mounts(
    view: &Arc<Overlay>,
    declared: &[DeclaredSlot],
    tmp: &Arc<Overlay>,
    journal: Arc<Journal>,
) -> Mounts {
    let table = shared_mounts(view, Access::Write, declared).chain([Mount::new(
        "/tmp",
        tmp,
        Access::Write,
    )]);
    Mounts { table: table.collect(), journal }
}

/// What a path holds, as the record says it.
pub(crate) fn to_record(content: PathContent) -> Option<PathState> {
    match content {
        PathContent::Nothing => None,
        PathContent::Folder => Some(PathState::Folder),
        PathContent::Link => Some(PathState::Link),
        PathContent::File { sha256 } => Some(PathState::File(sha256)),
    }
}
