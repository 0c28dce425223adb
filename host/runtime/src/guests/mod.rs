//! Every guest that a run can reach, compiled before the run exists.

mod late;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_assembly::{Code, Fault, Job, Program, ProgramKind, Stage};
use lockgate_sandbox::plugin::{Offer, ToolSpec};
use lockgate_sandbox::{Builtin, Guest, Limit, Sandbox, World};
use parking_lot::Mutex;

use crate::failure::{Failure, Outcome};
use crate::helper::{self, Unfinished};
use crate::home::Home;
use crate::log::Observer;
use crate::plugins::{PluginKind, Plugins};
use crate::prepare::StartError;
use late::LateGuests;

pub(crate) const MAX_WASM_BYTES: usize = 128 << 20;

pub(crate) struct Guests {
    /// The agent's, each with its name.
    pub tools: Vec<(String, Guest)>,
    /// The SHA-256 of each plugin of the operator's that the run can use.
    pub pins: BTreeMap<String, String>,
    /// Each built-in's tools, which depend on nothing but the decisions that are on offer.
    pub described: Mutex<HashMap<(String, Offer), Vec<ToolSpec>>>,
    pub late: Arc<LateGuests>,
    providers: HashMap<String, Guest>,
    /// The workflow's own, by their SHA-256.
    components: HashMap<String, Guest>,
}

impl Guests {
    /// What `programs` need. It blocks while it compiles.
    pub fn for_programs<'a>(
        programs: impl IntoIterator<Item = &'a Program>,
        plugins: Plugins,
        home: &Home,
        compile_time: Duration,
        observer: &dyn Observer,
    ) -> Result<Self, StartError> {
        let sandbox = Sandbox::with_pool(&home.cache)?;
        let (mut components, mut faults, mut names) = (HashMap::new(), Vec::new(), BTreeSet::new());
        let compiler = Compiler {
            sandbox: &sandbox,
            home,
            observer,
            start: Instant::now(),
            time: compile_time,
        };
        // A typed gate can be only a gate, so the same file is checked for each use.
        let mut loaded = BTreeSet::new();
        for program in programs {
            match &program.kind {
                ProgramKind::Wasm if loaded.contains(&(&program.sha256, program.is_gate())) => {}
                ProgramKind::Wasm => match compiler.load(program)? {
                    Ok(guest) => {
                        loaded.insert((&program.sha256, program.is_gate()));
                        components.insert(program.sha256.clone(), guest);
                    }
                    Err(fault) => faults.push(fault),
                },
                ProgramKind::Script { interpreter, .. } => _ = names.insert(interpreter),
                ProgramKind::Native => {}
            }
        }
        if !faults.is_empty() {
            return Err(StartError::Refused(faults));
        }
        let compile_time_left = compiler.time_left().into();
        let load = |name: &String| Ok((name.clone(), plugins.load(name, &sandbox, observer)?));
        let interpreters = Mutex::new(names.into_iter().map(load).collect::<anyhow::Result<_>>()?);
        let home = home.clone();
        let late = Arc::new(LateGuests { sandbox, plugins, home, interpreters, compile_time_left });
        let pins = late.interpreter_names().iter().filter_map(|name| late.pin(name)).collect();
        Ok(Self {
            tools: Vec::new(),
            described: Mutex::default(),
            pins,
            late,
            providers: HashMap::new(),
            components,
        })
    }

    /// Adds what agents need. `providers` is `None` under a script. It blocks while it compiles.
    pub fn add_for_agents(
        &mut self,
        providers: Option<Vec<String>>,
        observer: &dyn Observer,
    ) -> anyhow::Result<()> {
        let LateGuests { plugins, sandbox, .. } = &*self.late;
        let mut load = |name: &str| {
            self.pins.extend(self.late.pin(name));
            plugins.load(name, sandbox, observer).map(|guest| (name.to_owned(), guest))
        };
        let is_added = |name: &&str| plugins.installed.contains_key(*name);
        let builtin = Builtin::TOOLS
            .into_iter()
            .map(|tool| -> &str { tool.name() })
            .filter(|name| !is_added(name));
        let added = plugins.installed.iter().filter(|(_, plugin)| plugin.kind.has_tools());
        self.tools = builtin
            .chain(added.map(|(name, _)| name.as_str()))
            .map(&mut load)
            .collect::<Result<_, _>>()?;
        self.providers = match providers {
            Some(names) => names.iter().map(|name| load(name)).collect::<Result<_, _>>()?,
            None => {
                let name = Builtin::Scripted.name();
                [(name.into(), sandbox.builtin(Builtin::Scripted, || observer.compiling(name))?)]
                    .into()
            }
        };
        Ok(())
    }

    pub fn provider(&self, name: &str) -> Outcome<&Guest> {
        self.providers.get(name).ok_or_else(|| not_loaded(name))
    }

    pub fn interpreter(&self, name: &str) -> Outcome<Guest> {
        self.late.interpreters.lock().get(name).cloned().ok_or_else(|| not_loaded(name))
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
    fn time_left(&self) -> Duration {
        self.time.saturating_sub(self.start.elapsed())
    }

    fn load(&self, program: &Program) -> anyhow::Result<Result<Guest, Fault>> {
        let too_much = |sentence| Err(Fault::new(Code::LimitExceeded, &program.path, sentence));
        let wasm = &program.file.bytes;
        if wasm.len() > MAX_WASM_BYTES {
            return Ok(too_much("It passes the limit of 128 MiB for a .wasm file.".into()));
        }
        let (cache, cancel) = (&self.home.cache, Default::default());
        let on_compile = || self.observer.compiling(&program.path);
        Ok(match helper::load(wasm, self.sandbox, cache, self.time_left(), &cancel, on_compile) {
            Ok(Ok(guest)) if guest.implements(World::Command) => Ok(guest),
            Ok(Ok(guest)) if program.is_gate() && guest.implements(World::Gate) => Ok(guest),
            Ok(Ok(_)) => Err(not_runnable(program, wrong_world(program.is_gate()))),
            Ok(Err(objection)) => Err(not_runnable(program, rebuild_advice(&objection))),
            Err(Unfinished::Host(error)) => return Err(error.into()),
            Err(Unfinished::TimedOut) => {
                too_much(format!("It passed {}.", compile_limit(self.time)))
            }
            Err(unfinished) => too_much(format!("Compiling it {unfinished}.")),
        })
    }
}

fn compile_limit(time: Duration) -> Limit {
    Limit::seconds("compiling (--max-compile-time)", time)
}

/// The programs that the format allows but that are of a kind that does not run here.
pub fn unrunnable_programs(job: &Job, plugins: &Plugins) -> Vec<Fault> {
    programs(job).filter_map(|program| unrunnable(program, plugins)).collect()
}

pub(crate) fn unrunnable(program: &Program, plugins: &Plugins) -> Option<Fault> {
    Some(not_runnable(program, objection(program, plugins)?))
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
            let advice = match interpreter.as_str() {
                "python3" | "python" => "Build and add it:\nlockgate plugin install python3",
                name if name.starts_with("python") => {
                    "Name `python3` in the shebang, and add that:\nlockgate plugin install python3"
                }
                _ => {
                    "Write it for sh or bash, build it as a .wasm file, or add one with `lockgate plugin add`."
                }
            };
            Some(format!("The sandbox has no interpreter `{interpreter}`. {advice}"))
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
