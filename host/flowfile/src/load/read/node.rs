//! Sequences, and what all nodes have: an id, one kind, and `on-fail`.

use lockgate_source::Code;

use super::{FlowReader, YamlKey};
use crate::address::is_identifier;
use crate::scope::NameType;
use crate::{Kind, Node, Schema, condition, limits, outputs};

const ADDRESS_WORDS: [&str; 9] =
    ["input", "item", "diff", "output", "ok", "error", "previous", "carry", "ledger"];

/// A node's kind, or `None` if the node is refused, and the type of its output either way.
pub type KindAndOutput = (Option<Kind>, Schema);

#[derive(Default)]
pub struct Sequence {
    pub nodes: Vec<Node>,
    /// The type of each node's output by its id, including those of refused nodes.
    pub outputs: Vec<(String, Schema)>,
}

impl Sequence {
    pub fn last_output(&self) -> Option<Schema> {
        self.outputs.last().map(|(_, output)| output.clone())
    }
}

impl FlowReader<'_, '_> {
    /// Reads the nodes under the key `name`, which must be there and must hold at least one.
    pub(super) fn nodes_under(&mut self, owner: &YamlKey, name: &str) -> Sequence {
        self.required(owner, name).map(|key| self.sequence(&key, false)).unwrap_or_default()
    }

    /// Reads a list of nodes, and leaves the id of each in scope.
    pub(super) fn sequence(&mut self, key: &YamlKey, may_be_empty: bool) -> Sequence {
        let mut sequence = Sequence::default();
        let Some(items) = self.list(key, "a list of nodes") else { return sequence };
        if items.is_empty() && !may_be_empty {
            self.wrong::<()>(key, "a list of one or more nodes");
        }
        for (number, item) in (1..).zip(items) {
            let id = item
                .value
                .get("id")
                .and_then(|id| id.as_str())
                .filter(|id| (1..=200).contains(&id.len()));
            let at = id.map_or_else(|| format!("{}[{number}]", key.at), String::from);
            let item = YamlKey { at, ..item };
            if !self.has_room(&item, 1, 0) {
                break;
            }
            let (kind, output) = lockgate_source::with_stack(|| self.node(&item));
            let continues = self.continues(&item);
            self.scope.bind(&item.at, NameType::Node(output.clone()));
            sequence.outputs.push((item.at.clone(), output.clone()));
            let id = item.at;
            let line = Some(item.line);
            sequence.nodes.extend(kind.map(|kind| Node { id, line, continues, output, kind }));
        }
        sequence
    }

    /// Counts `size` more nodes, which reach `depth` below this level, and returns whether the flow
    /// is still within its limits.
    pub(super) fn has_room(&mut self, key: &YamlKey, size: usize, depth: usize) -> bool {
        self.notes.size += size;
        self.notes.depth = self.notes.depth.max(self.around.len() + depth);
        let passed = if self.notes.size > limits::NODES {
            format!("A flow has at most {} nodes, with those of each call.", limits::NODES)
        } else if self.loader.nesting + depth > limits::NESTING {
            format!("Blocks and calls nest at most {} deep.", limits::NESTING)
        } else {
            return !self.notes.cut_short;
        };
        self.report_at(key, Code::LimitExceeded, passed);
        self.notes.cut_short = true;
        false
    }

    fn node(&mut self, node: &YamlKey) -> KindAndOutput {
        if node.value.entries().is_none() {
            let message = "A node is a mapping, with an `id` and a kind such as `agent`.";
            return (self.refuse(node, Code::KeyType, message), Schema::unknown());
        }
        let kind = self.kind(node);
        self.id(node, kind.as_ref().map(|(kind, _)| *kind));
        let Some((kind, main)) = kind else { return (None, Schema::unknown()) };
        let (kind, output) = match kind {
            "agent" => self.turn(node, &main),
            "choice" => self.choice(node, &main),
            "parallel" => self.parallel(node, &main),
            "map" => self.map(node, &main),
            "loop" => self.looped(node, &main),
            "check" => (self.check(node, &main), outputs::check()),
            "commit" => (self.commit(node, &main), outputs::commit()),
            "ask" => self.ask(node, &main),
            _ => self.call(node, &main),
        };
        if !output.is_within(limits::OUTPUT_PARTS, limits::OUTPUT_DEPTH) {
            let message = "Its output nests too many other outputs.";
            return (self.refuse(node, Code::LimitExceeded, message), Schema::unknown());
        }
        (kind, output)
    }

    fn id(&mut self, node: &YamlKey, kind: Option<&'static str>) {
        let Some(key) = self.required(node, "id") else { return };
        let Some(id) = self.text(&key) else { return };
        if !is_identifier(&id) || id.len() > 100 {
            let rule = "Use up to 100 ASCII letters, digits and `_`, and no digit first.";
            self.report_at(&key, Code::InvalidId, format!("`{id}` cannot be an id. {rule}"));
        } else if ADDRESS_WORDS.contains(&&*id) || condition::RESERVED.contains(&&*id) {
            let message = format!("`{id}` has a meaning in addresses or conditions. Pick another.");
            self.report_at(&key, Code::ReservedId, message);
        }
        if let Some((line, _)) = self.notes.ids.get(&id) {
            self.report_at(
                &key,
                Code::DuplicateId,
                format!("The node on line {line} is `{id}` too."),
            );
        } else {
            self.notes.ids.insert(id, (node.line, kind));
        }
    }

    fn continues(&mut self, node: &YamlKey) -> bool {
        let Some(key) = node.get("on-fail") else { return false };
        key.value.as_str() == Some("continue") || self.wrong(&key, "`continue`").unwrap_or(false)
    }
}
