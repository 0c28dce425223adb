//! What `check` asks beyond the format's own rules, so that a run refuses no file which it has passed.

use std::path::Path;
use std::sync::Arc;

use lockgate_assembly::{Edition, Job, Program, ProgramKind};
use lockgate_flowfile::{Checked, LaunchConditions};
use lockgate_home::{Plugins, Settings};
use lockgate_source::Diagnostic;

use super::{Needs, leaks};
use crate::directories::SharedPaths;
use crate::error::StartError;
use crate::flow::{check_programs, intelligences_of};
use crate::guests::{Guests, programs};
use crate::models::Models;
use crate::options::RunOptions;
use crate::runtime::Runtime;

impl Runtime {
    /// Refuses an assembly that has a `.wasm` file which cannot be loaded, or a key in a file.
    pub async fn vet_assembly(&self, job: &Job, options: &RunOptions) -> Result<(), StartError> {
        let settings = Settings::read(&self.home)?;
        let files = job.assembly.snapshot.files().map(|(path, file)| (path.into(), &*file.bytes));
        refuse(leaks(files, &settings.keys(&*self.secrets)), StartError::Refused)?;
        self.load_for_check(programs(job), false, &settings, options).await.map(drop)
    }

    /// Refuses a flow that names a tool or a model which the home lacks, or that has a key in a file.
    /// With a workspace in `options`, its checks must be there too. No server is asked.
    pub async fn vet_flow(
        &self,
        checked: &Checked,
        options: &RunOptions,
    ) -> Result<(), StartError> {
        let settings = Settings::read(&self.home)?;
        let files = checked.sources.iter().map(|(path, bytes)| (path.clone(), &**bytes));
        let mut diagnostics = leaks(files, &settings.keys(&*self.secrets));
        let chosen =
            settings.grants.only_intelligence.as_ref().or(options.only_intelligence.as_ref());
        if options.script.is_none() {
            let lacking = intelligences_of(checked, chosen.map(String::as_str), self, &settings).1;
            // No file names the default one, and a new home has none.
            diagnostics
                .extend(lacking.into_iter().filter(|it| !it.is_default).map(|it| it.diagnostic));
        }
        let mut checks = Vec::new();
        if let Some(workspace) = &options.workspace {
            let read = self.checks_in(checked, workspace, &settings, options)?;
            diagnostics.extend(checked.diagnostics_at(&LaunchConditions {
                has_script: &|script| {
                    read.get(script).and_then(|it| it.clone().err()).map_or(Ok(()), Err)
                },
                has_workspace: true,
                is_repository: true,
                may_commit: true,
                somebody_there: true,
            }));
            checks.extend(read.into_values().flatten());
        }
        let agents = checked.agents.values();
        let has_foreign = agents.into_iter().any(|it| {
            it.tools.named.len() > it.builtin_tools().count()
                || it.tools.mcp_prefixes.iter().any(|it| !it.is_empty())
        });
        if let Some(guests) =
            self.load_for_check(checks.iter(), has_foreign, &settings, options).await?
        {
            diagnostics.extend(self.lacking_tools(checked, &guests, &settings, None).await);
        }
        refuse(diagnostics, StartError::Flow)
    }

    /// Reads a flow's checks through a view of `workspace`. This blocks.
    pub(crate) fn checks_in(
        &self,
        checked: &Checked,
        workspace: &Path,
        settings: &Settings,
        options: &RunOptions,
    ) -> Result<check_programs::ReadChecks, Diagnostic> {
        let paths = SharedPaths { workspace: Some(workspace.into()), ..SharedPaths::default() };
        let revealed = options.grants.revealed(&settings.grants)?;
        let view = paths.open(self, &revealed, &settings.keys(&*self.secrets))?.view_to_read();
        let origin = check_programs::ScriptOrigin::View(&view);
        Ok(check_programs::read_all(check_programs::named_in(checked), origin, Edition::CURRENT))
    }

    /// Compiles the `.wasm` files among `programs`, and with `has_agents` the tools. If there is nothing
    /// to compile, no engine is made.
    async fn load_for_check(
        &self,
        programs: impl Iterator<Item = &Program>,
        has_agents: bool,
        settings: &Settings,
        options: &RunOptions,
    ) -> Result<Option<Guests>, StartError> {
        let programs: Vec<_> =
            programs.filter(|it| matches!(it.kind, ProgramKind::Wasm)).cloned().collect();
        if programs.is_empty() && !has_agents {
            return Ok(None);
        }
        let plugins = Plugins::of(&self.home)?;
        let has_agents = has_agents && plugins.installed.values().any(|it| it.kind.has_tools());
        let needs = Needs { programs, has_agents, ..Needs::default() };
        let limits = options.limits.over(settings.limits).into();
        let observer: Arc<_> = options.observer();
        Ok(Some(
            self.load_guests(needs, &Models::Real(Default::default()), plugins, limits, observer)
                .await?,
        ))
    }
}

fn refuse(
    diagnostics: Vec<Diagnostic>,
    kind: fn(Vec<Diagnostic>) -> StartError,
) -> Result<(), StartError> {
    if diagnostics.is_empty() { Ok(()) } else { Err(kind(diagnostics)) }
}
