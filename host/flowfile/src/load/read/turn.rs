//! Reads an `agent` node.

use lockgate_source::Code;
use strum::VariantNames;

use super::node::KindAndOutput;
use super::{FlowReader, YamlKey};
use crate::problem::{listing, offer};
use crate::schema::SchemaKind;
use crate::{Kind, Pick, Schema, Thinking, Turn, outputs};

impl FlowReader<'_, '_> {
    pub(super) fn turn(&mut self, node: &YamlKey, main: &YamlKey) -> KindAndOutput {
        let (names, agent) = self.pick(node, main);
        let reads = self.reads(node);
        let output =
            node.get("output").map(|key| self.schema(&key).unwrap_or_else(Schema::unknown));
        let memory = node.get("memory").and_then(|key| self.memory(&key));
        if let (Some((_, owner)), Some(output)) = (&memory, &output) {
            self.check_shared_output(node, owner, &names, output);
        }
        let verdict = node.get("verdict").and_then(|key| self.verdict(&key));
        let retry = node.get("retry").and_then(|key| self.count(&key, 0)).unwrap_or(0);
        let timeout = self.timeout(node);
        let thinking = node.get("thinking").and_then(|key| self.thinking(&key));
        let id = &node.at;
        let prose = self.prose.get(id.as_str()).map(|section| section.text.trim().to_owned());
        if prose.is_none() && self.notes.ids.contains_key(id) {
            self.report_at(
                node,
                Code::SectionMissing,
                format!("Add `## {id}` to the body, with its prompt."),
            );
        }
        let gives = match (node.get("verdict"), node.get("output")) {
            (None, _) => output.clone().unwrap_or_else(|| SchemaKind::Text.into()),
            (Some(_), None) => outputs::verdict(),
            (Some(_), Some(key)) => {
                self.report_at(
                    &key,
                    Code::VerdictWithOutput,
                    "A verdict's output is fixed. Remove this.",
                );
                Schema::unknown()
            }
        };
        let memory = memory.map(|(scope, _)| scope);
        let turn = agent.zip(prose).map(|(agent, prose)| {
            Kind::Agent(Turn {
                agent,
                prose,
                reads,
                output,
                memory,
                verdict,
                retry,
                thinking,
                timeout,
            })
        });
        (turn, gives)
    }

    /// Reads which agent the node picks. The names that it lists are returned even if the pick is
    /// refused.
    fn pick(&mut self, node: &YamlKey, main: &YamlKey) -> (Vec<String>, Option<Pick>) {
        if main.name == "agent" {
            let names = Vec::from_iter(self.text(main));
            self.agents(node, main, &names);
            return (names.clone(), names.into_iter().next().map(Pick::Named));
        }
        let from = self.address_of(main, "an enum", |it| matches!(it.kind(), SchemaKind::Enum(_)));
        let among = self.required(node, "among").and_then(|key| Some((self.texts(&key)?, key)));
        let Some((among, key)) = among else { return (Vec::new(), None) };
        self.agents(node, &key, &among);
        if let Some((address, schema)) = &from
            && let SchemaKind::Enum(values) = schema.kind()
            && (values.len() != among.len() || *schema != Schema::one_of(&among))
        {
            let values = listing(values.iter().map(String::as_str));
            let message =
                format!("`among` must list what `{address}` can be, each once: {values}.");
            self.report_at(&key, Code::AmongMismatch, message);
        }
        (among.clone(), from.map(|(address, _)| Pick::From { address, among }))
    }

    fn agents(&mut self, node: &YamlKey, key: &YamlKey, names: &[String]) {
        for name in names {
            match self.loader.agent(name) {
                Ok(agent) if agent.writes() => {
                    self.notes.writers.push(format!("`{name}` at `{}`", node.at));
                }
                Ok(_) => {}
                Err(problems) => self.problems(key, problems),
            }
        }
    }

    /// Reads `memory`. It returns the scope as written, and a name for the scope that tells a
    /// `parallel`'s branches apart.
    fn memory(&mut self, key: &YamlKey) -> Option<(String, String)> {
        let scope = self.text(key)?;
        let opens = self.around.iter().position(|block| scope != "flow" && block.id == scope);
        if opens.is_none() && scope != "flow" {
            let scopes = self.around.iter().map(|block| &*block.id).chain(["flow"]);
            let known = offer(&scope, "The scopes here", scopes);
            return self.refuse(
                key,
                Code::UnknownScope,
                format!("This is not inside `{scope}`. {known}"),
            );
        }
        let inner = &self.around[opens.map_or(0, |index| index + 1)..];
        if let Some(block) = inner.iter().rfind(|block| block.copies) {
            let message = format!(
                "One conversation cannot span the copies of `{}`. Name that block or one in it.",
                block.id
            );
            self.report_at(key, Code::MemoryOutsideCopies, message);
        }
        let branch = opens.and_then(|index| self.around[index].branch.as_deref());
        let owner = format!("{scope}/{}", branch.unwrap_or_default());
        Some((scope, owner))
    }

    fn check_shared_output(
        &mut self,
        node: &YamlKey,
        owner: &str,
        agents: &[String],
        output: &Schema,
    ) {
        for agent in agents.iter().filter(|_| !output.is_unknown()) {
            let entry = self.notes.shared.entry((owner.into(), agent.clone()));
            let (first, theirs) = entry.or_insert_with(|| (node.at.clone(), output.clone()));
            if theirs != output {
                let message = format!(
                    "`{first}` has the same conversation with `{agent}`, and its output is \
                     `{theirs}`. Use that here too, or another `memory`."
                );
                return self.report_at(
                    &node.place_of("output"),
                    Code::MemoryOutputMismatch,
                    message,
                );
            }
        }
    }

    fn thinking(&mut self, key: &YamlKey) -> Option<Thinking> {
        let level = self.text(key)?;
        level.parse().ok().or_else(|| {
            let known = offer(&level, "The levels", Thinking::VARIANTS.iter().copied());
            self.refuse(key, Code::KeyType, format!("`{level}` is no level of thinking. {known}"))
        })
    }

    fn verdict(&mut self, key: &YamlKey) -> Option<String> {
        let id = self.text(key)?;
        let ledgers = self.around.iter().filter(|block| block.has_ledger).map(|block| &*block.id);
        if ledgers.clone().any(|ledger| ledger == id) {
            return Some(id);
        }
        let known = offer(&id, "Those here", ledgers);
        self.refuse(
            key,
            Code::UnknownScope,
            format!("`{id}` is no enclosing block with a `ledger`. {known}"),
        )
    }
}
