//! Reads a stage, which is either one file or a folder.

use std::path::{Component, Path};

use lockgate_source::{Code, noted};

use super::node::Parts;
use super::{AssemblyLoader, Sentinel};
use crate::edition::Edition;
use crate::graph::{Kind, Node, Stage};
use crate::markdown;
use crate::options::ConfigSource;
use crate::program::Program;
use crate::schema::Schema;
use crate::snapshot::SnapshotEntry;

pub(super) const HOOKS: [&str; 3] = ["before", "success", "failure"];
pub(super) const SCHEMAS: [&str; 2] = ["schema.json", "schema.md"];
const USUAL_ENTRIES: [&str; 10] = [
    "schema.json",
    "schema.md",
    "gate.sh",
    "gate",
    "before.sh",
    "success.sh",
    "failure.sh",
    "stage.wasm",
    "skills",
    "subflows",
];

impl AssemblyLoader<'_> {
    pub(super) fn stage(&mut self, node: &mut Node, parts: &Parts) -> Kind {
        let Parts { entry: folder, sentinel, others, scope } = *parts;
        let Sentinel { options, body, own_keys: workdir } =
            self.sentinel(sentinel, ConfigSource::Stage, &scope.options, |keys| {
                keys.take("workdir", "a folder under the workspace, with no `..`", |path| {
                    path.as_str().filter(|path| leads_down(path)).map(Into::into)
                })
            });
        node.options = options;
        node.skills = self.skills(others, &scope.skills, "stage-local");
        for entry in others.iter().filter(|entry| !belongs_in_stage(entry)) {
            let holder = "A stage holds a schema, gates, hooks, a program, skills/ and subflows/";
            self.refuse_entry(entry, holder, &USUAL_ENTRIES);
        }

        let instruction = body.clone().unwrap_or_default();
        let checklist = markdown::checklist(&instruction, self.edition);
        if checklist.has_stray_items && self.is_strict() {
            let sentence = "Some of its checklist would not count, since a checklist is the list \
                            that ends at the next heading. Put each item right under the \
                            `Checklist` heading, after a `-`.";
            self.refuse(Code::ValueInvalid, &sentinel.path, sentence);
        }
        let mut only = |stem| self.only_program(folder, others, stem);
        let mut stage = Stage {
            before: only("before"),
            success: only("success"),
            failure: only("failure"),
            program: only("stage"),
            gates: self.gates(folder, others),
            schema: self.schema(folder, others),
            checklist: checklist.items,
            instruction,
            workdir,
            ..Stage::default()
        };
        if others.iter().any(|entry| entry.stem() == "stage" && !entry.is_folder()) {
            self.check_no_agent_parts(&stage, parts);
        } else {
            stage.subflows = self.subflows(others);
            if body.is_some_and(|body| body.is_empty()) {
                let sentence = "It has no instruction. Write one under the frontmatter.";
                self.refuse(Code::BodyMissing, &sentinel.path, sentence);
            }
        }
        Kind::Stage(Box::new(stage))
    }

    fn check_no_agent_parts(&mut self, stage: &Stage, parts: &Parts) {
        if !stage.checklist.is_empty() {
            let sentence = "A program has no agent to mark a checklist. Remove the checklist.";
            self.refuse(Code::EntryUnknown, &parts.sentinel.path, sentence);
        }
        for entry in parts.others.iter().filter(|entry| entry.name == "subflows") {
            self.refuse_entry(entry, "A program has no agent to call subflows. Remove it", &[]);
        }
    }

    fn schema(&mut self, folder: &SnapshotEntry, entries: &[&SnapshotEntry]) -> Option<Schema> {
        let is_schema = |entry: &&&SnapshotEntry| SCHEMAS.contains(&entry.name.as_str());
        let mut schemas = entries.iter().filter(is_schema);
        let entry = schemas.next()?;
        if schemas.next().is_some() {
            self.refuse(Code::SchemaDuplicate, &folder.path, "It holds two schemas. Keep one.");
            return None;
        }
        noted(Schema::read(&entry.path, &entry.file()?.bytes, self.vet), self.diagnostics)
    }

    fn gates(&mut self, folder: &SnapshotEntry, entries: &[&SnapshotEntry]) -> Vec<Program> {
        let Some(gates) = entries.iter().find(|entry| entry.name == "gate" && entry.is_folder())
        else {
            return self.only_program(folder, entries, "gate").into_iter().collect();
        };
        if entries.iter().any(|entry| entry.stem() == "gate" && !entry.is_folder()) {
            let sentence =
                "It holds a gate file and a gate/ folder. Move the file into the folder.";
            self.refuse(Code::GateConflict, &folder.path, sentence);
        }
        let entries = self.snapshot.entries(&gates.path);
        if entries.is_empty() {
            self.refuse(Code::FolderEmpty, &gates.path, "It holds no gate. Add one, or remove it.");
        }
        let mut programs = Vec::new();
        for entry in entries {
            if HOOKS.contains(&entry.stem()) {
                self.refuse_entry(entry, "It is named like a hook. Move it up, or rename it", &[]);
            } else if entry.is_folder() || entry.name == "ASSEMBLY.md" {
                self.refuse_entry(entry, "gate/ holds only gates, each a file", &[]);
            } else {
                programs.extend(self.program(folder, entry));
            }
        }
        programs
    }

    /// Reads the one program whose name before the first dot is `stem`, and refuses any second.
    fn only_program(
        &mut self,
        folder: &SnapshotEntry,
        entries: &[&SnapshotEntry],
        stem: &str,
    ) -> Option<Program> {
        let mut files = entries.iter().filter(|entry| entry.stem() == stem && !entry.is_folder());
        let first = files.next()?;
        for another in files {
            if stem == "gate" {
                let sentence = format!(
                    "It holds two gate files, {} and {}. Keep one, or move both into a gate/ folder.",
                    first.name, another.name
                );
                self.refuse(Code::GateConflict, &folder.path, sentence);
            } else {
                let sentence = format!("{} is the stage's `{stem}` too. Keep one.", first.name);
                self.refuse(Code::HookDuplicate, &another.path, sentence);
            }
        }
        self.program(folder, first)
    }

    fn program(&mut self, folder: &SnapshotEntry, entry: &SnapshotEntry) -> Option<Program> {
        if entry.is_backup() && self.is_strict() {
            let sentence = "It is named like a backup, and would run. Remove it, or rename it";
            self.refuse_entry(entry, sentence, &[]);
            return None;
        }
        noted(Program::read(entry, entry.file()?, &folder.path), self.diagnostics)
    }

    fn is_strict(&self) -> bool {
        self.edition >= Edition::SECOND
    }
}

fn belongs_in_stage(entry: &SnapshotEntry) -> bool {
    let is_program = HOOKS.contains(&entry.stem()) || ["gate", "stage"].contains(&entry.stem());
    let is_file_of_stage =
        !entry.is_folder() && (is_program || SCHEMAS.contains(&entry.name.as_str()));
    is_file_of_stage || ["gate", "skills", "subflows"].contains(&entry.name.as_str())
}

fn leads_down(path: &str) -> bool {
    let mut parts =
        Path::new(path).components().filter(|part| *part != Component::CurDir).peekable();
    parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
}
