//! Doing a stored run again with its recorded replies, in a directory that is thrown away.

mod compare;
mod preconditions;

pub use compare::ReplayDifference;

use std::sync::Arc;

use anyhow::Context;
use lockgate_assembly::{Authored, Edition, with_flow};
use lockgate_record::{Run, RunHistory};
use tempfile::TempDir;

use crate::error::StartError;
use crate::flow::PriorVisits;
use crate::history::{
    PriorRun, StartingPoint, edition_of, history_of, repeat_invocation, start_of, verified,
};
use crate::options::RunOptions;
use crate::prepare::{FlowLaunch, Prepared, Replier, needs_of};
use crate::runtime::Runtime;
use crate::stop::StopHandle;
use crate::workflow::LoadedWorkflow;
use compare::{first_difference, have_other_prompts};

/// How a replay went.
#[derive(Debug)]
pub struct Replayed {
    /// The number of stages in the stored run.
    pub stages: usize,
    /// The first thing in which the replay differs from the record, if any does.
    pub difference: Option<ReplayDifference>,
}

/// A replay that has ended. Its files go with it.
struct Rerun {
    run: Run,
    history: RunHistory,
    is_edited: bool,
    _scratch: TempDir,
}

impl Runtime {
    /// Runs `run` again with no model, and compares each verdict and output with its record.
    ///
    /// `against` names a workflow to take the place of the run's own copy. `options` must give the
    /// directories and grants that the run used. Nothing is added to the home.
    pub async fn replay(
        &self,
        run: &Run,
        against: Option<&str>,
        options: RunOptions,
        stop: StopHandle,
    ) -> Result<Replayed, StartError> {
        if let Some((path, problem)) = verified(run)?.problems.pop_first() {
            return Err(StartError::Damaged(format!("{path} {problem}")));
        }
        if run.summary.was_stopped {
            let message = "A signal or a budget ended the run, so it has no ending of its own to compare. Resume it, and replay that.";
            return Err(StartError::Unfit(message.into()));
        }
        let history = Arc::new(history_of(run)?);
        let options = RunOptions { script: None, id_file: None, ..options };
        let again = self.rerun(run, &history, against, options.clone(), stop.clone()).await?;
        // The change may be in Lockgate's own wording, and only the run's own workflow can show that.
        let unedited = if again.is_edited && have_other_prompts(&history, &again.history) {
            self.rerun(run, &history, None, options, stop).await.ok()
        } else {
            None
        };
        let prompts = unedited.as_ref().map_or(&*history, |unedited| &unedited.history);
        let histories = [&*history, &again.history];
        let difference =
            first_difference([run, &again.run], histories, again.is_edited.then_some(prompts));
        Ok(Replayed { stages: history.stages.len(), difference })
    }

    async fn rerun(
        &self,
        run: &Run,
        history: &Arc<RunHistory>,
        against: Option<&str>,
        options: RunOptions,
        stop: StopHandle,
    ) -> Result<Rerun, StartError> {
        let scratch =
            TempDir::with_prefix("lockgate-").context("no temporary folder can be made")?;
        // Unboxed, these futures would nest past the compiler's limit in a caller.
        let mut prepared = Box::pin(self.prepare_replay(run, history, against, options)).await?;
        prepared.start_from(StartingPoint::of_stored(run)?)?;
        preconditions::check(run, history, &prepared, scratch.path())?;
        let is_edited = prepared.workflow.hash() != start_of(run)?.0.assembly_hash;
        prepared.home.root = scratch.path().join("home");
        prepared.prior = Some(PriorRun::Replayed(history.clone()));
        prepared.stop = stop;
        let result = Box::pin(prepared.run()).await?;
        let again = Run::read_alone(&result.folder);
        if again.summary.was_stopped || again.summary.ending.is_none() {
            let reason = result.ending.reason.unwrap_or_default();
            return Err(StartError::Unfit(format!("The replay did not finish: {reason}")));
        }
        Ok(Rerun { history: history_of(&again)?, run: again, is_edited, _scratch: scratch })
    }

    async fn prepare_replay(
        &self,
        run: &Run,
        history: &Arc<RunHistory>,
        against: Option<&str>,
        options: RunOptions,
    ) -> Result<Prepared, StartError> {
        let (recorded, given) = start_of(run)?;
        let edition = if against.is_some() { Edition::CURRENT } else { edition_of(recorded) };
        if recorded.flow_file {
            let checked = against.map(|target| self.read_flow(target)).transpose()?;
            let prior = PriorVisits::replaying(run, history.clone());
            let launch = FlowLaunch::of_stored(run, checked, edition, prior)?;
            return self.prepare_flow(launch, options).await;
        }
        let own_copy = run.folder.join("assembly");
        let mut invocation = repeat_invocation(run, &own_copy, options.invocation(String::new()))?;
        if let Some(target) = against {
            invocation.target = with_flow(target, recorded.flow.as_deref(), &self.home.root);
        }
        let (mut job, request) =
            self.read_job(invocation, &options, Replier::Record, edition).await?;
        job.config.defaults = Authored::of_home(&given.home_options);
        let mut needs = needs_of(&job);
        // The view must lack what it lacked then, though the assembly is now read from elsewhere.
        let inside = job.workspace.as_ref().zip(given.assembly_in_workspace.as_ref());
        needs.paths.hidden.extend(inside.map(|(top, path)| top.join(path)));
        needs.paths.hidden.push(run.folder.clone());
        needs.replayed_programs = Some(history.native_programs.clone());
        let workflow = LoadedWorkflow::Assembly(job.into());
        self.prepare_loaded(workflow, request, needs, options, Replier::Record).await
    }
}
