//! Sequences, and what all nodes have: an id, one kind, and `on-fail`.

use std::path::{Component, Path};
use std::time::Duration;

use super::{Key, Reader};
use crate::address::is_word;
use crate::fault::{listing, nearest};
use crate::schema::Shape;
use crate::scope::Binding;
use crate::{Kind, Node, Schema, condition, limits, outputs};

const CHECK_TIME: Duration = Duration::from_mins(2);
const ADDRESS_WORDS: [&str; 9] =
    ["input", "item", "diff", "output", "ok", "error", "previous", "carry", "ledger"];

/// Each key that gives a node its kind, with the keys that may stand beside it.
const KINDS: [(&str, &[&str]); 12] = [
    ("agent", &["reads", "output", "memory", "verdict", "retry", "timeout"]),
    ("agent-from", &["among", "reads", "output", "memory", "verdict", "retry", "timeout"]),
    ("choice", &["default"]),
    ("parallel", &["copies", "fail-fast"]),
    ("map", &["do", "concurrency", "copies", "fail-fast", "ledger"]),
    ("map-from", &["do", "max", "concurrency", "copies", "fail-fast", "ledger"]),
    ("loop", &["do", "max", "give-up", "carry", "ledger"]),
    ("check", &["timeout"]),
    ("commit", &[]),
    ("ask", &["options", "confirm", "enough", "default", "reads", "timeout"]),
    ("ask-from", &["options", "confirm", "enough", "default", "reads", "timeout"]),
    ("flow", &["input"]),
];

/// A node's kind unless a fault prevents it, and the type of its output either way.
pub type Read = (Option<Kind>, Schema);

#[derive(Default)]
pub struct Sequence {
    pub nodes: Vec<Node>,
    /// By id, those of faulty nodes too.
    pub outputs: Vec<(String, Schema)>,
}

impl Sequence {
    pub fn last_output(&self) -> Option<Schema> {
        self.outputs.last().map(|(_, output)| output.clone())
    }
}

impl Reader<'_, '_> {
    /// The nodes under a key that must be there, and must hold some.
    pub(super) fn body_of(&mut self, owner: &Key, name: &str) -> Sequence {
        self.required(owner, name).map(|key| self.sequence(&key, false)).unwrap_or_default()
    }

