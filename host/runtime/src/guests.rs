//! Every guest that a run can reach, compiled before the run exists.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};

use lockgate_assembly::{Code, Fault, Job, Program, ProgramKind, Stage};
use lockgate_sandbox::{Builtin, Guest, LoadError, Sandbox, World};

use crate::failure::{Failure, Outcome};
use crate::home::Home;
use crate::log::Observer;
use crate::prepare::StartError;

const SHELLS: [&str; 2] = ["sh", "bash"];

#[derive(Default)]
pub(crate) struct Guests {
    builtins: HashMap<Builtin, Guest>,
    /// The workflow's own, by their SHA-256.
    components: HashMap<String, Guest>,
}

impl Guests {
    /// Blocks while it compiles. The workflow's guests come first, since they can be refused.
    pub fn load(
        job: &Job,
        providers: Vec<Builtin>,
        home: &Home,
        observer: &dyn Observer,
    ) -> Result<Self, StartError> {
        let sandbox = Sandbox::new(&home.cache)?;
        let (mut guests, mut faults, mut builtins) = (Self::default(), Vec::new(), Vec::new());
        for program in programs(job) {
            match program.kind {
                ProgramKind::Wasm => match guests.load_component(&sandbox, program, observer) {
                    Ok(guest) if guest.implements(World::Command) => {}
                    Ok(guest) if program.is_gate() && guest.implements(World::Gate) => {}
                    Ok(_) => faults.push(not_runnable(program, wrong_world(program.is_gate()))),
                    Err(error @ LoadError::Cache(_)) => {
                        return Err(anyhow::Error::from(error).into());
                    }
                    Err(error) => faults.push(not_runnable(program, rebuild_advice(error))),
                },
                _ => builtins.push(Builtin::Shell),
            }
        }
        if !faults.is_empty() {
            return Err(StartError::Refused(faults));
        }
        if job.reachable().any(|(node, _)| node.has_agent()) {
            builtins.extend(
                [Builtin::Files, Builtin::Shell, Builtin::Control].iter().chain(&providers),
            );
        }
        for builtin in builtins {
            if let Entry::Vacant(entry) = guests.builtins.entry(builtin) {
                let guest = sandbox.builtin(builtin, || observer.compiling(builtin.name()));
                entry.insert(guest.map_err(anyhow::Error::from)?);
            }
        }
        Ok(guests)
    }

    fn load_component(
        &mut self,
        sandbox: &Sandbox,
        program: &Program,
        observer: &dyn Observer,
    ) -> Result<Guest, LoadError> {
        if let Some(guest) = self.components.get(&program.sha256) {
            return Ok(guest.clone());
        }
        let guest = sandbox.load(&program.file.bytes, || observer.compiling(&program.path))?;
        self.components.insert(program.sha256.clone(), guest.clone());
        Ok(guest)
    }

    pub fn builtin(&self, builtin: Builtin) -> Outcome<&Guest> {
        self.builtins.get(&builtin).ok_or_else(|| not_loaded(builtin.name()))
    }

    pub fn component(&self, program: &Program) -> Outcome<&Guest> {
        self.components.get(&program.sha256).ok_or_else(|| not_loaded(&program.path))
    }
}

/// The programs that the format allows but that are of a kind that does not run here.
pub fn unrunnable_programs(job: &Job) -> Vec<Fault> {
    let objection = |program: &Program| match &program.kind {
        ProgramKind::Native => Some(
            "It is a native program, and those do not run in the sandbox. \
                 Build it for wasm32-wasip2, or write it as a shell script."
                .into(),
        ),
        ProgramKind::Script { interpreter, .. } if !SHELLS.contains(&interpreter.as_str()) => {
            Some(format!(
                "The sandbox has no interpreter `{interpreter}`. \
                     Write it for sh or bash, or build it as a .wasm file."
            ))
        }
        _ => None,
    };
    programs(job).filter_map(|program| Some(not_runnable(program, objection(program)?))).collect()
}

/// Each program that can run, once.
fn programs(job: &Job) -> impl Iterator<Item = &Program> {
    let programs = job.reachable().filter_map(|(node, _)| node.stage()).flat_map(Stage::programs);
    programs.map(|program| (&program.path, program)).collect::<BTreeMap<_, _>>().into_values()
}

fn wrong_world(is_gate: bool) -> String {
    let wanted = if is_gate { "a WASI command or a Lockgate gate" } else { "a WASI command" };
    format!("It is not {wanted}. Build it as a program with a `main`, for wasm32-wasip2.")
}

fn rebuild_advice(error: LoadError) -> String {
    format!(
        "It cannot be loaded: {error}. Rebuild it for plain WASI, as with the target wasm32-wasip2."
    )
}

fn not_runnable(program: &Program, sentence: String) -> Fault {
    Fault::new(Code::NotRunnable, &program.path, sentence)
}

fn not_loaded(name: &str) -> Failure {
    Failure::fault(format!("{name} was not loaded before the run. This is a bug in Lockgate."))
}
