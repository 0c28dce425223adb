//! `assembly new`, and the commands that change or list the home's assemblies.

use std::path::Path;

use lockgate_assembly::Snapshot;
use lockgate_home::{Origin, StoredWorkflow, Updated, WorkflowStore};
use lockgate_runtime::Runtime;
use lockgate_source::{Code, Diagnostic};

use crate::commands::listing::ListFlags;
use crate::error::Error;
use crate::json::NewFolder;
use crate::json::assembly::{
    AssemblyAdded, AssemblyRemoved, AssemblyRow, AssemblyUpdates, OriginKind, UpdateRow,
    UpdateState,
};
use crate::out::{self, Out};
use crate::{scaffold, text};

pub fn new(folder: &Path, out: &Out) -> Result<(), Error> {
    scaffold::assembly(folder).map_err(|error| {
        let sentence = format!("No assembly can be made there: {error}. Name a new folder.");
        Error::assembly_invalid(vec![Diagnostic::new(
            Code::RequestInvalid,
            folder.to_string_lossy(),
            sentence,
        )])
    })?;
    let is_path = folder.starts_with(".") || folder.starts_with("..");
    let folder = if is_path { folder.into() } else { Path::new(".").join(folder) };
    let quoted = |inside| {
        shlex::try_quote(&folder.join(inside).to_string_lossy()).unwrap_or_default().into_owned()
    };
    out.answer(NewFolder { path: &folder.to_string_lossy() }, || {
        format!(
            "Made an assembly in {}\nTry it, with scripted replies in place of a model:\n\n  \
             lockgate run start {} 'What is a gate?' --script {}",
            folder.display(),
            quoted("main"),
            quoted("sample/replies.json")
        )
    })
}

fn store(runtime: &Runtime) -> WorkflowStore<'_> {
    WorkflowStore { home: runtime.home(), environment: runtime.environment() }
}

pub fn install(
    source: &str,
    name: Option<&str>,
    runtime: &Runtime,
    out: &Out,
) -> Result<(), Error> {
    added(store(runtime).install(source, name), runtime, out)
}

pub fn link(path: &Path, name: Option<&str>, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    added(store(runtime).link(path, name), runtime, out)
}

fn added(
    workflow: Result<StoredWorkflow, Vec<Diagnostic>>,
    runtime: &Runtime,
    out: &Out,
) -> Result<(), Error> {
    let workflow = workflow.map_err(Error::assembly_invalid)?;
    let faults = runtime.diagnose(&workflow.folder).len();
    if faults > 0 && !out.json {
        let name = shlex::try_quote(&workflow.name).unwrap_or("NAME".into());
        out::note(&format!(
            "It has {}, and will not run. See: lockgate assembly check {name}",
            text::counted(faults, "fault")
        ));
    }
    out.answer(
        AssemblyAdded { name: &workflow.name, kind: OriginKind::of(&workflow), changed: true },
        || text::table([cells(&workflow)]),
    )
}

pub fn remove(name: &str, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let store = store(runtime);
    let workflow = store.find(name).and_then(|workflow| store.remove(&workflow).map(|()| workflow));
    let workflow = workflow.map_err(Error::assembly_invalid)?;
    out.answer(AssemblyRemoved { name, kind: OriginKind::of(&workflow), removed: true }, || {
        format!("{name}  removed")
    })
}

/// Returns the exit code. With no name, it stops at the first failure and reports those before it.
pub fn update(name: Option<&str>, runtime: &Runtime, out: &Out) -> Result<u8, Error> {
    let store = store(runtime);
    let all = name.map_or_else(|| store.list(), |name| Ok(vec![store.find(name)?]));
    let mut outcomes = Vec::new();
    let mut exit = 0;
    for workflow in all.map_err(Error::assembly_invalid)? {
        let (state, reason) = match store.update(&workflow, |folder| runtime.diagnose(folder)) {
            Ok(Updated::Changed) => (UpdateState::Updated, "it was fetched again".into()),
            Ok(Updated::Unchanged(reason)) => (UpdateState::Unchanged, reason.into()),
            Err(faults) if name.is_some() => return Err(Error::assembly_invalid(faults)),
            Err(faults) => {
                let can_wait = |fault: &Diagnostic| {
                    matches!(fault.code, Code::SourceUnknown | Code::AssemblyInUse)
                };
                let reasons: Vec<String> = faults
                    .iter()
                    .map(|fault| format!("{}: {}", fault.code, fault.sentence))
                    .collect();
                (
                    if faults.iter().all(can_wait) {
                        UpdateState::Unchanged
                    } else {
                        UpdateState::Failed
                    },
                    reasons.join(" "),
                )
            }
        };
        outcomes.push(UpdateRow { name: workflow.name, state, reason });
        if state == UpdateState::Failed {
            exit = 2;
            break;
        }
    }
    if outcomes.is_empty() {
        return Err(none_stored(runtime));
    }
    let cells = |row: &UpdateRow| [row.name.clone(), row.state.to_string(), row.reason.clone()];
    out.answer(AssemblyUpdates { outcomes: &outcomes }, || {
        text::table(outcomes.iter().map(cells))
    })?;
    Ok(exit)
}

pub fn list(listing: &ListFlags, runtime: &Runtime, out: &Out) -> Result<(), Error> {
    let fields = listing.fields(&AssemblyRow::FIELDS)?;
    let all = store(runtime).list().map_err(Error::assembly_invalid)?;
    if listing.count {
        return listing.print_count(all.len(), out);
    } else if all.is_empty() && !out.json {
        return Err(none_stored(runtime));
    }
    let page = listing.paging.of(&all, |workflow| workflow.name.clone())?;
    // The hash takes reading the whole assembly, so it is there only when asked for.
    let hash = |workflow| fields.names("hash").then(|| hash(workflow)).flatten();
    let rows: Vec<_> =
        page.rows.iter().map(|workflow| AssemblyRow::new(workflow, hash(workflow))).collect();
    fields.print(&page, &rows, out, || text::table(page.rows.iter().map(cells)))
}

fn hash(workflow: &StoredWorkflow) -> Option<String> {
    let mut faults = Vec::new();
    let snapshot = Snapshot::of_assembly(&workflow.folder, &mut faults)?;
    let is_broken = matches!(workflow.origin, Origin::Linked { is_broken: true, .. });
    (faults.is_empty() && !is_broken).then(|| snapshot.hash())
}

fn none_stored(runtime: &Runtime) -> Error {
    Error::nothing_found(
        "selection-empty",
        format!("There are no assemblies in {}.", runtime.home().root.display()),
    )
}

fn cells(workflow: &StoredWorkflow) -> [String; 3] {
    let origin = match (&workflow.origin, workflow.shown_source()) {
        (Origin::Installed { updated, .. }, Some(source)) => {
            format!("from {source}  updated {}", updated.as_deref().unwrap_or("-"))
        }
        (Origin::Installed { .. }, None) => "local copy".into(),
        (Origin::Linked { target, is_broken }, _) => {
            format!("-> {}{}", target.display(), if *is_broken { "  BROKEN" } else { "" })
        }
    };
    [workflow.name.clone(), OriginKind::of(workflow).to_string(), origin]
}