    /// Leaves each node in scope.
    pub(super) fn sequence(&mut self, key: &Key, may_be_empty: bool) -> Sequence {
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
            let item = Key { at, ..item };
            if !self.has_room(&item, 1, 0) {
                break;
            }
            let (kind, output) = lockgate_assembly::with_stack(|| self.node(&item));
            let continues = self.continues(&item);
            self.scope.bind(&item.at, Binding::Node(output.clone()));
            sequence.outputs.push((item.at.clone(), output.clone()));
            let (id, line) = (item.at, Some(item.line));
            sequence.nodes.extend(kind.map(|kind| Node { id, line, continues, output, kind }));
        }
        sequence
    }

    /// Counts `size` more nodes, which reach `depth` below this level.
    pub(super) fn has_room(&mut self, key: &Key, size: usize, depth: usize) -> bool {
        self.notes.size += size;
        self.notes.depth = self.notes.depth.max(self.around.len() + depth);
        let passed = if self.notes.size > limits::NODES {
            format!("A flow has at most {} nodes, with those of each call.", limits::NODES)
        } else if self.loader.nesting + depth > limits::NESTING {
            format!("Blocks and calls nest at most {} deep.", limits::NESTING)
        } else {
            return !self.notes.cut_short;
        };
        self.fault(key, limits::CODE, passed);
        self.notes.cut_short = true;
        false
    }

    fn node(&mut self, node: &Key) -> Read {
        if node.value.entries().is_none() {
            let message = "A node is a mapping, with an `id` and a kind such as `agent`.";
            return (self.refuse(node, "key-type", message), Schema::unknown());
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
            return (self.refuse(node, limits::CODE, message), Schema::unknown());
        }
        (kind, output)
    }

    fn id(&mut self, node: &Key, kind: Option<&'static str>) {
        let Some(key) = self.required(node, "id") else { return };
        let Some(id) = self.text(&key) else { return };
        if !is_word(&id) || id.starts_with(|c: char| c.is_ascii_digit()) || id.len() > 100 {
            let rule = "Use up to 100 ASCII letters, digits and `_`, and no digit first.";
            self.fault(&key, "invalid-id", format!("`{id}` cannot be an id. {rule}"));
        } else if ADDRESS_WORDS.contains(&&*id) || condition::RESERVED.contains(&&*id) {
            let message = format!("`{id}` has a meaning in addresses or conditions. Pick another.");
            self.fault(&key, "reserved-id", message);
        }
        if let Some((line, _)) = self.notes.ids.get(&id) {
            self.fault(&key, "duplicate-id", format!("The node on line {line} is `{id}` too."));
        } else {
            self.notes.ids.insert(id, (node.line, kind));
        }
    }

    /// The kind and the key that gives it. Refuses the keys that it does not take.
    fn kind<'y>(&mut self, node: &Key<'y>) -> Option<(&'static str, Key<'y>)> {
        let found: Vec<_> = KINDS.iter().filter(|(name, _)| node.get(name).is_some()).collect();
        let Some((name, _)) = found.first() else {
            let kinds = KINDS.map(|(name, _)| name);
            let hints = node.value.entries()?.iter().map(|entry| nearest(&entry.key, kinds));
            let hint = hints.into_iter().find(|hint| !hint.is_empty()).unwrap_or_default();
            return self.refuse(node, "node-kind", format!("Add one of {}.{hint}", listing(kinds)));
        };
        let kind = name.trim_end_matches("-from");
        let names = found.iter().map(|(name, _)| *name);
        if names.clone().any(|name| name.trim_end_matches("-from") != kind) {
            return self.refuse(node, "node-kind", format!("Keep only one of {}.", listing(names)));
        }
        if let [_, (twin, _)] = found[..] {
            self.fault(&node.place_of(twin), "twin-keys", format!("Keep `{kind}` or `{twin}`."));
        }
        let mut known: Vec<&str> = ["id", "on-fail"].into_iter().chain(names).collect();
        known.extend(found.iter().flat_map(|(_, keys)| keys.iter()));
        if let Some((key, code, message)) = misplaced(node, kind, &known) {
            self.fault(&key, code, message);
            known.push(key.name);
        }
        self.only(node, &format!("A node with `{name}`"), &known);
        Some((kind, node.get(found.last()?.0)?))
    }

    fn continues(&mut self, node: &Key) -> bool {
        let Some(key) = node.get("on-fail") else { return false };
        key.value.as_str() == Some("continue") || self.wrong(&key, "`continue`").unwrap_or(false)
    }

    fn check(&mut self, node: &Key, main: &Key) -> Option<Kind> {
        let timeout = self.timeout(node).unwrap_or(CHECK_TIME);
        let script = self.text(main)?;
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(&script).components().all(stays) {
            return self.wrong(main, "a path from the top of the workspace, without `..`");
        }
        Some(Kind::Check { script, timeout })
    }

    fn commit(&mut self, node: &Key, main: &Key) -> Option<Kind> {
        self.commits(main, &node.at);
        let fits = |it: &Schema| it.is_textual() && !matches!(it.shape(), Shape::Enum(_));
        Some(Kind::Commit { message: self.address_of(main, "a text", fits)?.0 })
    }
}

/// A key that is wrong on this kind, and has a code of its own.
fn misplaced<'y>(
    node: &Key<'y>,
    kind: &str,
    known: &[&str],
) -> Option<(Key<'y>, &'static str, &'static str)> {
    let (name, code, message) = match kind {
        "agent" => ("among", "among-without-from", "`among` goes only with `agent-from`."),
        "check" => {
            ("retry", "retry-refused", "A check runs once. Put it in a `loop` to repeat it.")
        }
        "commit" => ("retry", "retry-refused", "A commit is tried once. Only agents take `retry`."),
        "ask" => ("retry", "retry-refused", "A question is put once. It can have a `default`."),
        "flow" => ("retry", "retry-refused", "A call runs once. Put `retry` on the agents in it."),
        _ => return None,
    };
    Some((node.get(name).filter(|_| !known.contains(&name))?, code, message))
}
