//! Reads one flow file into a graph. A diagnostic never stops the reading, so all are found at
//! once.

mod ask;
mod blocks;
mod call;
mod keys;
mod kind;
mod looped;
mod node;
mod turn;
mod workspace;

use std::collections::BTreeMap;
use std::sync::Arc;

use lockgate_source::{Code, Diagnostic};

use crate::document::FlowDocument;
use crate::load::{FlowLoader, Loaded, Refused};
use crate::place::{FIRST_SNAPSHOT, SNAPSHOT};
use crate::problem::{Problem, nearest};
use crate::schema::SchemaKind;
use crate::scope::{NameType, TypeScope};
use crate::sections::{Body, Section};
use crate::{Flow, Schema, limits};
use keys::YamlKey;

struct FlowReader<'a, 'p> {
    loader: &'a mut FlowLoader<'p>,
    file: &'a str,
    prose: BTreeMap<&'a str, &'a Section>,
    scope: TypeScope,
    /// The blocks around the node being read, the outermost first.
    around: Vec<Block>,
    /// Whether a loop's body is being read only to learn its types.
    rehearsing: bool,
    notes: Notes,
}

struct Block {
    id: String,
    /// The branch being read, if the block is a `parallel`.
    branch: Option<String>,
    copies: bool,
    has_ledger: bool,
}

/// What reading has gathered. A rehearsal's notes are thrown away.
#[derive(Default)]
struct Notes {
    diagnostics: Vec<Diagnostic>,
    /// Each id with its line, and its kind if that is clear.
    ids: BTreeMap<String, (u64, Option<&'static str>)>,
    /// For each memory scope and agent, the first node to declare an output, and that output.
    shared: BTreeMap<(String, String), (String, Schema)>,
    /// The nodes that can change the workspace, each as a phrase for a message.
    writers: Vec<String>,
    cycles: BTreeMap<String, Vec<String>>,
    size: usize,
    depth: usize,
    /// A limit was passed, so the rest of the file is not read.
    cut_short: bool,
}

pub fn flow(
    loader: &mut FlowLoader,
    name: &str,
    file: &str,
    bytes: &[u8],
) -> Result<Loaded, Refused> {
    let document = FlowDocument::parse(bytes).map_err(|problem| problem.at(file, ""))?;
    let body = Body::parse(&document.body, document.body_line);
    let is_of_stored_run =
        loader.places.iter().any(|place| [SNAPSHOT, FIRST_SNAPSHOT].contains(&place.label));
    let mut reader = FlowReader {
        loader,
        file,
        prose: body.sections.iter().rev().map(|section| (&*section.id, section)).collect(),
        scope: TypeScope { names: Vec::new(), is_of_stored_run },
        around: Vec::new(),
        rehearsing: false,
        notes: Notes::default(),
    };
    let flow = reader.top(name, &YamlKey::root(&document.front));
    reader.check_sections(&body);
    let Notes { mut diagnostics, cycles, size, depth, .. } = reader.notes;
    diagnostics.sort_by_key(|diagnostic| diagnostic.line.unwrap_or(u64::MAX));
    match flow {
        Some(flow) if diagnostics.is_empty() => Ok(Loaded { flow: Arc::new(flow), size, depth }),
        _ => Err(Refused { diagnostics, cycles }),
    }
}

impl FlowReader<'_, '_> {
    fn report(&mut self, at: &str, problem: Problem) {
        let diagnostics = &mut self.notes.diagnostics;
        if self.notes.cut_short {
            return;
        }
        diagnostics.push(problem.at(self.file, at));
        if diagnostics.len() == limits::DIAGNOSTICS {
            let message = format!("Checking stopped after {} faults.", diagnostics.len());
            diagnostics.push(Problem::new(Code::LimitExceeded, message).at(self.file, ""));
            self.notes.cut_short = true;
        }
    }

    /// Reports a diagnostic and returns `None`, so that a caller can return the result.
    fn refuse<T>(&mut self, key: &YamlKey, code: Code, message: impl Into<String>) -> Option<T> {
        self.report_at(key, code, message);
        None
    }

    fn report_at(&mut self, key: &YamlKey, code: Code, message: impl Into<String>) {
        self.report(&key.at, Problem::new(code, message).on_line(key.line));
    }

    fn problems(&mut self, key: &YamlKey, problems: impl IntoIterator<Item = Problem>) {
        for problem in problems {
            self.report(&key.at, Problem { line: problem.line.or(Some(key.line)), ..problem });
        }
    }

    fn top(&mut self, name: &str, top: &YamlKey) -> Option<Flow> {
        self.refuse_other_keys(
            top,
            "A flow",
            &["name", "description", "input", "model", "timeout", "nodes"],
        );
        if let Some(key) = self.required(top, "name") {
            if self.text(&key).is_some_and(|written| written != name) {
                let message = format!("The file is `{name}.md`, so `name` must be `{name}`.");
                self.report_at(&key, Code::NameMismatch, message);
            }
            if name == "resume" {
                self.report_at(&key, Code::ReservedName, "`resume` is a command. Rename the flow.");
            }
        }
        let description = self.required(top, "description").and_then(|key| self.text(&key));
        let input = self.required(top, "input").and_then(|key| self.schema(&key));
        let model = top.get("model").and_then(|key| self.text(&key));
        let timeout = self.timeout(top);
        self.scope.bind("input", NameType::Plain(input.clone().unwrap_or_else(Schema::unknown)));
        self.scope.bind("diff", NameType::Plain(SchemaKind::Text.into()));
        let nodes = self.nodes_under(top, "nodes").nodes;
        Some(Flow {
            name: name.into(),
            description: lockgate_source::collapse_whitespace(&description?),
            file: self.file.into(),
            input: input?,
            model,
            timeout,
            nodes,
        })
    }

    fn check_sections(&mut self, body: &Body) {
        if let Some(line) = body.preamble {
            let message =
                "No agent is given this text. Put it under a `## <id>`, or in a YAML comment.";
            self.report("body", Problem::new(Code::BodyPreamble, message).on_line(line));
        }
        for Section { id, line, text } in &body.sections {
            if self.notes.cut_short {
                break;
            }
            let first = self.prose[id.as_str()].line;
            let (code, message) = match self.notes.ids.get(id) {
                _ if first != *line => {
                    (Code::SectionDuplicate, format!("`## {id}` is on line {first} too. Keep one."))
                }
                // With no nodes read, every section would be blamed.
                None if self.notes.ids.is_empty() => continue,
                None => {
                    let hint = nearest(id, self.notes.ids.keys().map(String::as_str));
                    let fix = "A heading inside a prompt starts with `###`.";
                    (Code::SectionUnknown, format!("No node is `{id}`. {fix}{hint}"))
                }
                Some((_, Some(kind))) if *kind != "agent" => {
                    (Code::SectionNotAgent, format!("`{id}` is a `{kind}`, which takes no prompt."))
                }
                _ if text.trim().is_empty() => {
                    (Code::SectionEmpty, format!("Write what the agent should do under `## {id}`."))
                }
                _ => continue,
            };
            self.report(id, Problem::new(code, message).on_line(*line));
        }
    }
}
