//! Every guest that a run can reach, compiled before the run exists.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use lockgate_assembly::{Code, Fault, Job, Program, ProgramKind, Stage};
use lockgate_sandbox::{Builtin, Guest, Limit, Sandbox, World};

use crate::failure::{Failure, Outcome};
use crate::helper::{self, Unfinished};
use crate::home::Home;
use crate::log::Observer;
use crate::prepare::StartError;

const SHELLS: [&str; 2] = ["sh", "bash"];
const MAX_WASM_BYTES: usize = 128 << 20;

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
        compile_time: Duration,
        observer: &dyn Observer,
    ) -> Result<Self, StartError> {
        let sandbox = Sandbox::new(&home.cache)?;
        let (mut guests, mut faults, mut builtins) = (Self::default(), Vec::new(), Vec::new());
        let compiler = Compiler {
            sandbox: &sandbox,
            home,
            observer,
            start: Instant::now(),
            time: compile_time,
        };
        for program in programs(job) {
            match program.kind {
                ProgramKind::Wasm => match compiler.load(program)? {
                    Ok(guest) => drop(guests.components.insert(program.sha256.clone(), guest)),
                    Err(fault) => faults.push(fault),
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

    pub fn builtin(&self, builtin: Builtin) -> Outcome<&Guest> {
        self.builtins.get(&builtin).ok_or_else(|| not_loaded(builtin.name()))
    }

    pub fn component(&self, program: &Program) -> Outcome<&Guest> {
        self.components.get(&program.sha256).ok_or_else(|| not_loaded(&program.path))
    }
}

/// Loads the workflow's own wasm, all of it on one clock.
struct Compiler<'a> {
    sandbox: &'a Sandbox,
    home: &'a Home,
    observer: &'a dyn Observer,
    start: Instant,
    time: Duration,
}

impl Compiler<'_> {
    fn load(&self, program: &Program) -> anyhow::Result<Result<Guest, Fault>> {
        let wasm = &program.file.bytes;
        let mut loaded = self.sandbox.compiled(wasm);
        if loaded.is_none() {
            if let Some(fault) = self.compile(program)? {
                return Ok(Err(fault));
            }
            loaded = self.sandbox.compiled(wasm);
        }
        Ok(match loaded.ok_or_else(|| anyhow::anyhow!("the compile cache cannot be read"))? {
            Ok(guest) if guest.implements(World::Command) => Ok(guest),
            Ok(guest) if program.is_gate() && guest.implements(World::Gate) => Ok(guest),
            Ok(_) => Err(not_runnable(program, wrong_world(program.is_gate()))),
            Err(error) => Err(not_runnable(program, rebuild_advice(error))),
        })
    }

    fn compile(&self, program: &Program) -> anyhow::Result<Option<Fault>> {
        let too_much = |sentence| Some(Fault::new(Code::LimitExceeded, &program.path, sentence));
        if program.file.bytes.len() > MAX_WASM_BYTES {
            return Ok(too_much("It passes the limit of 128 MiB for a .wasm file.".into()));
        }
        self.observer.compiling(&program.path);
        let time_left = self.time.saturating_sub(self.start.elapsed());
        Ok(match helper::compile(&program.file.bytes, &self.home.cache, time_left) {
            Ok(compiled) => compiled.err().map(|why| not_runnable(program, rebuild_advice(why))),
            Err(Unfinished::Host(error)) => return Err(error.into()),
            Err(Unfinished::TimedOut) => {
                let limit = Limit::seconds("compiling (--max-compile-time)", self.time);
                too_much(format!("It passed {limit}."))
            }
            Err(unfinished) => too_much(format!("Compiling it {unfinished}.")),
        })
    }
}

/// The programs that the format allows but that are of a kind that does not run here.
pub fn unrunnable_programs(job: &Job) -> Vec<Fault> {
    programs(job).filter_map(|program| Some(not_runnable(program, objection(program)?))).collect()
}

pub(crate) fn objection(program: &Program) -> Option<String> {
    match &program.kind {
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
    }
}

/// Each program that can run, once.
pub(crate) fn programs(job: &Job) -> impl Iterator<Item = &Program> {
    let programs = job.reachable().filter_map(|(node, _)| node.stage()).flat_map(Stage::programs);
    programs.map(|program| (&program.path, program)).collect::<BTreeMap<_, _>>().into_values()
}

fn wrong_world(is_gate: bool) -> String {
    let wanted = if is_gate { "a WASI command or a Lockgate gate" } else { "a WASI command" };
    format!("It is not {wanted}. Build it as a program with a `main`, for wasm32-wasip2.")
}

fn rebuild_advice(error: impl std::fmt::Display) -> String {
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
