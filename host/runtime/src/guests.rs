//! Every guest that a run can reach, compiled before the run exists.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use lockgate_assembly::{Code, Fault, Job, Program, ProgramKind, Stage};
use lockgate_sandbox::{Builtin, Guest, Limit, Sandbox, World};

use crate::failure::{Failure, Outcome};
use crate::helper::{self, Unfinished};
use crate::home::Home;
use crate::log::Observer;
use crate::plugins::{PluginKind, Plugins};
use crate::prepare::StartError;

pub(crate) const MAX_WASM_BYTES: usize = 128 << 20;

#[derive(Default)]
pub(crate) struct Guests {
    /// The agent's, each with its name.
    pub tools: Vec<(String, Guest)>,
    /// The SHA-256 of each plugin of the operator's that is among these.
    pub pins: BTreeMap<String, String>,
    providers: HashMap<String, Guest>,
    interpreters: HashMap<String, Guest>,
    /// The workflow's own, by their SHA-256.
    components: HashMap<String, Guest>,
}

impl Guests {
    /// Blocks while it compiles. The workflow's guests come first, since they can be refused.
    /// `providers` is `None` under a script.
    pub fn load(
        job: &Job,
        providers: Option<Vec<String>>,
        plugins: &Plugins,
        home: &Home,
        compile_time: Duration,
        observer: &dyn Observer,
    ) -> Result<Self, StartError> {
        let sandbox = Sandbox::new(&home.cache)?;
        let (mut guests, mut faults, mut interpreters) =
            (Self::default(), Vec::new(), BTreeSet::new());
        let compiler = Compiler {
            sandbox: &sandbox,
            home,
            observer,
            start: Instant::now(),
            time: compile_time,
        };
        for program in programs(job) {
            match &program.kind {
                ProgramKind::Wasm => match compiler.load(program)? {
                    Ok(guest) => drop(guests.components.insert(program.sha256.clone(), guest)),
                    Err(fault) => faults.push(fault),
                },
                ProgramKind::Script { interpreter, .. } => _ = interpreters.insert(interpreter),
                ProgramKind::Native => {}
            }
        }
        if !faults.is_empty() {
            return Err(StartError::Refused(faults));
        }
        let mut load = |name: &str| {
            let pin =
                plugins.installed.get(name).map(|plugin| (name.into(), plugin.sha256.clone()));
            guests.pins.extend(pin);
            plugins.load(name, &sandbox, observer).map(|guest| (name.to_owned(), guest))
        };
        guests.interpreters =
            interpreters.into_iter().map(|name| load(name)).collect::<Result<_, _>>()?;
        if !job.reachable().any(|(node, _)| node.has_agent()) {
            return Ok(guests);
        }
        let is_added = |name: &&str| plugins.installed.contains_key(*name);
        let builtin = Builtin::TOOLS
            .into_iter()
            .map(|tool| -> &str { tool.name() })
            .filter(|name| !is_added(name));
        let added = plugins.installed.iter().filter(|(_, plugin)| plugin.kind.has_tools());
        guests.tools = builtin
            .chain(added.map(|(name, _)| name.as_str()))
            .map(&mut load)
            .collect::<Result<_, _>>()?;
        guests.providers = match providers {
            Some(names) => names.iter().map(|name| load(name)).collect::<Result<_, _>>()?,
            None => {
                let name = Builtin::Scripted.name();
                let guest = sandbox.builtin(Builtin::Scripted, || observer.compiling(name));
                [(name.into(), guest.map_err(anyhow::Error::from)?)].into()
            }
        };
        Ok(guests)
    }

    pub fn provider(&self, name: &str) -> Outcome<&Guest> {
        self.providers.get(name).ok_or_else(|| not_loaded(name))
    }

    pub fn interpreter(&self, name: &str) -> Outcome<&Guest> {
        self.interpreters.get(name).ok_or_else(|| not_loaded(name))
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
        let too_much = |sentence| Err(Fault::new(Code::LimitExceeded, &program.path, sentence));
        let wasm = &program.file.bytes;
        if wasm.len() > MAX_WASM_BYTES {
            return Ok(too_much("It passes the limit of 128 MiB for a .wasm file.".into()));
        }
        let time_left = self.time.saturating_sub(self.start.elapsed());
        let on_compile = || self.observer.compiling(&program.path);
        Ok(match helper::load(wasm, self.sandbox, &self.home.cache, time_left, on_compile) {
            Ok(Ok(guest)) if guest.implements(World::Command) => Ok(guest),
            Ok(Ok(guest)) if program.is_gate() && guest.implements(World::Gate) => Ok(guest),
            Ok(Ok(_)) => Err(not_runnable(program, wrong_world(program.is_gate()))),
            Ok(Err(objection)) => Err(not_runnable(program, rebuild_advice(&objection))),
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
pub fn unrunnable_programs(job: &Job, plugins: &Plugins) -> Vec<Fault> {
    programs(job)
        .filter_map(|program| Some(not_runnable(program, objection(program, plugins)?)))
        .collect()
}

pub(crate) fn objection(program: &Program, plugins: &Plugins) -> Option<String> {
    match &program.kind {
        ProgramKind::Native => Some(
            "It is a native program, and those do not run in the sandbox. \
             Build it for wasm32-wasip2, or write it as a shell script."
                .into(),
        ),
        ProgramKind::Script { interpreter, .. }
            if !plugins.has(interpreter, PluginKind::Interpreter) =>
        {
            Some(format!(
                "The sandbox has no interpreter `{interpreter}`. \
                 Write it for sh or bash, build it as a .wasm file, or add one with `lockgate plugin add`."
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

fn rebuild_advice(error: &str) -> String {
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
