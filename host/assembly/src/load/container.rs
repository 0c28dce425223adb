//! Reads the containers `LOOP`, `CHOOSE` and `PARALLEL`.

use std::collections::BTreeSet;

use lockgate_source::{Code, did_you_mean};

use super::node::{Parts, can_be_node, name_of, split_number};
use super::sentinel::{OF_NODES, Typed};
use super::stage::{HOOKS, SCHEMAS};
use super::{AssemblyLoader, FolderContext, Sentinel, without};
use crate::graph::{Branch, Kind, Node, NodeId};
use crate::keys::KeyReader;
use crate::markdown;
use crate::options::ConfigSource;
use crate::snapshot::SnapshotEntry;

pub(super) const MAX_WIDTH: u64 = 32;
const MAX_REPEAT: u64 = i32::MAX as u64;

/// A container with its sentinel read, ready for its contents.
struct Opened<'a, T> {
    own_keys: T,
    body: Option<String>,
    contents: Vec<&'a SnapshotEntry>,
    inside: FolderContext,
}

impl AssemblyLoader<'_> {
    pub(super) fn looped(&mut self, node: &mut Node, parts: &Parts) -> Kind {
        let Opened { own_keys: repeat, body, contents, inside } = self.open(node, parts, |keys| {
            keys.require("repeat", "the most times the loop may run")
                .integer("repeat", 1..=MAX_REPEAT)
        });
        if parts.scope.in_loop {
            let sentence = "A loop cannot be inside another. Move this one into a subflow.";
            self.refuse(Code::LoopNested, &parts.entry.path, sentence);
        }
        let question = body.filter(|body| !body.is_empty());
        self.check_no_checklist(parts, question.as_deref());
        let inside =
            FolderContext { in_loop: true, ..inside.within(&format!("Loop {}", node.name)) };
        let steps = self.sequence(parts.entry, &contents, &inside);
        let last = steps.last().and_then(|last| self.nodes[last.0].stage());
        if question.is_some() && last.is_some_and(|stage| stage.program.is_some()) {
            let sentence =
                "The last stage is a program, so nobody can answer. Remove the question.";
            self.refuse(Code::BodyUnexpected, &parts.sentinel.path, sentence);
        }
        Kind::Loop { repeat: repeat.unwrap_or(1), question, steps }
    }

    pub(super) fn parallel(&mut self, node: &mut Node, parts: &Parts) -> Kind {
        let Opened { own_keys: width, body, contents, inside } =
            self.open(node, parts, |keys| keys.integer("width", 1..=MAX_WIDTH));
        self.check_no_body(parts, body);
        let label = format!("Parallel {}, branch", node.name);
        let branches = self.branches(parts.entry, &contents, &inside, &label);
        let width = width.unwrap_or(branches.len() as u64);
        if width > MAX_WIDTH {
            let sentence = format!("At most {MAX_WIDTH} branches run at once. Set `width`.");
            self.refuse(Code::ValueInvalid, &parts.sentinel.path, sentence);
        }
        Kind::Parallel { width, branches }
    }

    pub(super) fn choice(&mut self, node: &mut Node, parts: &Parts) -> Kind {
        let Opened { body, contents, inside, .. } = self.open(node, parts, |_| ());
        let label = format!("Choice {}, alternative", node.name);
        let alternatives = self.branches(parts.entry, &contents, &inside, &label);
        self.check_no_checklist(parts, body.as_deref());
        let present: Vec<&SnapshotEntry> =
            contents.into_iter().filter(|entry| can_be_node(entry)).collect();
        match body.as_deref() {
            Some("") => {
                let sentence =
                    "It has no prompt. List each alternative as: - `name` when to take it";
                self.refuse(Code::BodyMissing, &parts.sentinel.path, sentence);
            }
            Some(body) if !present.is_empty() => self.check_alternatives(parts, body, &present),
            _ => {}
        }
        Kind::Choose { prompt: body.unwrap_or_default(), alternatives }
    }

    fn check_alternatives(&mut self, parts: &Parts, body: &str, present: &[&SnapshotEntry]) {
        let count_before = self.diagnostics.len();
        let listed: BTreeSet<String> = markdown::listed_names(body).into_iter().collect();
        let mut names = BTreeSet::new();
        for entry in present {
            // A numbered one is refused already, whichever way it is listed.
            let spellings = [name_of(entry), entry.name.strip_suffix(".md").unwrap_or(&entry.name)];
            if !spellings.iter().any(|name| listed.contains(*name)) && !entry.is_refused() {
                let sentence = format!("CHOOSE.md does not list it. Add: - `{}` …", spellings[0]);
                self.refuse(Code::AlternativeMismatch, &entry.path, sentence);
            } else if names.contains(spellings[1]) {
                let sentence = "Another alternative has this name. Rename one.";
                self.refuse(Code::InputCollision, &entry.path, sentence);
            }
            names.extend(spellings);
        }
        for name in listed.iter().filter(|name| !names.contains(name.as_str())) {
            let nearest = did_you_mean(name, names.iter().copied());
            let sentence = format!("It lists `{name}`, which is not in the folder.{nearest}");
            self.refuse(Code::AlternativeMismatch, &parts.sentinel.path, sentence);
        }
        if present.len() == 1 && self.diagnostics.len() == count_before {
            let sentence = "A choice needs two or more alternatives. Add another, or make this one a plain stage.";
            self.refuse(Code::ChooserInvalid, &parts.entry.path, sentence);
        }
    }

    fn open<'p, T: Default>(
        &mut self,
        node: &mut Node,
        parts: &Parts<'p>,
        read: impl FnOnce(&mut KeyReader) -> T,
    ) -> Opened<'p, T> {
        let Sentinel { options, body, own_keys } =
            self.sentinel(parts.sentinel, ConfigSource::Container, &parts.scope.options, read);
        node.options = options.clone();
        // The node keeps the skills from around it: a chooser does not see its own folder's.
        let skills = self.skills(parts.others, &parts.scope.skills, "container-local");
        let inside = FolderContext { options, skills, admits_fanout: false, ..parts.scope.clone() };
        let contents = self.without_checks(&without(parts.others, &["skills"]));
        Opened { own_keys, body, contents, inside }
    }

    /// Refuses each schema, gate and hook, and returns the other entries.
    pub(super) fn without_checks<'p>(
        &mut self,
        entries: &[&'p SnapshotEntry],
    ) -> Vec<&'p SnapshotEntry> {
        let is_check = |entry: &&SnapshotEntry| {
            if entry.is_folder() {
                entry.name == "gate"
            } else if entry.name.ends_with(".md") {
                entry.name == "schema.md"
            } else {
                let is_program = entry.stem() == "gate" || HOOKS.contains(&entry.stem());
                is_program || SCHEMAS.contains(&entry.name.as_str())
            }
        };
        let (checks, rest): (Vec<&SnapshotEntry>, _) = entries.iter().copied().partition(is_check);
        for entry in checks {
            let sentence = "A container has no output to check. Move it into a stage's folder.";
            self.refuse(Code::ContainerCheck, &entry.path, sentence);
        }
        rest
    }

    pub(super) fn check_no_body(&mut self, parts: &Parts, body: Option<String>) {
        if body.is_some_and(|body| !body.is_empty()) {
            let sentence = "No agent reads this body. Remove it, or make it an HTML comment.";
            self.refuse(Code::BodyUnexpected, &parts.sentinel.path, sentence);
        }
    }

    fn check_no_checklist(&mut self, parts: &Parts, body: Option<&str>) {
        if body.is_some_and(|body| !markdown::checklist(body, self.edition).items.is_empty()) {
            let sentence = "A container has no checklist. Move it into a stage.";
            self.refuse(Code::ContainerCheck, &parts.sentinel.path, sentence);
        }
    }

    fn branches(
        &mut self,
        folder: &SnapshotEntry,
        entries: &[&SnapshotEntry],
        scope: &FolderContext,
        label: &str,
    ) -> Vec<Branch> {
        if entries.is_empty() {
            let sentence = "It holds nothing to run. Add a stage file or a folder for each branch.";
            self.refuse(Code::FolderEmpty, &folder.path, sentence);
        }
        let mut branches = Vec::new();
        for entry in entries.iter().filter(|entry| !entry.is_refused()) {
            let name = name_of(entry);
            if !can_be_node(entry) {
                self.refuse_entry(entry, "Only named stage files and folders belong here", &[]);
            } else if split_number(&entry.name).is_some() {
                let sentence = format!("Branches have no order. Name it `{name}`.");
                self.refuse(Code::BranchNumbered, &entry.path, sentence);
            } else {
                let steps = self.branch(entry, &scope.within(&format!("{label} {name}")));
                branches.push(Branch { name: name.into(), steps });
            }
        }
        branches.sort_by(|a, b| a.name.cmp(&b.name));
        branches
    }

    fn branch(&mut self, entry: &SnapshotEntry, scope: &FolderContext) -> Vec<NodeId> {
        if !entry.is_folder() {
            return vec![self.node(entry, entry, &[], scope)];
        }
        match self.type_of(entry, &OF_NODES) {
            Typed::By { sentinel, others } => {
                if sentinel.name == "PARALLEL.md" {
                    let sentence = "A branch passes on one output. Put this in a folder, as 01-…, \
                                    with a stage after it.";
                    self.refuse(Code::TailContainer, &entry.path, sentence);
                }
                vec![self.node(entry, sentinel, &others, scope)]
            }
            Typed::Untyped(entries)
                if entries.is_empty()
                    || entries.iter().any(|e| can_be_node(e) && e.name != "schema.md") =>
            {
                self.sequence(entry, &entries, scope)
            }
            Typed::Untyped(_) => {
                self.refuse_untyped(entry, &["STAGE.md"]);
                Vec::new()
            }
            Typed::Refused => Vec::new(),
        }
    }
}

impl FolderContext {
    fn within(&self, container: &str) -> Self {
        let separator = if self.place.is_empty() { "" } else { "; " };
        Self { place: format!("{}{separator}{container}", self.place).into(), ..self.clone() }
    }
}
