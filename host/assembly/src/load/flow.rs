//! Reads a flow's folder, under `flows/` or any `subflows/`.

use super::sentinel::{OF_FLOWS, Typed};
use super::{AssemblyLoader, FolderContext, Sentinel, without};
use crate::graph::{Flow, FlowId, Flows, Kind, NodeId};
use crate::options::ConfigSource;
use crate::reach::MAX_SUBFLOW_CALLS;
use crate::snapshot::SnapshotEntry;

impl AssemblyLoader<'_> {
    /// The flows of the `subflows/` among `entries`.
    pub(super) fn subflows(&mut self, entries: &[&SnapshotEntry]) -> Flows {
        let folder = entries.iter().find(|entry| entry.name == "subflows");
        folder.map(|folder| self.flows_in(folder)).unwrap_or_default()
    }

    pub(super) fn flows_in(&mut self, holder: &SnapshotEntry) -> Flows {
        let is_entry_point = holder.path == "flows";
        let folders = self.folders_in(holder, "flow").into_iter();
        let read = |folder: &SnapshotEntry| {
            Some((
                folder.name.clone(),
                lockgate_source::with_stack(|| self.flow(folder, is_entry_point))?,
            ))
        };
        folders.filter_map(read).collect()
    }

    fn flow(&mut self, folder: &SnapshotEntry, is_entry_point: bool) -> Option<FlowId> {
        let (sentinel, entries) = match self.type_of(folder, &OF_FLOWS) {
            Typed::By { sentinel, others } => (sentinel, others),
            Typed::Untyped(_) => {
                self.refuse_untyped(folder, &["FLOW.md"]);
                return None;
            }
            Typed::Refused => return None,
        };
        let root = self.root.clone();
        let Sentinel { options, body, own_keys } =
            self.sentinel(sentinel, ConfigSource::Flow, &root.options, |keys| {
                let max_depth = (sentinel.name == "DESCEND.md").then(|| {
                    let keys = keys.require("max-depth", "how deep the flow may call itself");
                    keys.integer("max-depth", 1..=MAX_SUBFLOW_CALLS + 1)
                });
                let description =
                    keys.require("description", "what the flow is for").line("description");
                (description, keys.one_of("tmp", &["stage", "flow"]), max_depth.flatten())
            });
        let (description, tmp, max_depth) = own_keys;
        let scope = FolderContext {
            flow_path: folder.path.clone(),
            options,
            skills: self.skills(&entries, &root.skills, "flow-local"),
            admits_fanout: is_entry_point,
            ..root
        };
        let subflows = self.subflows(&entries);
        let steps = self.sequence(folder, &without(&entries, &["skills", "subflows"]), &scope);
        self.flows.push(Flow {
            name: folder.name.clone(),
            path: folder.path.clone(),
            description: description.unwrap_or_default(),
            procedure: body.unwrap_or_default(),
            shares_tmp: tmp == Some("flow"),
            max_depth,
            subflows,
            nodes: self.depth_first(&steps),
            steps,
        });
        Some(FlowId(self.flows.len() - 1))
    }

    fn depth_first(&self, steps: &[NodeId]) -> Vec<NodeId> {
        let mut ahead: Vec<NodeId> = steps.iter().rev().copied().collect();
        let mut nodes = Vec::new();
        while let Some(id) = ahead.pop() {
            nodes.push(id);
            match &self.nodes[id.0].kind {
                Kind::Loop { steps, .. } => ahead.extend(steps.iter().rev()),
                Kind::Choose { alternatives: branches, .. } | Kind::Parallel { branches, .. } => {
                    ahead.extend(branches.iter().flat_map(|branch| &branch.steps).rev());
                }
                Kind::Stage(_) | Kind::Fanout(_) => {}
            }
        }
        nodes
    }
}
