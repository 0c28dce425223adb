//! Checking an invocation: first the structure of what it names, then whether that can run here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lockgate_source::{Code, Diagnostic, did_you_mean, noted};

use crate::check_context::CheckContext;
use crate::config::Config;
use crate::edition::Edition;
use crate::graph::{Assembly, FlowId, Node};
use crate::keys::KeyReader;
use crate::options::{Authored, ConfigSource, Options, Setting};
use crate::reach::Depth;
use crate::request::{self, Request, RequestSource};
use crate::slots::{self, Slot};
use crate::{load, target};

/// What a caller asks for, as it was typed.
pub struct Invocation {
    pub target: String,
    pub request: Option<RequestSource>,
    /// Options and declared slots, each by its flag's name without the dashes, with its value if it
    /// was given one.
    pub flags: Vec<(String, Option<String>)>,
    /// The directory that `$PWD` is a view of.
    pub workspace: Option<PathBuf>,
    /// The intelligence of every agent, whatever the flags and files say.
    pub only_intelligence: Option<String>,
}

/// What the job is wanted for, which decides what must be at hand.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Run,
    /// A run with scripted replies, which needs no intelligence to be defined.
    ScriptedRun,
    /// A plan, which needs no intelligence, slot or working directory.
    Plan,
}

/// An invocation that has passed every check that needs no guest to be compiled.
#[derive(Clone)]
pub struct Job {
    pub assembly: Arc<Assembly>,
    /// The rules that the assembly was read under.
    pub edition: Edition,
    /// The assembly's name in the home, or else its folder's name.
    pub name: String,
    pub root: PathBuf,
    pub flow: FlowId,
    pub request: Option<Request>,
    pub workspace: Option<PathBuf>,
    pub slots: Vec<(Slot, PathBuf)>,
    pub config: Config,
    /// The flows that can run as children, and at which depths.
    pub children: BTreeMap<FlowId, Vec<Depth>>,
    /// The options of the command line and the task file.
    pub overrides: Authored,
    pub only_intelligence: Option<String>,
}

impl Job {
    /// Returns the job, or every diagnostic of the first phase that has any, in path order.
    pub fn check(
        invocation: Invocation,
        purpose: Purpose,
        context: &CheckContext,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut diagnostics = Vec::new();
        let job = Self::assemble(invocation, purpose, context, &mut diagnostics);
        diagnostics.sort();
        diagnostics.dedup();
        job.filter(|_| diagnostics.is_empty()).ok_or(diagnostics)
    }

    fn assemble(
        mut invocation: Invocation,
        purpose: Purpose,
        context: &CheckContext,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let mut config = Config::read(context.home, diagnostics);
        config.intelligences.extend(context.intelligences.clone());
        let count_of_home = diagnostics.len();
        let request = invocation.request.map(|source| request::read(source, diagnostics));
        let (request, task) = request.and_then(|read| noted(read, diagnostics)).unzip();
        let target = noted(target::resolve(&invocation.target, context.home), diagnostics)?;
        let assembly = load::assembly(&target.root, context, diagnostics)?;

        // The format has a missing intelligence outrank an `--intelligence` with no name after it.
        let unnamed =
            invocation.flags.extract_if(.., |flag| *flag == ("intelligence".into(), None)).count()
                > 0;
        let mut flags = KeyReader::of_flags(&invocation.flags, diagnostics);
        let overrides =
            Authored::read(&mut flags, ConfigSource::Command).over(&task.unwrap_or_default());
        let mut path_of = |name| flags.take(name, "a path", |path| path.as_str().map(Into::into));
        let slots = assembly.slots.iter().map(|slot| (slot.clone(), path_of(&slot.name))).collect();
        flags.finish();
        if diagnostics.len() > count_of_home {
            return None;
        }

        let slots =
            if purpose == Purpose::Plan { Vec::new() } else { slots::supplied(slots, diagnostics) };
        let flow = noted(select(&assembly, target.flow.as_deref()), diagnostics)?;
        let job = Self {
            children: assembly.children(flow),
            assembly: assembly.into(),
            edition: context.edition,
            name: target.name,
            root: target.root,
            flow,
            request,
            workspace: invocation.workspace,
            slots,
            config,
            overrides,
            only_intelligence: invocation.only_intelligence,
        };
        job.check_agent_scope(diagnostics);
        diagnostics.extend(job.unmet_needs(purpose));
        if unnamed
            && diagnostics.iter().all(|diagnostic| diagnostic.code != Code::IntelligenceUnresolved)
        {
            diagnostics.push(Diagnostic::new(
                Code::RequestInvalid,
                "--intelligence",
                "Give it a value.",
            ));
        }
        Some(job)
    }

