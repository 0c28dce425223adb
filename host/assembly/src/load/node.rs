//! What stages and containers have in common: a name, and a sentinel that gives their kind.

use super::{AssemblyLoader, FolderContext};
use crate::graph::{Kind, Node, NodeId};
use crate::snapshot::SnapshotEntry;

/// A node's place in the snapshot.
pub(super) struct Parts<'a> {
    pub entry: &'a SnapshotEntry,
    pub sentinel: &'a SnapshotEntry,
    /// The other entries of the node's folder.
    pub others: &'a [&'a SnapshotEntry],
    pub scope: &'a FolderContext,
}

impl AssemblyLoader<'_> {
    /// Reads a stage or a container. For a stage file, `entry` is its own `sentinel`.
    pub(super) fn node(
        &mut self,
        entry: &SnapshotEntry,
        sentinel: &SnapshotEntry,
        others: &[&SnapshotEntry],
        scope: &FolderContext,
    ) -> NodeId {
        let id = &entry.path[scope.flow_path.len() + 1..];
        let mut node = Node {
            name: name_of(entry).into(),
            id: id.strip_suffix(".md").filter(|_| !entry.is_folder()).unwrap_or(id).into(),
            file: sentinel.path.clone(),
            options: scope.options.clone(),
            skills: scope.skills.clone(),
            place: scope.place.clone(),
            kind: Kind::Stage(Box::default()),
        };
        let parts = Parts { entry, sentinel, others, scope };
        node.kind = lockgate_source::with_stack(|| match sentinel.name.as_str() {
            "LOOP.md" => self.looped(&mut node, &parts),
            "CHOOSE.md" => self.choice(&mut node, &parts),
            "PARALLEL.md" => self.parallel(&mut node, &parts),
            "FANOUT.md" => self.fanout(&parts),
            _ => self.stage(&mut node, &parts),
        });
        self.add(node)
    }
}

/// Splits a name such as `01-name` into its digits and the rest.
pub(super) fn split_number(name: &str) -> Option<(&str, &str)> {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit());
    name.split_once('-').filter(|(digits, _)| is_number(digits))
}

/// The name of a stage file or folder: without a number, and without `.md`.
pub(super) fn name_of(entry: &SnapshotEntry) -> &str {
    let name = split_number(&entry.name).map_or(entry.name.as_str(), |(_, rest)| rest);
    name.strip_suffix(".md").unwrap_or(name)
}

pub(super) fn can_be_node(entry: &SnapshotEntry) -> bool {
    let is_scope = ["skills", "subflows"].contains(&entry.name.as_str());
    !is_scope && (entry.file().is_none() || entry.name.ends_with(".md"))
}
