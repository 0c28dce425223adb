//! Every guest that a run can reach, compiled before the run exists.

mod compiler;
mod foreign;
mod lazy;
mod runnable;

pub(crate) use foreign::foreign_commands;
pub(crate) use lazy::LaunchError;
pub use runnable::unrunnable_programs;
pub(crate) use runnable::{programs, unrunnable, why_unrunnable};

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_assembly::{Program, ProgramKind};
use lockgate_home::Plugins;
use lockgate_sandbox::{Builtin, Guest};
use lockgate_source::{Code, Diagnostic};

use crate::engine::{Engine, is_outdated};
use crate::error::StartError;
use crate::failure::{Failure, Outcome};
use crate::observer::Observer;
use compiler::{Compiler, can_be};
use lazy::LazyGuests;

pub(crate) struct Guests {
    /// The plugins that have the agents' tools, each with its name.
    pub tools: Vec<(String, Guest)>,
    /// The SHA-256 of each plugin of the operator's that the run can use.
    pub pins: BTreeMap<String, String>,
    pub lazy: Arc<LazyGuests>,
    providers: HashMap<String, Guest>,
    /// The workflow's own `.wasm` files, by their SHA-256.
    components: HashMap<String, Guest>,
}

impl Guests {
    /// Loads what `programs` need. It blocks while it compiles.
    pub fn for_programs(
        programs: &[Program],
        plugins: Plugins,
        engine: Arc<Engine>,
        compile_time: Duration,
        observer: Arc<dyn Observer>,
    ) -> Result<Self, StartError> {
        let compiler = Compiler {
            engine: &engine,
            observer: &*observer,
            start: Instant::now(),
            time: compile_time,
        };
        let mut components = HashMap::new();
        let mut diagnostics = Vec::new();
        let mut interpreter_names = BTreeSet::new();
        for program in programs {
            let same_file = components.get(&program.sha256);
            match &program.kind {
                ProgramKind::Wasm if same_file.is_some_and(|guest| can_be(program, guest)) => {}
                ProgramKind::Wasm => match compiler.load(program) {
                    Ok(guest) => drop(components.insert(program.sha256.clone(), guest)),
                    Err(StartError::Refused(more)) => diagnostics.extend(more),
                    Err(error) => return Err(error),
                },
                ProgramKind::Script { interpreter, .. } => {
                    _ = interpreter_names.insert(interpreter)
                }
                ProgramKind::Native => {}
            }
        }
        if !diagnostics.is_empty() {
            return Err(StartError::Refused(diagnostics));
        }
        let compile_time_left = compiler.time_left().into();
        let mut interpreters = HashMap::new();
        for name in interpreter_names {
            interpreters.insert(name.clone(), engine.plugin(&plugins, name, &*observer)?);
        }
        let interpreters = interpreters.into();
        let lazy = LazyGuests { engine, plugins, observer, interpreters, compile_time_left };
        Ok(Self {
            tools: Vec::new(),
            pins: lazy.interpreter_names().iter().filter_map(|name| lazy.pin(name)).collect(),
            lazy: lazy.into(),
            providers: HashMap::new(),
            components,
        })
    }

    /// Adds what agents need. `providers` is `None` under a script. It blocks while it compiles.
    pub fn add_for_agents(
        &mut self,
        providers: Option<Vec<String>>,
        is_replay: bool,
    ) -> Result<(), StartError> {
        let LazyGuests { plugins, engine, observer, .. } = &*self.lazy;
        let mut load = |name: &str| match engine.plugin(plugins, name, &**observer) {
            Ok(guest) => {
                self.pins.extend(self.lazy.pin(name));
                Some(Ok((name.to_owned(), guest)))
            }
            // A replay needs only the plugins that its record shows a call of, and checks for those.
            Err(error) if is_outdated(&error) && is_replay => {
                Builtin::named(name).map(|it| Ok((name.into(), engine.builtin(it, &**observer)?)))
            }
            Err(error) if is_outdated(&error) => {
                let sentence = format!("This plugin is needed, but {}.", error.root_cause());
                Some(Err(Diagnostic::new(Code::NotRunnable, name, sentence).into()))
            }
            Err(error) => Some(Err(StartError::from(error))),
        };
        let builtin = Builtin::TOOLS
            .into_iter()
            .map(|tool| -> &str { tool.name() })
            .filter(|name| !plugins.installed.contains_key(*name));
        let added = plugins.installed.iter().filter(|(_, plugin)| plugin.kind.has_tools());
        let names = builtin.chain(added.map(|(name, _)| name.as_str()));
        self.tools = names.filter_map(&mut load).collect::<Result<_, _>>()?;
        self.providers = match providers {
            Some(names) => names.iter().filter_map(|name| load(name)).collect::<Result<_, _>>()?,
            None => {
                let scripted = engine.builtin(Builtin::Scripted, &**observer)?;
                [(Builtin::Scripted.name().into(), scripted)].into()
            }
        };
        Ok(())
    }

    pub fn provider(&self, name: &str) -> Outcome<&Guest> {
        self.providers.get(name).ok_or_else(|| not_loaded(name))
    }

    pub fn interpreter(&self, name: &str) -> Outcome<Guest> {
        self.lazy.interpreters.lock().get(name).cloned().ok_or_else(|| not_loaded(name))
    }

    pub fn component(&self, program: &Program) -> Outcome<&Guest> {
        self.components.get(&program.sha256).ok_or_else(|| not_loaded(&program.path))
    }
}

fn not_loaded(name: &str) -> Failure {
    Failure::fault(format!("{name} was not loaded before the run. This is a bug in Lockgate."))
}
