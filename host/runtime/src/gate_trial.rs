//! `gate try`: one gate, in a run that does nothing else and is then thrown away.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lockgate_assembly::{FlowId, Invocation, Job, NodeId, Program, Purpose, Request};
use lockgate_record::{Ending, Summary};
use lockgate_sandbox::fs::File;
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::real;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::assembly::{AssemblyExecutor, stage};
use crate::budget::Limits;
use crate::grants::Grants;
use crate::home::Home;
use crate::log::Observer;
use crate::prepare::{Needs, Prepared, Replier, RunOptions, StartError, check};
use crate::stop::StopHandle;
use crate::workflow::LoadedWorkflow;

pub struct GateTrial {
    /// Its `target` is the gate's path.
    pub invocation: Invocation,
    pub output: PathBuf,
    /// What `$INPUT` holds.
    pub input: Option<PathBuf>,
    pub home: Home,
    pub grants: Grants,
    pub limits: Limits,
}

pub struct Judged {
    /// `success`, `rejected` or `blocked`, or else how the gate broke.
    pub ending: Ending,
    /// All that it said, with its verdict.
    pub words: Vec<u8>,
    pub summary: Summary,
}

impl GateTrial {
    /// A gate in an assembly gets its stage's slots and options. Any other gets a plain stage's.
    pub async fn run(
        self,
        observer: Arc<dyn Observer>,
        stop: StopHandle,
    ) -> Result<Judged, StartError> {
        let Self { mut invocation, output, input, home, grants, limits } = self;
        let (output, inputs) = (open(&output)?, input.as_deref().map(files_in).transpose()?);
        let (typed, scratch) = (invocation.target.clone(), TempDir::with_prefix("lockgate-"));
        let scratch = scratch.context("no temporary folder can be made")?;
        open(typed.as_ref())?;
        let (root, path) = match in_assembly(typed.as_ref()) {
            Some(found) => found,
            None => lodge(typed.as_ref(), scratch.path()).context("the gate cannot be copied")?,
        };
        let flow = path.strip_prefix("flows/").and_then(|rest| rest.split('/').next());
        invocation.target = root.join(flow.unwrap_or_default()).to_string_lossy().into();
        let is_lodged = root.starts_with(scratch.path());
        let refused = |mut faults: Vec<Diagnostic>| {
            let of_gate = faults.iter_mut().filter(|fault| is_lodged && fault.path == path);
            of_gate.for_each(|fault| fault.path = typed.clone());
            StartError::Refused(faults)
        };
        let job = check(invocation, &home, Purpose::ScriptedRun).map_err(refused)?;
        let not_a_gate =
            Diagnostic::new(Code::RequestInvalid, &typed, "No flow can reach that gate.");
        let (flow, node, mut gate) = find(&job, &path).ok_or_else(|| refused(vec![not_a_gate]))?;
        gate.path = typed.clone();

        let needs = Needs { programs: vec![gate.clone()], has_agents: false, ..Needs::of(&job) };
        let start =
            RunOptions { home, grants, limits, script: None, correlation: None, id_file: None };
        let (job, request) = (
            Arc::new(job),
            Request { bytes: Vec::new(), extension: "txt".into(), via: "argument" },
        );
        let workflow = LoadedWorkflow::Assembly(job.clone());
        let mut prepared =
            Prepared::fit(workflow, request, needs, start, Replier::Record, observer).await?;
        prepared.home.root = scratch.path().join("home");
        let mut words = Vec::new();
        let work = async |shared, log, request| {
            let (flow, inputs) = (
                AssemblyExecutor::root(job, shared, log).for_flow(flow),
                inputs.unwrap_or_default(),
            );
            stage::try_gate(&flow, node, &gate, &inputs, &output, &mut words)
                .await
                .map(|()| request)
        };
        let finished = prepared.run_with(stop, work).await?;
        Ok(Judged { ending: finished.ending, words, summary: finished.summary })
    }
}

/// The assembly that holds the gate, and the gate's path in it.
fn in_assembly(gate: &Path) -> Option<(PathBuf, String)> {
    let gate = real(gate);
    let root = gate.ancestors().find(|folder| folder.join("ASSEMBLY.md").is_file())?;
    let path = gate.strip_prefix(root).ok()?.to_str()?;
    let is_named_gate = path.rsplit('/').take(2).any(|name| name.split('.').next() == Some("gate"));
    let is_in_a_flow = path.starts_with("flows/") || path.starts_with("subflows/");
    (is_named_gate && is_in_a_flow).then(|| (root.into(), path.into()))
}

/// Makes an assembly of one stage for a gate that is in none.
fn lodge(gate: &Path, scratch: &Path) -> std::io::Result<(PathBuf, String)> {
    let (root, stage) = (scratch.join("assembly"), "flows/try/01-output");
    fs::create_dir_all(root.join(stage))?;
    fs::write(root.join("ASSEMBLY.md"), "---\n---\nA gate on trial.\n")?;
    fs::write(root.join("flows/try/FLOW.md"), "---\ndescription: A gate on trial\n---\n")?;
    fs::write(root.join(stage).join("STAGE.md"), "---\n---\nNo agent reads this.\n")?;
    let name = Path::new("gate").with_extension(gate.extension().unwrap_or_default());
    let path = format!("{stage}/{}", name.display());
    fs::copy(gate, root.join(&path))?;
    Ok((root, path))
}

fn find(job: &Job, path: &str) -> Option<(FlowId, NodeId, Program)> {
    let flows = [job.flow].into_iter().chain(job.children.keys().copied());
    let mut nodes =
        flows.flat_map(|flow| job.assembly[flow].nodes.iter().map(move |&id| (flow, id)));
    nodes.find_map(|(flow, id)| {
        let gate = job.assembly[id].stage()?.gates.iter().find(|gate| gate.path == path)?;
        Some((flow, id, gate.clone()))
    })
}

fn open(path: &Path) -> Result<Arc<File>, StartError> {
    File::from_host(path).map_err(|error| unreadable(path, error))
}

fn files_in(folder: &Path) -> Result<Vec<(String, Arc<File>)>, StartError> {
    fs::read_dir(folder).map_err(|error| unreadable(folder, error))?;
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true) {
        let entry = entry.map_err(|error| unreadable(folder, error.into()))?;
        if entry.file_type().is_file() {
            let inside = entry.path().strip_prefix(folder).unwrap_or(entry.path());
            files.push((inside.to_string_lossy().into(), open(entry.path())?));
        }
    }
    Ok(files)
}

fn unreadable(path: &Path, error: std::io::Error) -> StartError {
    let sentence = format!("It cannot be read: {error}.");
    StartError::Refused(vec![Diagnostic::new(Code::PathMissing, path.to_string_lossy(), sentence)])
}
