//! Reads `choice`, `parallel` and `map`, and checks the rules for branches that run at once.

use lockgate_source::Code;

use super::node::{KindAndOutput, Sequence};
use super::{Block, FlowReader, YamlKey};
use crate::address::is_word;
use crate::schema::{SchemaField, SchemaKind};
use crate::scope::NameType;
use crate::{Branch, Case, Items, Kind, Map, Schema, Together, outputs};

impl Block {
    pub(super) fn of(node: &YamlKey) -> Self {
        Self { id: node.at.clone(), branch: None, copies: false, has_ledger: false }
    }
}

impl FlowReader<'_, '_> {
    /// Calls `read` inside `block`, whose body may read the `offered` fields. The names that `read`
    /// binds go out of scope afterwards.
    pub(super) fn inside<T>(
        &mut self,
        block: Block,
        mut offered: Vec<SchemaField>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer_names = self.scope.names.len();
        offered.extend(block.has_ledger.then(|| SchemaField::new("ledger", outputs::ledger())));
        self.scope.bind(&block.id, NameType::Block(Schema::object(offered)));
        self.around.push(block);
        self.loader.nesting += 1;
        let found = read(self);
        self.loader.nesting -= 1;
        self.around.pop();
        self.scope.names.truncate(outer_names);
        found
    }

    pub(super) fn choice(&mut self, node: &YamlKey, main: &YamlKey) -> KindAndOutput {
        let wanted = "a list of one or more cases, each with `when` and `do`";
        let items = self.list(main, wanted);
        if items.as_ref().is_some_and(Vec::is_empty) {
            self.wrong::<()>(main, wanted);
        }
        let mut cases = Vec::new();
        let mut ends = Vec::new();
        let mut arm = |this: &mut Self, owner: &YamlKey, name| {
            let sequence = this.required(owner, name).map(|key| {
                this.inside(Block::of(node), Vec::new(), |this| this.sequence(&key, true))
            });
            ends.push(sequence.as_ref().map_or(Some(Schema::unknown()), Sequence::last_output));
            sequence.unwrap_or_default().nodes
        };
        for item in items.into_iter().flatten() {
            if item.value.entries().is_none() {
                self.wrong::<()>(&item, wanted);
                continue;
            }
            let case = YamlKey { at: node.at.clone(), ..item };
            self.refuse_other_keys(&case, "A case", &["when", "do"]);
            let when = self.required(&case, "when").and_then(|key| self.condition(&key));
            let nodes = arm(self, &case, "do");
            cases.extend(when.map(|when| Case { when, nodes }));
        }
        let default = arm(self, node, "default");
        (Some(Kind::Choice { cases, default }), outputs::choice(&ends))
    }

    pub(super) fn parallel(&mut self, node: &YamlKey, main: &YamlKey) -> KindAndOutput {
        let together = self.together(node);
        let entries = main.value.entries().unwrap_or_default();
        if entries.len() < 2 {
            self.wrong::<()>(main, "two or more branches, each a name with a list of nodes");
        }
        let earlier_writers = self.notes.writers.len();
        let mut branches = Vec::new();
        let mut fields = Vec::new();
        for entry in entries {
            let key = main.child(entry);
            let name = entry.key.clone();
            if !is_word(&name) || name.len() > 100 {
                let message = "A branch's name is up to 100 ASCII letters, digits and `_`.";
                self.report_at(&key, Code::InvalidId, message);
            }
            let block =
                Block { branch: Some(name.clone()), copies: together.copies, ..Block::of(node) };
            let body = self.inside(block, Vec::new(), |this| this.sequence(&key, false));
            let output = body.last_output().unwrap_or_else(Schema::unknown);
            fields.push(SchemaField::new(&name, outputs::branch(None, output, together.copies)));
            branches.push(Branch { name, nodes: body.nodes });
        }
        if entries.len() < 2 {
            return (None, Schema::unknown());
        }
        if !together.copies {
            self.forbid_writers(node, earlier_writers, "run them one after another");
        }
        (Some(Kind::Parallel { branches, together }), Schema::object(fields))
    }

    pub(super) fn map(&mut self, node: &YamlKey, main: &YamlKey) -> KindAndOutput {
        let (items, item) = self.items(node, main);
        let concurrency = node.get("concurrency").and_then(|key| self.count(&key, 1)).unwrap_or(1);
        let together = self.together(node);
        let has_ledger = self.has_ledger(node);
        let earlier_writers = self.notes.writers.len();
        let block = Block { copies: together.copies, has_ledger, ..Block::of(node) };
        let body = self.inside(block, Vec::new(), |this| {
            this.scope.bind("item", NameType::Plain(item.clone()));
            this.nodes_under(node, "do")
        });
        if concurrency > 1 && !together.copies {
            self.forbid_writers(node, earlier_writers, "set `concurrency: 1`");
        }
        let output = body.last_output().unwrap_or_else(Schema::unknown);
        let map =
            items.map(|items| Map { items, concurrency, together, has_ledger, nodes: body.nodes });
        (map.map(Kind::Map), Schema::list(outputs::branch(Some(item), output, together.copies)))
    }

    /// Reads a map's items, and returns them with the type of one item.
    fn items(&mut self, node: &YamlKey, main: &YamlKey) -> (Option<Items>, Schema) {
        if main.name == "map" {
            return (self.texts(main).map(Items::Written), SchemaKind::String.into());
        }
        let from = self.address_of(main, "a list", |it| matches!(it.kind(), SchemaKind::List(..)));
        let max = self.required(node, "max").and_then(|key| self.count(&key, 1));
        let item = match from.as_ref().map(|(_, schema)| schema.kind()) {
            Some(SchemaKind::List(item, _)) => item.clone(),
            _ => Schema::unknown(),
        };
        (from.zip(max).map(|((address, _), max)| Items::From { address, max }), item)
    }

    fn together(&mut self, node: &YamlKey) -> Together {
        Together { copies: self.flag(node, "copies"), fail_fast: self.flag(node, "fail-fast") }
    }

    pub(super) fn has_ledger(&mut self, node: &YamlKey) -> bool {
        let Some(key) = node.get("ledger") else { return false };
        if key.value.as_str() != Some(&node.at) {
            self.wrong::<()>(&key, &format!("this node's id, `{}`", node.at));
        }
        true
    }

    fn forbid_writers(&mut self, node: &YamlKey, earlier: usize, otherwise: &str) {
        let Some(writer) = self.notes.writers.get(earlier) else { return };
        let message = format!(
            "These branches run at once in one view, which {writer} can change. \
             Add `copies: true`, or {otherwise}. A commit belongs after the block."
        );
        self.report_at(&node.place_of("copies"), Code::CopiesNeeded, message);
    }
}
