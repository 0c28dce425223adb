//! Reads a `FANOUT`, and checks the stages around it.

use lockgate_source::{Code, Diagnostic};

use super::AssemblyLoader;
use super::container::MAX_WIDTH;
use super::node::Parts;
use crate::graph::{Fanout, Kind, NodeId};
use crate::keys::KeyReader;

impl AssemblyLoader<'_> {
    pub(super) fn fanout(&mut self, parts: &Parts) -> Kind {
        let (fanout, body) = self.document(parts.sentinel, read_keys).unzip();
        let fanout = fanout.unwrap_or_default();
        self.check_no_body(parts, body);
        if fanout.width > fanout.max_items {
            let sentence = "`width` cannot be more than `max-items`.";
            self.refuse(Code::ValueInvalid, &parts.sentinel.path, sentence);
        }
        if !parts.scope.admits_fanout {
            let sentence = "A fan-out must be a numbered entry of a flow under flows/, and inside no container. Move it there.";
            self.refuse(Code::SentinelUnknown, &parts.sentinel.path, sentence);
        }
        for entry in self.without_checks(parts.others) {
            self.refuse_entry(entry, "A fan-out's folder holds only FANOUT.md", &[]);
        }
        Kind::Fanout(fanout)
    }

    /// A fan-out stands between a stage that writes JSON and another stage.
    pub(super) fn check_fanouts(&mut self, steps: &[NodeId], count_before: usize) {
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
            let explains = |diagnostic: &Diagnostic| {
                diagnostic.path == file || Some(&diagnostic.path) == schema.as_ref()
            };
            if !self.diagnostics[count_before..].iter().any(explains) {
                self.refuse(Code::ValueInvalid, &file, sentence);
            }
        }
    }
}

/// Reads a fan-out's keys. A key that is refused gets a value that causes no further diagnostic.
fn read_keys(keys: &mut KeyReader) -> Fanout {
    let items = keys.require("items", "the array to go through").line("items");
    let subflow = keys.require("subflow", "what runs for each").line("subflow");
    let width = keys.require("width", "how many at once").integer("width", 1..=MAX_WIDTH);
    let max_items =
        keys.require("max-items", "the longest list").integer("max-items", 1..=MAX_WIDTH);
    Fanout {
        items: items.unwrap_or_default(),
        subflow: subflow.unwrap_or_default(),
        width: width.unwrap_or(1),
        max_items: max_items.unwrap_or(MAX_WIDTH),
    }
}
