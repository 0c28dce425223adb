//! Reads a sequence, which is numbered entries that run in order.

use lockgate_source::Code;

use super::node::{can_be_node, name_of, split_number};
use super::sentinel::{OF_NODES, Typed};
use super::{AssemblyLoader, FolderContext};
use crate::graph::NodeId;
use crate::snapshot::SnapshotEntry;

const MAX_DIGITS: usize = 9;

fn numbering_advice(name: &str) -> String {
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &name[..name.len() - rest.len()];
    match rest.strip_prefix(['_', ' ', '.']).filter(|rest| !digits.is_empty() && *rest != "md") {
        Some(rest) => {
            format!("A hyphen must follow the number. Name it {digits}-{}.", rest.trim_start())
        }
        None if name.eq_ignore_ascii_case("README.md") => {
            "Name it README.md, in those capitals.".into()
        }
        None => format!("Order matters here. Name it 01-{name}."),
    }
}

impl AssemblyLoader<'_> {
    pub(super) fn sequence(
        &mut self,
        folder: &SnapshotEntry,
        entries: &[&SnapshotEntry],
        scope: &FolderContext,
    ) -> Vec<NodeId> {
        let count_before = self.diagnostics.len();
        if entries.is_empty() {
            let sentence = "It holds no stage. Add one, such as 01-work.md.";
            self.refuse(Code::FolderEmpty, &folder.path, sentence);
        }
        let mut numbered: Vec<(u32, &SnapshotEntry)> =
            entries.iter().filter_map(|entry| Some((self.number(entry)?, *entry))).collect();
        numbered.sort_by_key(|(number, _)| *number);
        for [(number, first), (next, second)] in numbered.array_windows() {
            if number == next {
                let sentence = format!("{} has the same number. Renumber one.", first.name);
                self.refuse(Code::NumberDuplicate, &second.path, sentence);
            }
        }
        let steps: Vec<Option<NodeId>> =
            numbered.iter().map(|(_, entry)| self.step(entry, scope)).collect();
        let nodes: Vec<NodeId> = steps.iter().flatten().copied().collect();
        // An entry with a bad number may be the stage that is meant to come last.
        let all_are_placed =
            numbered.len() == entries.iter().filter(|entry| can_be_node(entry)).count();
        if let (Some(Some(last)), Some((_, entry))) = (steps.last(), numbered.last())
            && self.nodes[last.0].stage().is_none()
            && all_are_placed
        {
            let sentence = "A sequence ends in a stage. Add one after this container.";
            self.refuse(Code::TailContainer, &entry.path, sentence);
        } else if nodes.len() == steps.len() && all_are_placed {
            self.check_fanouts(&nodes, count_before);
        }
        nodes
    }

    fn number(&mut self, entry: &SnapshotEntry) -> Option<u32> {
        let (code, sentence) = match split_number(&entry.name) {
            _ if entry.is_refused() => return None,
            _ if !can_be_node(entry) => {
                self.refuse_entry(entry, "Only numbered stages and containers belong here", &[]);
                return None;
            }
            None => (Code::NumberMissing, numbering_advice(&entry.name)),
            Some((digits, _)) if digits.len() > MAX_DIGITS => {
                (Code::NumberInvalid, "A number has at most nine digits. Shorten it.".into())
            }
            // The name becomes a file's in `$INPUT`.
            Some(_) if name_of(entry).is_empty() => {
                (Code::NumberInvalid, "It has only a number. Add a name after the hyphen.".into())
            }
            Some((digits, _)) => return digits.parse().ok(),
        };
        self.refuse(code, &entry.path, sentence);
        None
    }

    fn step(&mut self, entry: &SnapshotEntry, scope: &FolderContext) -> Option<NodeId> {
        if !entry.is_folder() {
            return Some(self.node(entry, entry, &[], scope));
        }
        match self.type_of(entry, &OF_NODES) {
            Typed::By { sentinel, others } => Some(self.node(entry, sentinel, &others, scope)),
            Typed::Untyped(_) => {
                self.refuse_untyped(entry, &OF_NODES);
                None
            }
            Typed::Refused => None,
        }
    }
}
