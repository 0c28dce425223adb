//! The commands that change or list the home's installed workflows, of either format.

use std::path::Path;

use clap::Args;
use lockgate_assembly::Snapshot;
use lockgate_flowfile::Catalogue;
use lockgate_home::{Origin, StoredWorkflow, Updated, WorkflowFormat, WorkflowStore};
use lockgate_runtime::Runtime;
use lockgate_source::{Code, Diagnostic};

use crate::commands::listing::ListFlags;
use crate::error::Error;
use crate::json::assembly::{
    AssemblyAdded, AssemblyRemoved, AssemblyRow, AssemblyUpdates, OriginKind, UpdateRow,
    UpdateState,
};
use crate::out::{self, Out};
use crate::text;

/// The home's installed workflows of one format.
pub struct Store<'a> {
    workflows: WorkflowStore<'a>,
    runtime: &'a Runtime,
}

/// Where to install a workflow from.
#[derive(Args)]
pub struct SourceArgs {
    /// A path or a git URL, and optionally #PATH inside it
    source: String,
    /// Take it from this tag, branch or commit, and keep it there
    #[arg(long = "ref", value_name = "REF")]
    pin: Option<String>,
}

impl<'a> Store<'a> {
    pub fn of_assemblies(runtime: &'a Runtime) -> Self {
        Self::new(WorkflowFormat::Assembly, runtime)
    }

    pub fn of_flows(runtime: &'a Runtime) -> Self {
        Self::new(WorkflowFormat::Flow(runtime.link_rule()), runtime)
    }

    fn new(format: WorkflowFormat, runtime: &'a Runtime) -> Self {
        let workflows =
            WorkflowStore { home: runtime.home(), environment: runtime.environment(), format };
        Self { workflows, runtime }
    }

    fn has_flows(&self) -> bool {
        matches!(self.workflows.format, WorkflowFormat::Flow(_))
    }

    fn invalid(&self) -> fn(Vec<Diagnostic>) -> Error {
        if self.has_flows() { Error::flow_invalid } else { Error::assembly_invalid }
    }

    /// A flow has no fault here, since it is checked as it is fetched.
    fn diagnose(&self, folder: &Path) -> Vec<Diagnostic> {
        if self.has_flows() { Vec::new() } else { self.runtime.diagnose(folder) }
    }

    fn is_empty_error(&self) -> Error {
        let what = if self.has_flows() { "installed flows" } else { "assemblies" };
        let home = self.runtime.home().root.display();
        Error::nothing_found("selection-empty", format!("There are no {what} in {home}."))
    }
}

pub fn install(
    args: &SourceArgs,
    name: Option<&str>,
    store: &Store,
    out: &Out,
) -> Result<(), Error> {
    added(store.workflows.install(&args.source, name, args.pin.as_deref()), store, out)
}

pub fn link(path: &Path, name: Option<&str>, store: &Store, out: &Out) -> Result<(), Error> {
    added(store.workflows.link(path, name), store, out)
}

fn added(
    workflow: Result<StoredWorkflow, Vec<Diagnostic>>,
    store: &Store,
    out: &Out,
) -> Result<(), Error> {
    let workflow = workflow.map_err(store.invalid())?;
    let faults = store.diagnose(&workflow.folder).len();
    let name = shlex::try_quote(&workflow.name).unwrap_or("NAME".into());
    if faults > 0 && !out.json {
        out::note(&format!(
            "It has {}, and will not run. See: lockgate assembly check {name}",
            text::counted(faults, "fault")
        ));
    } else if store.has_flows() && !out.json && Catalogue::shipped().has(&workflow.name) {
        out::note(&format!("It takes the place of the shipped flow {name} until you remove it."));
    }
    out.answer(
        AssemblyAdded { name: &workflow.name, kind: OriginKind::of(&workflow), changed: true },
        || text::table([cells(&workflow)]),
    )
}

pub fn remove(name: &str, store: &Store, out: &Out) -> Result<(), Error> {
    let workflow = store
        .workflows
        .find(name)
        .and_then(|workflow| store.workflows.remove(&workflow).map(|()| workflow));
    let workflow = workflow.map_err(store.invalid())?;
    out.answer(AssemblyRemoved { name, kind: OriginKind::of(&workflow), removed: true }, || {
        format!("{name}  removed")
    })
}

/// Returns the exit code. With no name, it stops at the first failure and reports those before it.
pub fn update(name: Option<&str>, store: &Store, out: &Out) -> Result<u8, Error> {
    let all =
        name.map_or_else(|| store.workflows.list(), |name| Ok(vec![store.workflows.find(name)?]));
    let mut outcomes = Vec::new();
    let mut exit = 0;
    for workflow in all.map_err(store.invalid())? {
        let (state, reason) =
            match store.workflows.update(&workflow, |folder| store.diagnose(folder)) {
                Ok(Updated::Changed) => (UpdateState::Updated, "it was fetched again".into()),
                Ok(Updated::Unchanged(reason)) => (UpdateState::Unchanged, reason.into()),
                Err(faults) if name.is_some() => return Err(store.invalid()(faults)),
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
        return Err(store.is_empty_error());
    }
    let cells = |row: &UpdateRow| [row.name.clone(), row.state.to_string(), row.reason.clone()];
    out.answer(AssemblyUpdates { outcomes: &outcomes }, || {
        text::table(outcomes.iter().map(cells))
    })?;
    Ok(exit)
}

pub fn list(listing: &ListFlags, store: &Store, out: &Out) -> Result<(), Error> {
    let fields = listing.fields(&AssemblyRow::FIELDS)?;
    let all = store.workflows.list().map_err(store.invalid())?;
    if listing.count {
        return listing.print_count(all.len(), out);
    } else if all.is_empty() && !out.json {
        return Err(store.is_empty_error());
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

fn cells(workflow: &StoredWorkflow) -> [String; 3] {
    let origin = match (&workflow.origin, workflow.shown_source()) {
        (Origin::Installed { pinned: Some(commit), .. }, Some(source)) => {
            format!("from {source}  pinned to {commit}")
        }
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
