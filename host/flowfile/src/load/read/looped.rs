//! Reads a `loop` node.
//!
//! Its body reads `previous` and `carry`, whose types come from that same body. So the body is
//! first read for its types alone, which is called a rehearsal.

use lockgate_source::Code;

use super::node::KindAndOutput;
use super::{Block, FlowReader, YamlKey};
use crate::schema::SchemaField;
use crate::{Address, Carry, Kind, Loop, Schema, outputs};

/// The types of what one iteration hands to the next.
struct Handed {
    previous: Schema,
    carry: Option<Schema>,
}

impl Handed {
    fn fields(&self) -> Vec<SchemaField> {
        let carry = self.carry.clone().map(|carry| SchemaField::new("carry", carry));
        [SchemaField::new("previous?", self.previous.clone())].into_iter().chain(carry).collect()
    }
}

impl FlowReader<'_, '_> {
    pub(super) fn looped(&mut self, node: &YamlKey, main: &YamlKey) -> KindAndOutput {
        let max = self.required(node, "max").and_then(|key| self.count(&key, 1));
        let has_ledger = self.has_ledger(node);
        let sides = node.get("carry").filter(|key| self.is_carry(key));
        let first = sides.as_ref().and_then(|sides| self.side(sides, "first"));
        let first_type = first.as_ref().map_or_else(Schema::unknown, |(_, schema)| schema.clone());
        let carry = node.get("carry").map(|_| first_type);
        let mut handed = Handed { previous: Schema::unknown(), carry };
        // Inner loops do not rehearse within a rehearsal, or nesting would take exponential time.
        if !self.rehearsing {
            // The first round finds `carry`, and the second the outputs that are made from it.
            for _ in 0..2 {
                handed = self.rehearse(node, has_ledger, &handed, first.as_ref().map(|it| &it.1));
            }
        }
        self.inside(Block { has_ledger, ..Block::of(node) }, handed.fields(), |this| {
            let body = this.nodes_under(node, "do");
            let until = this.condition(main);
            let give_up = node.get("give-up").and_then(|key| this.condition(&key));
            let carry = sides.and_then(|sides| this.carry(&sides, first));
            let output = outputs::looped(outputs::all_ended(&body.outputs));
            let looped = until.zip(max).map(|(until, max)| {
                Kind::Loop(Loop { until, give_up, max, carry, has_ledger, nodes: body.nodes })
            });
            (looped, output)
        })
    }

    fn rehearse(
        &mut self,
        node: &YamlKey,
        has_ledger: bool,
        handed: &Handed,
        first: Option<&Schema>,
    ) -> Handed {
        let notes = std::mem::take(&mut self.notes);
        self.rehearsing = true;
        let handed =
            self.inside(Block { has_ledger, ..Block::of(node) }, handed.fields(), |this| {
                let previous = outputs::all_ended(&this.nodes_under(node, "do").outputs);
                let carry = node.get("carry").map(|sides| {
                    let shared =
                        this.side(&sides, "next").and_then(|(_, it)| first?.shared_with(&it));
                    shared.unwrap_or_else(Schema::unknown)
                });
                Handed { previous, carry }
            });
        self.rehearsing = false;
        self.notes = notes;
        handed
    }

    fn is_carry(&mut self, key: &YamlKey) -> bool {
        self.refuse_other_keys(key, "`carry`", &["first", "next"]);
        key.value
            .entries()
            .or_else(|| self.wrong(key, "`{ first: <address>, next: <address> }`"))
            .is_some()
    }

    fn side(&mut self, sides: &YamlKey, name: &str) -> Option<(Address, Schema)> {
        self.required(sides, name).and_then(|key| self.address(&key))
    }

    fn carry(&mut self, sides: &YamlKey, first: Option<(Address, Schema)>) -> Option<Carry> {
        let ((next, next_type), (first, first_type)) = self.side(sides, "next").zip(first)?;
        let Some(shared) = first_type.shared_with(&next_type) else {
            let message = format!(
                "`{first}` is `{first_type}` and `{next}` is `{next_type}`: nothing is in both."
            );
            return self.refuse(sides, Code::CarryMismatch, message);
        };
        Some(Carry { first, next, shared })
    }
}
