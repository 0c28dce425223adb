//! Reading and checking an assembly for a run.

use std::path::Path;

use lockgate_assembly::{CheckContext, Config, Edition, Invocation, Job, Purpose, Request, Vet};
use lockgate_home::Settings;
use lockgate_source::{Code, Diagnostic};

use super::{Needs, Replier};
use crate::directories::SharedPaths;
use crate::error::StartError;
use crate::guests::programs;
use crate::models::intelligence_named;
use crate::options::RunOptions;
use crate::runtime::Runtime;

impl Runtime {
    /// Checks an assembly as it would be run, with what the home says of it. Nothing is compiled or
    /// run. This blocks.
    pub fn check(&self, invocation: Invocation, purpose: Purpose) -> Result<Job, Vec<Diagnostic>> {
        self.check_under(Edition::CURRENT, invocation, purpose)
    }

    /// What is wrong with the assembly at `root`, however it is run. This blocks.
    pub fn diagnose(&self, root: &Path) -> Vec<Diagnostic> {
        let vet = self.helper.schema_vetter();
        lockgate_assembly::diagnostics_in(root, &self.check_context(Edition::CURRENT, &vet))
    }

    fn check_under(
        &self,
        edition: Edition,
        mut invocation: Invocation,
        purpose: Purpose,
    ) -> Result<Job, Vec<Diagnostic>> {
        let settings = Settings::read(&self.home).map_err(|diagnostic| vec![diagnostic])?;
        invocation.only_intelligence =
            invocation.only_intelligence.or(settings.grants.only_intelligence.clone());
        let vet = self.helper.schema_vetter();
        let mut context = self.check_context(edition, &vet);
        if let Some(name) = &invocation.only_intelligence {
            let defined = Config::read(&self.home.root, &mut Vec::new()).intelligences;
            let row = intelligence_named(name, &defined, &settings);
            context.intelligences.extend(row.map(|row| (name.clone(), row)));
        }
        Job::check(invocation, purpose, &context)
    }

    fn check_context<'a>(&'a self, edition: Edition, vet: Vet<'a>) -> CheckContext<'a> {
        CheckContext {
            home: &self.home.root,
            edition,
            vet,
            environment: self.environment.clone(),
            intelligences: self.own_intelligences(),
        }
    }

    /// Checks an assembly for a run, and returns its job and its request.
    pub(crate) async fn read_job(
        &self,
        invocation: Invocation,
        options: &RunOptions,
        replier: Replier,
        edition: Edition,
    ) -> Result<(Job, Request), StartError> {
        let purpose =
            if replier.needs_models(options) { Purpose::Run } else { Purpose::ScriptedRun };
        let runtime = self.clone();
        let check = move || runtime.check_under(edition, invocation, purpose);
        let mut job = tokio::task::spawn_blocking(check).await?.map_err(StartError::Refused)?;
        let sentence = "There is no request. Give one as an argument, as @FILE, or on stdin.";
        let request = job.request.take();
        let request = request.ok_or(Diagnostic::new(Code::RequestInvalid, "request", sentence))?;
        Ok((job, request))
    }
}

pub(crate) fn needs_of(job: &Job) -> Needs {
    let agents = job.reachable().filter(|(node, _)| node.has_agent());
    let named: Vec<_> = agents.map(|(_, options)| options.intelligence).collect();
    let rows = named.iter().filter_map(|setting| {
        let row = job.config.intelligences.get(&setting.value)?;
        Some((setting.value.clone(), (row.clone(), setting.from)))
    });
    Needs {
        paths: SharedPaths::of(job),
        programs: programs(job).cloned().collect(),
        has_agents: !named.is_empty(),
        intelligences: rows.collect(),
        replayed_programs: None,
    }
}
