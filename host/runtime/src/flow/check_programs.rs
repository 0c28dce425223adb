//! Reading the programs of a flow's `check` nodes, once, before any agent can change them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use lockgate_assembly::{Edition, Program, ProgramKind, SourceFile};
use lockgate_flowfile::{Checked, Kind};
use lockgate_record::{open_in, sha256_of};
use lockgate_sandbox::fs::Overlay;

use super::job::SOURCES_FOLDER;
use crate::engine::MAX_WASM_BYTES;

/// The usual way to run the tests of a project that has each file.
const TEST_COMMANDS: [(&str, &str); 5] = [
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("pyproject.toml", "pytest"),
    ("setup.py", "pytest"),
    ("package.json", "npm test"),
];

/// Each check's program, or why it cannot be read, by its path in the flow.
pub(crate) type ReadChecks = BTreeMap<String, Result<Program, String>>;

#[derive(Clone, Copy)]
pub(crate) enum ScriptOrigin<'a> {
    /// The view of the workspace. It is not the directory itself, so that a flow cannot have a secret
    /// file run and its lines printed.
    View(&'a Overlay),
    /// The directory of an earlier run, which has copies.
    Run(&'a Path),
}

/// The checks' paths, as the flow has them.
pub(crate) fn named_in(checked: &Checked) -> BTreeSet<String> {
    let scripts = checked.nodes().into_iter().filter_map(|(node, _)| match &node.kind {
        Kind::Check { script, .. } => Some(script.clone()),
        _ => None,
    });
    scripts.collect()
}

pub(crate) fn read_all(
    scripts: BTreeSet<String>,
    source: ScriptOrigin,
    edition: Edition,
) -> ReadChecks {
    let mut room = MAX_WASM_BYTES;
    scripts
        .into_iter()
        .map(|script| (script.clone(), read(&script, source, edition, &mut room)))
        .collect()
}

/// Where a run keeps a check. Its own path is likely to start with a dot, which copies of a run drop.
pub(crate) fn kept_path(script: &str) -> String {
    format!("checks/{}", sha256_of(script.as_bytes()).unwrap_or_default())
}

/// Says that the check `name` is missing, and how to write it if it is to run the project's tests.
fn missing(name: &str, view: &Overlay) -> String {
    let absent = "It is not a file in the view of --in. If git ignores it, add --reveal.";
    let Some(folder) = name.strip_suffix("/test.sh") else { return absent.into() };
    let known = TEST_COMMANDS.into_iter().find(|(mark, _)| view.file(mark).is_some());
    let command = known.map_or("make test", |(_, command)| command);
    let [folder, path] = [folder, name].map(|word| shlex::try_quote(word).unwrap_or_default());
    format!(
        "{absent} It is a script that exits 0 if the project's tests pass. To write it, in that directory:\n\
         mkdir -p {folder} && echo '{command}' > {path}\n\
         Then run the flow with --allow-exec {}",
        command.split(' ').next().unwrap_or(command),
    )
}

fn read(
    script: &str,
    source: ScriptOrigin,
    edition: Edition,
    room: &mut usize,
) -> Result<Program, String> {
    let name =
        script.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
    let mut bytes = Vec::new();
    let most = *room as u64 + 1;
    let read = match source {
        ScriptOrigin::Run(run) => open_in(run, &format!("{SOURCES_FOLDER}/{}", kept_path(script)))
            .and_then(|file| file.take(most).read_to_end(&mut bytes)),
        ScriptOrigin::View(view) => {
            if let Some(secret) = view.secret_at(&name) {
                return Err(format!("It is withheld from guests: {}.", secret.reason));
            }
            view.file(&name)
                .ok_or_else(|| missing(&name, view))?
                .reader()
                .take(most)
                .read_to_end(&mut bytes)
        }
    };
    let left = room.checked_sub(read.map_err(|error| format!("It cannot be read: {error}."))?);
    *room = left.unwrap_or(0);
    left.ok_or("With it, the flow's checks pass the limit of 128 MiB.")?;
    if bytes.starts_with("\u{FEFF}".as_bytes()) {
        bytes.drain(..3);
    }
    let file = SourceFile { bytes: bytes.into(), executable: true };
    let kind = match edition {
        Edition::FIRST if file.bytes.starts_with(b"\0asm") => ProgramKind::Wasm,
        Edition::FIRST => ProgramKind::bash(),
        _ => ProgramKind::of_check(&name, &file.bytes)?,
    };
    Ok(Program { path: script.into(), name, sha256: file.sha256(), file, kind })
}
