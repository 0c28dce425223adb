//! Numbered entries that run in order.

use super::sentinel::{OF_NODES, Typed};
use super::{Loader, Scope};
use crate::fault::{Code, Fault};
use crate::graph::{Kind, Node, NodeId, Stage};
use crate::snapshot::Entry;

const MAX_DIGITS: usize = 9;

/// The digits and the rest of `01-name`.
pub(super) fn split_number(name: &str) -> Option<(&str, &str)> {
    let is_number = |digits: &str| !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_digit());
    name.split_once('-').filter(|(digits, _)| is_number(digits))
}

/// The name of a stage file or folder: without a number, and without `.md`.
pub(super) fn name_of(entry: &Entry) -> &str {
    let name = split_number(&entry.name).map_or(entry.name.as_str(), |(_, rest)| rest);
    name.strip_suffix(".md").unwrap_or(name)
}

pub(super) fn can_be_node(entry: &Entry) -> bool {
    let is_scope = ["skills", "subflows"].contains(&entry.name.as_str());
    !is_scope && (entry.file().is_none() || entry.name.ends_with(".md"))
}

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

impl Loader<'_> {
    pub(super) fn sequence(
        &mut self,
        folder: &Entry,
        entries: &[&Entry],
        scope: &Scope,
    ) -> Vec<NodeId> {
        let earlier_faults = self.faults.len();
        if entries.is_empty() {
            let sentence = "It holds no stage. Add one, such as 01-work.md.";
            self.refuse(Code::FolderEmpty, &folder.path, sentence);
        }
        let mut numbered: Vec<(u32, &Entry)> =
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
        // An entry with a bad number may be the stage that is meant to come last.
        let all_are_placed =
            numbered.len() == entries.iter().filter(|entry| can_be_node(entry)).count();
        if let (Some(Some(last)), Some((_, entry))) = (steps.last(), numbered.last())
            && self.nodes[last.0].stage().is_none()
            && all_are_placed
        {
            let sentence = "A sequence ends in a stage. Add one after this container.";
            self.refuse(Code::TailContainer, &entry.path, sentence);
        } else if steps.iter().all(Option::is_some) && all_are_placed {
            self.check_fanouts(
                &steps.iter().flatten().copied().collect::<Vec<_>>(),
                earlier_faults,
            );
        }
        steps.into_iter().flatten().collect()
    }

    fn number(&mut self, entry: &Entry) -> Option<u32> {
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

    fn step(&mut self, entry: &Entry, scope: &Scope) -> Option<NodeId> {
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

    /// Reads a stage or a container. For a stage file, `entry` is its own `sentinel`.
    pub(super) fn node(
        &mut self,
        entry: &Entry,
        sentinel: &Entry,
        others: &[&Entry],
        scope: &Scope,
    ) -> NodeId {
        let id = &entry.path[scope.flow_path.len() + 1..];
        let mut node = Node {
            name: name_of(entry).into(),
            id: id.strip_suffix(".md").filter(|_| !entry.is_folder()).unwrap_or(id).into(),
            file: sentinel.path.clone(),
            options: scope.options.clone(),
            skills: scope.skills.clone(),
            place: scope.place.clone(),
            kind: Kind::Stage(Box::<Stage>::default()),
        };
        let folder = Parts { entry, sentinel, others, scope };
        node.kind = crate::with_stack(|| match sentinel.name.as_str() {
            "LOOP.md" => self.repeating(&mut node, &folder),
            "CHOOSE.md" => self.choice(&mut node, &folder),
            "PARALLEL.md" => self.parallel(&mut node, &folder),
            "FANOUT.md" => self.fanout(&folder),
            _ => self.stage(&mut node, &folder),
        });
        self.add(node)
    }

    /// A fan-out stands between a stage that writes JSON and another stage.
    fn check_fanouts(&mut self, steps: &[NodeId], earlier_faults: usize) {
        for (position, id) in steps.iter().enumerate() {
            let Kind::Fanout(_) = self.nodes[id.0].kind else { continue };
            let stage_at = |position: Option<usize>| self.nodes[steps.get(position?)?.0].stage();
            let sentence = match (stage_at(position.checked_sub(1)), stage_at(Some(position + 1))) {
                (Some(before), Some(_)) if before.extension() == "json" => continue,
                (_, Some(_)) => "Put a stage with a schema.json just before it, to list its items.",
                (_, None) => "Put an ordinary stage just after it, to read its outputs.",
            };
            let file = self.nodes[id.0].file.clone();
            // A schema that was refused leaves its stage looking as if it had none.
            let before = position.checked_sub(1).map(|before| &self.nodes[steps[before].0].file);
            let schema = before
                .and_then(|file| Some(format!("{}schema.json", file.strip_suffix("STAGE.md")?)));
            let explains =
                |fault: &Fault| fault.path == file || Some(&fault.path) == schema.as_ref();
            if !self.faults[earlier_faults..].iter().any(explains) {
                self.refuse(Code::ValueInvalid, &file, sentence);
            }
        }
    }
}

/// A node's place in the snapshot.
pub(super) struct Parts<'a> {
    pub entry: &'a Entry,
    pub sentinel: &'a Entry,
    /// The rest of its folder.
    pub others: &'a [&'a Entry],
    pub scope: &'a Scope,
}
