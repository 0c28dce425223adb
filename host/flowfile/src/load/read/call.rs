//! Reads a `flow` node, and checks the rules that depend on what the called flow holds.

use std::sync::Arc;

use lockgate_source::Code;

use super::node::KindAndOutput;
use super::{FlowReader, YamlKey};
use crate::flat::flatten;
use crate::load::{FlowLoadError, Refused};
use crate::{Flow, Kind, Schema};

impl FlowReader<'_, '_> {
    pub(super) fn call(&mut self, node: &YamlKey, main: &YamlKey) -> KindAndOutput {
        let input = self.required(node, "input").and_then(|key| self.address(&key));
        let Some(flow) = self.callee(main) else { return (None, Schema::unknown()) };
        if let Some((address, given)) = &input
            && !(flow.input.is_string() || given.is_unknown() || *given == flow.input)
        {
            let name = &flow.name;
            let taken = &flow.input;
            let message = format!("`{name}` takes `{taken}`, and `{address}` is `{given}`.");
            self.report_at(&node.place_of("input"), Code::FlowInputMismatch, message);
        }
        if !self.rehearsing {
            self.note_writers(node, main, &flow);
        }
        let output = flow.nodes.last().map_or_else(Schema::unknown, |last| last.output.clone());
        (input.map(|(input, _)| Kind::Call { flow, input }), output)
    }

    fn callee(&mut self, key: &YamlKey) -> Option<Arc<Flow>> {
        let name = self.text(key)?;
        let calling = &self.loader.calling;
        if let Some(start) = calling.iter().position(|caller| *caller == name) {
            let cycle = calling[start..].to_vec();
            self.report_cycle(key, &cycle);
            self.notes.cycles.insert(name, cycle);
            return None;
        }
        if !self.has_room(key, 0, 1) {
            return None;
        }
        self.loader.nesting += 1;
        let outcome = self.loader.flow(&name);
        self.loader.nesting -= 1;
        match outcome {
            Ok(callee) => self.has_room(key, callee.size, callee.depth + 1).then_some(callee.flow),
            Err(FlowLoadError::Unknown(problem)) => {
                self.problems(key, [problem]);
                None
            }
            Err(FlowLoadError::Refused(refused)) => {
                self.report_refused(key, &refused);
                None
            }
        }
    }

    fn report_cycle(&mut self, key: &YamlKey, cycle: &[String]) {
        let message = format!("These calls never end: {} -> {}.", cycle.join(" -> "), cycle[0]);
        self.report_at(key, Code::CallCycle, message);
    }

    fn report_refused(&mut self, key: &YamlKey, refused: &Refused) {
        let own_name = self.loader.calling.last().cloned().unwrap_or_default();
        let mut cycles = refused.cycles.clone();
        cycles.retain(|_, cycle| cycle.contains(&own_name));
        if let Some(cycle) = cycles.values().next() {
            self.report_cycle(key, cycle);
            self.notes.cycles.append(&mut cycles);
        } else if let Some(first) = refused.diagnostics.first() {
            let place = first.location();
            let (code, message) = match first.code {
                Code::LimitExceeded => {
                    (Code::LimitExceeded, format!("{place}: {}", first.sentence))
                }
                code => (Code::BrokenFlow, format!("{place} ({code}): {}", first.sentence)),
            };
            self.report_at(key, code, message);
        }
    }

    /// The callee works in the caller's tree, so what it writes counts here.
    fn note_writers(&mut self, node: &YamlKey, main: &YamlKey, flow: &Flow) {
        let around = self.around.iter().flat_map(|it| [Some(&*it.id), it.branch.as_deref()]);
        let call = around.flatten().chain([&*node.at]).collect::<Vec<_>>().join("/");
        for flat in flatten(&flow.nodes) {
            let address = format!("{call}/{}", flat.address);
            match &flat.node.kind {
                Kind::Commit { .. } => {
                    self.note_commit(
                        &YamlKey { at: format!("{address}.commit"), ..main.clone() },
                        &address,
                    );
                }
                Kind::Agent(turn) => {
                    let writes =
                        |name: &&String| self.loader.agent(name).is_ok_and(|it| it.writes());
                    let writer = turn.agent.names().iter().find(writes);
                    self.notes
                        .writers
                        .extend(writer.map(|name| format!("`{name}` at `{address}`")));
                }
                _ => {}
            }
        }
    }
}
