//! Builds the graph from a snapshot, and notes every diagnostic on the way.
//!
//! A part that is refused is left out and the reading goes on, so the graph means something only
//! when there are no diagnostics. One diagnostic hides those that would only follow from it.

mod container;
mod fanout;
mod flow;
mod node;
mod root;
mod sentinel;
mod sequence;
mod skills;
mod stage;
mod wiring;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use lockgate_source::{
    Code, Diagnostic, NOT_UTF8_SENTENCE, did_you_mean, first_line_not_utf8, noted,
};

use crate::check_context::CheckContext;
use crate::document::AssemblyDocument;
use crate::edition::Edition;
use crate::graph::{Assembly, Flow, Node, NodeId, Skills};
use crate::keys::KeyReader;
use crate::options::{Authored, ConfigSource};
use crate::schema::Vet;
use crate::snapshot::{Snapshot, SnapshotEntry};

/// Reads the assembly at `root`. The result is sound only if `diagnostics` did not grow.
pub(crate) fn assembly(
    root: &Path,
    context: &CheckContext,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Assembly> {
    let earlier = diagnostics.len();
    let assembly = root::read(root, context, diagnostics)?;
    diagnostics.extend(wiring::check(&assembly, &diagnostics[earlier..]));
    if context.edition >= Edition::SECOND {
        diagnostics.extend(garbled_files(&assembly.snapshot, &diagnostics[earlier..]));
    }
    Some(assembly)
}

/// A diagnostic for each Markdown file that is not UTF-8 and is not `refused` already. An agent
/// would be given such a file with letters lost.
fn garbled_files(snapshot: &Snapshot, refused: &[Diagnostic]) -> Vec<Diagnostic> {
    let refused: HashSet<&str> =
        refused.iter().map(|diagnostic| diagnostic.path.as_str()).collect();
    let is_read = |path: &str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        name.ends_with(".md") && name != "README.md" && !refused.contains(path)
    };
    let diagnostics =
        snapshot.files().filter(|(path, _)| is_read(path)).filter_map(|(path, file)| {
            let line = first_line_not_utf8(&file.bytes)?;
            let is_schema = path.ends_with("/schema.md");
            let code = if is_schema { Code::SchemaInvalid } else { Code::FrontmatterInvalid };
            Some(Diagnostic::new(code, path, NOT_UTF8_SENTENCE).at_line(Some(line)))
        });
    diagnostics.collect()
}

struct AssemblyLoader<'a> {
    snapshot: &'a Snapshot,
    diagnostics: &'a mut Vec<Diagnostic>,
    edition: Edition,
    vet: Vet<'a>,
    /// What every flow starts from, wherever it is placed.
    root: FolderContext,
    flows: Vec<Flow>,
    nodes: Vec<Node>,
}

/// What a node takes from the folders around it.
#[derive(Clone, Default)]
struct FolderContext {
    flow_path: String,
    options: Authored,
    skills: Skills,
    place: Arc<str>,
    in_loop: bool,
    /// Whether this is the root sequence of a flow under `flows/`.
    admits_fanout: bool,
}

/// The contents of a sentinel or a stage file. A sentinel is the file, named in capitals, that says
/// what its folder is.
struct Sentinel<T> {
    /// The file's own options, with the gaps filled from the folders around it.
    options: Authored,
    /// The file's body, or `None` if the file could not be parsed.
    body: Option<String>,
    own_keys: T,
}

impl AssemblyLoader<'_> {
    fn refuse(&mut self, code: Code, path: &str, sentence: impl Into<String>) {
        self.diagnostics.push(Diagnostic::new(code, path, sentence));
    }

    /// Refuses an entry that has no meaning where it is. `holder` says what belongs there, and
    /// `expected` are the names to suggest.
    fn refuse_entry(&mut self, entry: &SnapshotEntry, holder: &str, expected: &[&str]) {
        if !entry.is_refused() {
            let nearest =
                did_you_mean(&entry.name, expected.iter().copied().filter(|n| *n != entry.name));
            self.refuse(Code::EntryUnknown, &entry.path, format!("{holder}.{nearest}"));
        }
    }

    /// Reads a file's keys with `read`, and returns them with its body.
    fn document<T>(
        &mut self,
        entry: &SnapshotEntry,
        read: impl FnOnce(&mut KeyReader) -> T,
    ) -> Option<(T, String)> {
        let document = AssemblyDocument::parse(&entry.path, &entry.file()?.bytes);
        let AssemblyDocument { fields, body } = noted(document, self.diagnostics)?;
        let mut keys = KeyReader::of_file(&entry.path, fields, self.diagnostics);
        let values = read(&mut keys);
        keys.finish();
        Some((values, body))
    }

    /// Reads a file that takes the inherited options, and its own keys with `read`.
    fn sentinel<T: Default>(
        &mut self,
        entry: &SnapshotEntry,
        source: ConfigSource,
        around: &Authored,
        read: impl FnOnce(&mut KeyReader) -> T,
    ) -> Sentinel<T> {
        let (keys, body) =
            self.document(entry, |keys| (read(keys), Authored::read(keys, source))).unzip();
        let (own_keys, options) = keys.unwrap_or_default();
        Sentinel { options: options.over(around), body, own_keys }
    }

    fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }
}

fn without<'a>(entries: &[&'a SnapshotEntry], names: &[&str]) -> Vec<&'a SnapshotEntry> {
    entries.iter().copied().filter(|entry| !names.contains(&entry.name.as_str())).collect()
}
