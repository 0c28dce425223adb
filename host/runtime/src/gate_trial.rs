//! `gate try`: one gate, in a run that does nothing else and is then thrown away.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use lockgate_assembly::{FlowId, Job, NodeId, Program, Purpose, Request};
use lockgate_record::{Ending, Summary};
use lockgate_sandbox::fs::File;
use lockgate_source::{Code, Diagnostic};
use lockgate_workspace::real;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::assembly::{self, GateCase};
use crate::error::StartError;
use crate::options::RunOptions;
use crate::prepare::{Needs, Replier, needs_of};
use crate::runtime::Runtime;
use crate::stop::StopHandle;
use crate::workflow::LoadedWorkflow;

/// A gate to try, and what to try it on.
pub struct GateTrial {
    /// The path of the gate's script or `.wasm` file.
    pub gate: String,
    /// The file for it to judge.
    pub output: PathBuf,
    /// The folder whose files `$INPUT` holds.
    pub input: Option<PathBuf>,
}

/// How a gate's trial went.
pub struct Judged {
    /// The cause is `success`, `rejected` or `blocked` for a verdict. Any other says how the gate broke.
    pub ending: Ending,
    /// All that the gate said with its verdict.
    pub text: Vec<u8>,
    pub summary: Summary,
}

impl Runtime {
    /// Runs one gate as a run would. A gate in an assembly gets its stage's slots and options, and
    /// any other gets a plain stage's. Nothing is added to the home.
    pub async fn try_gate(
        &self,
        GateTrial { gate: typed, output, input }: GateTrial,
        options: RunOptions,
        stop: StopHandle,
    ) -> Result<Judged, StartError> {
        let output = open(&output)?;
        let inputs = input.as_deref().map(files_in).transpose()?.unwrap_or_default();
        let scratch =
            TempDir::with_prefix("lockgate-").context("no temporary folder can be made")?;
        open(typed.as_ref())?;
        let (root, path) = match in_assembly(typed.as_ref()) {
            Some(found) => found,
            None => lodge(typed.as_ref(), scratch.path()).context("the gate cannot be copied")?,
        };
        let flow = path.strip_prefix("flows/").and_then(|rest| rest.split('/').next());
        let target = root.join(flow.unwrap_or_default()).to_string_lossy().into();
        let is_lodged = root.starts_with(scratch.path());
        let job = self.check(options.invocation(target), Purpose::ScriptedRun);
        let job = job.map_err(|mut diagnostics| {
            for diagnostic in diagnostics.iter_mut().filter(|it| is_lodged && it.path == path) {
                diagnostic.path = typed.clone();
            }
            StartError::Refused(diagnostics)
        })?;
        let unreachable =
            Diagnostic::new(Code::RequestInvalid, &typed, "No flow can reach that gate.");
        let (flow, node, mut gate) = find(&job, &path).ok_or(unreachable)?;
        gate.path = typed;
        let needs = Needs { programs: vec![gate.clone()], has_agents: false, ..needs_of(&job) };
        let job = Arc::new(job);
        let request = Request { bytes: Vec::new(), extension: "txt".into(), via: "argument" };
        let workflow = LoadedWorkflow::Assembly(job.clone());
        let mut prepared =
            self.prepare_loaded(workflow, request, needs, options, Replier::Record).await?;
        prepared.home.root = scratch.path().join("home");
        prepared.stop = stop;
        let run = prepared.open()?;
        let case = GateCase { flow, node, gate, inputs, output };
        let mut text = Vec::new();
        let trial = assembly::try_gate(job, run.context.clone(), run.log.clone(), case, &mut text);
        let request = run.request.clone();
        let result = run.complete(async { trial.await.map(|()| request) }).await;
        Ok(Judged { ending: result.ending, text, summary: result.summary })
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
    let root = scratch.join("assembly");
    let stage = "flows/try/01-output";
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
