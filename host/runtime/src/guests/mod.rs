//! Every guest that a run can reach, compiled before the run exists.

mod compiler;
mod lazy;
mod runnable;

pub use runnable::unrunnable_programs;
pub(crate) use runnable::{objection, programs, unrunnable};

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use lockgate_assembly::{Program, ProgramKind};
use lockgate_sandbox::plugin::{Offer, ToolSpec};
use lockgate_sandbox::{Builtin, Guest, Sandbox};
use parking_lot::Mutex;

use crate::failure::{Failure, Outcome};
use crate::home::Home;
use crate::log::Observer;
use crate::plugins::Plugins;
use crate::prepare::StartError;
use compiler::{Compiler, can_be};
use lazy::LazyGuests;

pub(crate) const MAX_WASM_BYTES: usize = 128 << 20;

pub(crate) struct Guests {
    /// The agent's, each with its name.
    pub tools: Vec<(String, Guest)>,
    /// The SHA-256 of each plugin of the operator's that the run can use.
    pub pins: BTreeMap<String, String>,
    /// Each built-in's tools, which depend on nothing but the decisions that are on offer.
    pub described: Mutex<HashMap<(String, Offer), Vec<ToolSpec>>>,
    pub lazy: Arc<LazyGuests>,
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
        for program in programs {
            let same_file = components.get(&program.sha256);
            match &program.kind {
                ProgramKind::Wasm if same_file.is_some_and(|guest| can_be(program, guest)) => {}
                ProgramKind::Wasm => match compiler.load(program)? {
                    Ok(guest) => drop(components.insert(program.sha256.clone(), guest)),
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
        let lazy = Arc::new(LazyGuests { sandbox, plugins, home, interpreters, compile_time_left });
        let pins = lazy.interpreter_names().iter().filter_map(|name| lazy.pin(name)).collect();
        Ok(Self {
            tools: Vec::new(),
            described: Mutex::default(),
            pins,
            lazy,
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
        let LazyGuests { plugins, sandbox, .. } = &*self.lazy;
        let mut load = |name: &str| {
            self.pins.extend(self.lazy.pin(name));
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
        self.lazy.interpreters.lock().get(name).cloned().ok_or_else(|| not_loaded(name))
    }

    pub fn component(&self, program: &Program) -> Outcome<&Guest> {
        self.components.get(&program.sha256).ok_or_else(|| not_loaded(&program.path))
    }
}

fn not_loaded(name: &str) -> Failure {
    Failure::fault(format!("{name} was not loaded before the run. This is a bug in Lockgate."))
}