    /// What `purpose` needs of the job's directory and intelligences, and does not have.
    pub fn unmet_needs(&self, purpose: Purpose) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        if purpose != Purpose::Plan {
            self.check_paths(&mut diagnostics);
        }
        if purpose == Purpose::Run {
            self.check_intelligences(&mut diagnostics);
        }
        diagnostics
    }

    /// A node's options. The command line and the task file reach the root run only.
    pub fn options(&self, node: &Node, in_root_run: bool) -> Options {
        let authored =
            if in_root_run { &self.overrides.over(&node.options) } else { &node.options };
        let mut options = authored.over(&self.config.defaults).or_defaults();
        if let Some(name) = &self.only_intelligence {
            options.intelligence = Setting { value: name.clone(), from: ConfigSource::Command };
        }
        options
    }

    /// The flow's name, or `None` for the assembly's own agent.
    pub fn flow_name(&self, flow: FlowId) -> Option<String> {
        (flow != self.assembly.agent).then(|| self.assembly[flow].name.clone())
    }

    /// Every node that can run, with its options. One that can run in the root run and in a child
    /// comes twice.
    pub fn reachable(&self) -> impl Iterator<Item = (&Node, Options)> {
        let children = self.children.keys().map(|&flow| (flow, false));
        [(self.flow, true)].into_iter().chain(children).flat_map(move |(flow, in_root_run)| {
            let nodes = self.assembly[flow].nodes.iter().map(|&id| &self.assembly[id]);
            nodes.map(move |node| (node, self.options(node, in_root_run)))
        })
    }

    fn check_paths(&self, diagnostics: &mut Vec<Diagnostic>) {
        if let Some(workspace) = self.workspace.as_ref().filter(|path| !path.is_dir()) {
            let sentence = "It is not a directory. Give --in one that exists.";
            return diagnostics.push(Diagnostic::new(
                Code::PathMissing,
                workspace.to_string_lossy(),
                sentence,
            ));
        }
        for (node, _) in self.reachable() {
            let Some(workdir) = node.stage().and_then(|stage| stage.workdir.as_ref()) else {
                continue;
            };
            if !self.workspace.as_deref().is_some_and(|root| root.join(workdir).is_dir()) {
                let sentence =
                    format!("{} works there. Give --in a directory that holds it.", node.file);
                diagnostics.push(Diagnostic::new(Code::PathMissing, workdir, sentence));
            }
        }
    }

    fn check_agent_scope(&self, diagnostics: &mut Vec<Diagnostic>) {
        let assembly = &self.assembly;
        let shared = assembly.subflows.keys().filter(|name| assembly.flows.contains_key(*name));
        for name in shared.filter(|_| self.flow == assembly.agent) {
            let sentence =
                "A flow has this name too, and the assembly's agent sees both. Rename one.";
            diagnostics.push(Diagnostic::new(
                Code::InputCollision,
                format!("subflows/{name}"),
                sentence,
            ));
        }
    }

    fn check_intelligences(&self, diagnostics: &mut Vec<Diagnostic>) {
        for (node, options) in self.reachable().filter(|(node, _)| node.has_agent()) {
            let name = &options.intelligence.value;
            let table = &self.config.intelligences;
            if !table.contains_key(name) {
                let nearest = did_you_mean(name, table.keys().map(String::as_str));
                let sentence = format!(
                    "The home has no intelligence `{name}`.{nearest} Define it:\n\
                     lockgate intelligence set {} --provider PROVIDER --model MODEL [--base-url URL]",
                    shlex::try_quote(name).unwrap_or("NAME".into())
                );
                diagnostics.push(Diagnostic::new(
                    Code::IntelligenceUnresolved,
                    &node.file,
                    sentence,
                ));
            }
        }
    }
}

/// Returns what is wrong with the assembly at `root`, however it is run.
pub fn diagnostics_in(root: &Path, context: &CheckContext) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::new();
    load::assembly(root, context, &mut diagnostics);
    diagnostics.sort();
    diagnostics.dedup();
    diagnostics
}

fn select(assembly: &Assembly, flow: Option<&str>) -> Result<FlowId, Diagnostic> {
    let Some(name) = flow else { return Ok(assembly.agent) };
    assembly.flows.get(name).copied().ok_or_else(|| {
        let names: Vec<&str> = assembly.flows.keys().map(String::as_str).collect();
        let sentence = format!("The assembly has no such flow. It has: {}.", names.join(", "));
        Diagnostic::new(Code::FlowUnknown, format!("flows/{name}"), sentence)
    })
}
