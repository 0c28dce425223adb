//! What an assembly would need, worked out without running any of it.

use std::collections::BTreeSet;

use lockgate_assembly::{Job, Program, ProgramKind};
use lockgate_home::{PluginKind, Plugins, Settings};
use lockgate_sandbox::{Builtin, Guest};
use serde::Serialize;

use crate::guests::{foreign_commands, programs, why_unrunnable};
use crate::limits::RunLimits;
use crate::observer::Observer;
use crate::runtime::Runtime;

pub struct Audit {
    pub programs: Vec<ProgramNeeds>,
    /// The native programs that its scripts name, which `--allow-exec` would have to grant.
    pub allow_exec: BTreeSet<String>,
    pub intelligences: Vec<IntelligenceNeed>,
    /// What would bound a run that is given no flag.
    pub limits: RunLimits,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProgramNeeds {
    pub path: String,
    /// `wasm`, `native`, or an interpreter's name.
    pub runs_on: String,
    /// The commands that a script names and the shell lacks.
    pub lacking_commands: Vec<String>,
    pub imports: BTreeSet<String>,
    /// Whether it can make HTTP requests, which need a grant.
    pub uses_network: bool,
    /// Why it would not run.
    pub problem: Option<String>,
}

#[derive(Serialize)]
pub struct IntelligenceNeed {
    pub name: String,
    /// The home's model of that name.
    pub model: Option<String>,
    pub provider: Option<String>,
}

impl Runtime {
    /// Works out what `job` needs, without running any of it.
    pub async fn audit(&self, job: &Job, observer: &dyn Observer) -> anyhow::Result<Audit> {
        let engine = self.engine()?;
        let plugins = Plugins::of(&self.home)?;
        let mut all = Vec::new();
        let mut allow_exec = BTreeSet::new();
        for program in programs(job) {
            let path = program.path.clone();
            let problem = why_unrunnable(program, &plugins);
            let mut needs = ProgramNeeds { path, problem, ..ProgramNeeds::default() };
            match &program.kind {
                ProgramKind::Native => needs.runs_on = "native".into(),
                ProgramKind::Wasm => needs.read_imports(program),
                ProgramKind::Script { interpreter, .. } => {
                    needs.runs_on = interpreter.clone();
                    allow_exec.extend(needs.problem.is_some().then(|| interpreter.clone()));
                    if needs.problem.is_none() && !plugins.installed.contains_key(interpreter) {
                        needs
                            .read_commands(program, &engine.builtin(Builtin::Shell, observer)?)
                            .await;
                        needs
                            .lacking_commands
                            .retain(|name| !plugins.has(name, PluginKind::Interpreter));
                    }
                }
            }
            // A path may be that of a script in the view, which needs no grant.
            allow_exec
                .extend(needs.lacking_commands.iter().filter(|it| !it.contains('/')).cloned());
            all.push(needs);
        }
        let agents = job.reachable().filter(|(node, _)| node.has_agent());
        let names: BTreeSet<String> =
            agents.map(|(_, options)| options.intelligence.value).collect();
        let intelligences = names.into_iter().map(|name| {
            let row = job.config.intelligences.get(&name);
            let provider = row.and_then(|row| row.provider.clone());
            IntelligenceNeed { model: row.map(|row| row.model.clone()), provider, name }
        });
        let settings = Settings::read(&self.home)
            .map_err(|diagnostic| anyhow::anyhow!(diagnostic.sentence))?;
        let limits = settings.limits.into();
        Ok(Audit { programs: all, allow_exec, intelligences: intelligences.collect(), limits })
    }
}

impl ProgramNeeds {
    fn read_imports(&mut self, program: &Program) {
        self.runs_on = "wasm".into();
        match lockgate_sandbox::imports(&program.file.bytes) {
            Ok(imports) => self.imports = imports,
            Err(error) => self.problem = Some(format!("It is not valid WebAssembly ({error}).")),
        }
        self.uses_network = self.imports.iter().any(|name| name.starts_with("wasi:http/outgoing"));
        let is_offered = |name: &&String| {
            ["wasi:", "lockgate:plugin/", "lockgate:agent/"]
                .iter()
                .any(|ours| name.starts_with(ours))
                || *name == "wasi_snapshot_preview1"
        };
        if let Some(name) = self.imports.iter().find(|name| !is_offered(name)) {
            self.problem = Some(format!("It imports `{name}`, which Lockgate does not offer."));
        }
    }

    async fn read_commands(&mut self, program: &Program, shell: &Guest) {
        match foreign_commands(shell, program).await {
            Ok(commands) => {
                self.uses_network = commands.iter().any(|command| command.name == "curl");
                let names = commands.into_iter().map(|command| command.name);
                self.lacking_commands = names.filter(|name| name != "curl").collect();
            }
            Err(problem) => self.problem = Some(problem),
        }
    }
}
