//! What a workflow would need, worked out without running any of it.

mod mentions;

use std::collections::BTreeSet;

use lockgate_assembly::{Job, Program, ProgramKind, RUNTIME_VARIABLES, Slot};
use lockgate_flowfile::Checked;
use lockgate_home::{PluginKind, Plugins, Settings};
use lockgate_sandbox::{Builtin, Guest};
use serde::Serialize;

use crate::error::StartError;
use crate::flow::{check_programs, intelligences_named_in};
use crate::guests::{foreign_commands, programs, why_unrunnable};
use crate::limits::RunLimits;
use crate::models::intelligence_named;
use crate::observer::Observer;
use crate::options::RunOptions;
use crate::runtime::Runtime;
use mentions::{ScriptReader, package_of};

pub struct Audit {
    pub programs: Vec<ProgramNeeds>,
    /// The native programs that its scripts name, which `--allow-exec` would have to grant.
    pub allow_exec: BTreeSet<String>,
    /// The MCP tools that its agents list, each as `SERVER/TOOL`.
    pub allow_tool: BTreeSet<String>,
    /// The variables that its scripts read, and that `--env` would have to give.
    pub variables: BTreeSet<String>,
    /// Those that the scripts have a default for.
    pub optional_variables: BTreeSet<String>,
    /// The hosts in the URLs of the scripts that can make requests.
    pub hosts: BTreeSet<String>,
    /// The packages that its Python scripts import, those of its skills included.
    pub python_packages: BTreeSet<String>,
    /// Whether it has a `commit` node.
    pub commits: bool,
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
        let agents = job.reachable().filter(|(node, _)| node.has_agent());
        let names = agents.map(|(_, options)| options.intelligence.value).collect();
        let files = job.assembly.snapshot.files().map(|(path, file)| (path, &*file.bytes));
        let mut audit =
            self.audit_of(Vec::from_iter(programs(job)), files.collect(), names, observer).await?;
        let slots = Vec::from_iter(job.assembly.slots.iter().map(Slot::variable));
        audit.variables.retain(|name| !slots.contains(name));
        audit.optional_variables.retain(|name| !slots.contains(name));
        Ok(audit)
    }

    /// Works out what a flow needs, without running any of it. Its checks are in the workspace of
    /// `options`, and are not known without one.
    pub async fn audit_flow(
        &self,
        checked: &Checked,
        options: &RunOptions,
        observer: &dyn Observer,
    ) -> Result<Audit, StartError> {
        let checks = match &options.workspace {
            Some(workspace) => {
                self.checks_in(checked, workspace, &Settings::read(&self.home)?, options)?
            }
            None => {
                let unknown = "It is a file of the project. To have it read, add --in DIR.";
                check_programs::named_in(checked)
                    .into_iter()
                    .map(|it| (it, Err(unknown.into())))
                    .collect()
            }
        };
        let named = intelligences_named_in(checked, options.only_intelligence.as_deref());
        let names = named.into_iter().map(|(setting, _)| setting.value).collect();
        let files = checked.sources.iter().map(|(path, bytes)| (path.as_str(), &**bytes));
        let programs = Vec::from_iter(checks.values().flatten());
        let mut audit = self.audit_of(programs, files.collect(), names, observer).await?;
        audit.programs.extend(checks.iter().filter_map(|(path, read)| {
            let problem = Some(read.as_ref().err()?.clone());
            Some(ProgramNeeds {
                path: path.clone(),
                runs_on: "unknown".into(),
                problem,
                ..ProgramNeeds::default()
            })
        }));
        let tools = checked.agents.values().flat_map(|agent| &agent.tools.named);
        let of_servers = tools.filter_map(|name| name.split_once("__"));
        audit.allow_tool.extend(of_servers.map(|(server, tool)| format!("{server}/{tool}")));
        let prefixes = checked.agents.values().flat_map(|agent| &agent.tools.mcp_prefixes);
        audit
            .allow_tool
            .extend(prefixes.filter_map(|it| Some(format!("{}/*", it.split_once("__")?.0))));
        Ok(Audit { commits: checked.commits(), ..audit })
    }

    /// `files` are all of the workflow's own, by their paths.
    async fn audit_of(
        &self,
        programs: Vec<&Program>,
        files: Vec<(&str, &[u8])>,
        intelligences: BTreeSet<String>,
        observer: &dyn Observer,
    ) -> anyhow::Result<Audit> {
        let (config, settings, plugins) = self.read_home()?;
        let reader = ScriptReader::new()?;
        let intelligences = intelligences.into_iter().map(|name| {
            let row = intelligence_named(&name, &config.intelligences, &settings);
            let (model, provider) = row.map(|row| (row.model, row.provider)).unzip();
            IntelligenceNeed { model, provider: provider.flatten(), name }
        });
        let mut audit = Audit::new(intelligences.collect(), settings.limits.into());
        let mut modules = BTreeSet::new();
        for program in programs {
            let needs = self.needs_of_program(program, &plugins, observer).await?;
            if let ProgramKind::Script { interpreter, .. } = &program.kind {
                let found = reader.read(interpreter, &program.file.bytes);
                let is_granted = |name: &String| !RUNTIME_VARIABLES.contains(&name.as_str());
                audit.variables.extend(found.variables.into_iter().filter(is_granted));
                audit
                    .optional_variables
                    .extend(found.optional_variables.into_iter().filter(is_granted));
                audit.hosts.extend(found.hosts.into_iter().filter(|_| needs.uses_network));
                modules.extend(found.modules);
                audit
                    .allow_exec
                    .extend(why_unrunnable(program, &plugins).map(|_| interpreter.clone()));
            }
            // A path may be that of a script in the view, which needs no grant.
            audit
                .allow_exec
                .extend(needs.lacking_commands.iter().filter(|it| !it.contains('/')).cloned());
            audit.programs.push(needs);
        }
        audit.optional_variables.retain(|name| !audit.variables.contains(name));
        let scripts = files.iter().filter(|(path, _)| path.ends_with(".py"));
        modules.extend(scripts.clone().flat_map(|(_, bytes)| reader.read("python", bytes).modules));
        let own: BTreeSet<&str> =
            scripts.flat_map(|(path, _)| path.trim_end_matches(".py").split('/')).collect();
        let foreign = modules.iter().filter(|module| !own.contains(module.as_str()));
        audit.python_packages = foreign.map(|module| package_of(module).into()).collect();
        Ok(audit)
    }

    async fn needs_of_program(
        &self,
        program: &Program,
        plugins: &Plugins,
        observer: &dyn Observer,
    ) -> anyhow::Result<ProgramNeeds> {
        let problem = why_unrunnable(program, plugins);
        let mut needs =
            ProgramNeeds { path: program.path.clone(), problem, ..ProgramNeeds::default() };
        match &program.kind {
            ProgramKind::Native => needs.runs_on = "native".into(),
            ProgramKind::Wasm => needs.read_imports(program),
            ProgramKind::Script { interpreter, .. } => {
                needs.runs_on = interpreter.clone();
                if needs.problem.is_none() && !plugins.installed.contains_key(interpreter) {
                    needs
                        .read_commands(program, &self.engine()?.builtin(Builtin::Shell, observer)?)
                        .await;
                    needs
                        .lacking_commands
                        .retain(|name| !plugins.has(name, PluginKind::Interpreter));
                }
            }
        }
        Ok(needs)
    }
}

impl Audit {
    fn new(intelligences: Vec<IntelligenceNeed>, limits: RunLimits) -> Self {
        Self {
            programs: Vec::new(),
            allow_exec: BTreeSet::new(),
            allow_tool: BTreeSet::new(),
            variables: BTreeSet::new(),
            optional_variables: BTreeSet::new(),
            hosts: BTreeSet::new(),
            python_packages: BTreeSet::new(),
            commits: false,
            intelligences,
            limits,
        }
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
