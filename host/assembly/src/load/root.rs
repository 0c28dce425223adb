//! Reads the assembly's root folder.

use std::path::Path;

use lockgate_source::{Code, Diagnostic, did_you_mean};
use serde_json::Value;

use super::{AssemblyLoader, FolderContext, Sentinel};
use crate::check_context::CheckContext;
use crate::graph::{Assembly, Flow, FlowId, Kind, Node, Stage};
use crate::keys::KeyReader;
use crate::options::{Authored, ConfigSource};
use crate::slots::{self, Slot};
use crate::snapshot::{FORMAT_ENTRIES, Snapshot, visible_names};

const MANIFEST: &str = "ASSEMBLY.md";
const DEFAULT_TMP_MAX_BYTES: u64 = 1 << 30;
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

#[derive(Default)]
struct Manifest {
    slots: Vec<Slot>,
    tmp_max_bytes: Option<u64>,
    strict: Option<bool>,
    folders: Vec<String>,
}

pub(super) fn read(
    root: &Path,
    context: &CheckContext,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Assembly> {
    let snapshot = Snapshot::of_assembly(root, diagnostics)?;
    let CheckContext { edition, vet, .. } = *context;
    let mut loader = AssemblyLoader {
        snapshot: &snapshot,
        diagnostics,
        edition,
        vet,
        root: FolderContext::default(),
        flows: Vec::new(),
        nodes: Vec::new(),
    };
    let entries = snapshot.entries("");
    let entry = |name: &str| entries.iter().copied().find(|entry| entry.name == name);

    for (name, is_folder) in [(MANIFEST, false), ("flows", true)] {
        if !entry(name).is_some_and(|entry| entry.is_refused() || entry.is_folder() == is_folder) {
            let sentence = "An assembly needs the file ASSEMBLY.md and the folder flows/. Add it.";
            loader.refuse(Code::AssemblyIncomplete, name, sentence);
        }
    }
    let read_manifest = |entry| {
        loader.sentinel(entry, ConfigSource::Assembly, &Authored::default(), |keys| {
            manifest(keys, context)
        })
    };
    let Sentinel { options, body, own_keys: manifest } = entry(MANIFEST).map(read_manifest)?;
    if body.is_some() {
        loader.check_other_entries(root, &manifest);
    }
    loader.root.options = options;
    loader.root.skills = loader.skills(&entries, &Default::default(), "assembly-root");
    let flows = entry("flows").filter(|entry| entry.is_folder());
    let flows = flows.map(|folder| loader.flows_in(folder)).unwrap_or_default();
    let subflows = loader.subflows(&entries);

    let purpose = body?;
    let stage = Stage { instruction: purpose.clone(), subflows: flows.clone(), ..Stage::default() };
    let agent = loader.agent(stage);
    Some(Assembly {
        purpose,
        slots: manifest.slots,
        tmp_max_bytes: manifest.tmp_max_bytes.unwrap_or(DEFAULT_TMP_MAX_BYTES),
        flows,
        subflows,
        agent,
        all_flows: loader.flows,
        all_nodes: loader.nodes,
        snapshot,
    })
}

fn manifest(keys: &mut KeyReader, context: &CheckContext) -> Manifest {
    let expected = "a list of top-level folder names, none of them the format's own or `gate`";
    let folders = keys.take("folders", expected, |names| {
        let name = |name: &Value| name.as_str().filter(|name| can_be_opaque(name)).map(Into::into);
        names.as_array()?.iter().map(name).collect()
    });
    Manifest {
        slots: slots::declared(keys, context),
        tmp_max_bytes: keys.integer("tmp-max-bytes", 1..=MAX_SAFE_INTEGER),
        strict: keys.take("strict", "true or false", Value::as_bool),
        folders: folders.unwrap_or_default(),
    }
}

fn can_be_opaque(name: &str) -> bool {
    let is_reserved = FORMAT_ENTRIES.contains(&name) || ["", ".", "..", "gate"].contains(&name);
    !is_reserved && !name.contains(['/', '\0'])
}

impl AssemblyLoader<'_> {
    /// Checks the root's entries that are not the format's, without reading what they hold.
    fn check_other_entries(&mut self, root: &Path, manifest: &Manifest) {
        let found = |name: &str| root.join(name).symlink_metadata().ok();
        for name in &manifest.folders {
            if found(name).is_some_and(|found| !found.is_dir()) {
                let sentence = format!("`folders` names `{name}`, which is not a real folder.");
                self.refuse(Code::ValueInvalid, MANIFEST, sentence);
            }
        }
        let names = visible_names(root).unwrap_or_default();
        for name in names.iter().filter(|_| manifest.strict != Some(false)) {
            if FORMAT_ENTRIES.contains(&name.as_str()) || manifest.folders.contains(name) {
                continue;
            } else if found(name).is_some_and(|found| found.is_symlink()) {
                self.refuse(Code::Symlink, name, "An assembly holds no links. Remove it.");
            } else {
                let sentence = format!(
                    "An assembly's top folder cannot hold this.{} Move it, name a folder under `folders`, \
                     or set `strict: false`.",
                    did_you_mean(name, FORMAT_ENTRIES)
                );
                self.refuse(Code::EntryUnknown, name, sentence);
            }
        }
    }

    fn agent(&mut self, stage: Stage) -> FlowId {
        let node = self.add(Node {
            name: "assembly".into(),
            id: "assembly".into(),
            file: MANIFEST.into(),
            options: self.root.options.clone(),
            skills: self.root.skills.clone(),
            place: Default::default(),
            kind: Kind::Stage(Box::new(stage)),
        });
        self.flows.push(Flow { steps: vec![node], nodes: vec![node], ..Flow::default() });
        FlowId(self.flows.len() - 1)
    }
}
