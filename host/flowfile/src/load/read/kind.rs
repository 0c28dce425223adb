//! Which kind a node is, and which keys go with that kind.

use lockgate_source::Code;

use super::{FlowReader, YamlKey};
use crate::problem::{listing, nearest};

/// Each key that gives a node its kind, with the keys that may stand beside it.
const KINDS: [(&str, &[&str]); 12] = [
    ("agent", &["reads", "output", "memory", "verdict", "retry", "timeout", "thinking"]),
    (
        "agent-from",
        &["among", "reads", "output", "memory", "verdict", "retry", "timeout", "thinking"],
    ),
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

impl FlowReader<'_, '_> {
    /// Returns the node's kind and the key that gives it, and refuses keys that the kind does not
    /// take.
    pub(super) fn kind<'y>(&mut self, node: &YamlKey<'y>) -> Option<(&'static str, YamlKey<'y>)> {
        let found: Vec<_> = KINDS.iter().filter(|(name, _)| node.get(name).is_some()).collect();
        let Some((name, _)) = found.first() else {
            let kinds = KINDS.map(|(name, _)| name);
            let mut hints = node.value.entries()?.iter().map(|entry| nearest(&entry.key, kinds));
            let hint = hints.find(|hint| !hint.is_empty()).unwrap_or_default();
            return self.refuse(
                node,
                Code::NodeKind,
                format!("Add one of {}.{hint}", listing(kinds)),
            );
        };
        let kind = name.trim_end_matches("-from");
        let names = found.iter().map(|(name, _)| *name);
        if names.clone().any(|name| name.trim_end_matches("-from") != kind) {
            return self.refuse(
                node,
                Code::NodeKind,
                format!("Keep only one of {}.", listing(names)),
            );
        }
        if let [_, (twin, _)] = found[..] {
            self.report_at(
                &node.place_of(twin),
                Code::TwinKeys,
                format!("Keep `{kind}` or `{twin}`."),
            );
        }
        let mut known: Vec<&str> = ["id", "on-fail"].into_iter().chain(names).collect();
        known.extend(found.iter().flat_map(|(_, keys)| keys.iter()));
        if let Some((key, code, message)) = misplaced(node, kind, &known) {
            self.report_at(&key, code, message);
            known.push(key.name);
        }
        self.refuse_other_keys(node, &format!("A node with `{name}`"), &known);
        Some((kind, node.get(found.last()?.0)?))
    }
}

/// A key that is wrong on this kind, and has a code of its own.
fn misplaced<'y>(
    node: &YamlKey<'y>,
    kind: &str,
    known: &[&str],
) -> Option<(YamlKey<'y>, Code, &'static str)> {
    let (name, code, message) = match kind {
        "agent" => ("among", Code::AmongWithoutFrom, "`among` goes only with `agent-from`."),
        "check" => {
            ("retry", Code::RetryRefused, "A check runs once. Put it in a `loop` to repeat it.")
        }
        "commit" => {
            ("retry", Code::RetryRefused, "A commit is tried once. Only agents take `retry`.")
        }
        "ask" => {
            ("retry", Code::RetryRefused, "A question is asked only once. It can have a `default`.")
        }
        "flow" => {
            ("retry", Code::RetryRefused, "A call runs once. Put `retry` on the agents in it.")
        }
        _ => return None,
    };
    Some((node.get(name).filter(|_| !known.contains(&name))?, code, message))
}
