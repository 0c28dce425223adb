//! Preparing a run that takes over the finished work of a stored one.
//!
//! This module has what can refuse a resume. Whether one stage's work stands is decided later, as
//! the run goes, by the rule in `history::reuse`.

mod assembly;
mod flow;

use lockgate_record::{Run, RunState};
use lockgate_source::{Code, Diagnostic};

use crate::error::StartError;
use crate::history::{StartingPoint, history_of, start_of};
use crate::options::RunOptions;
use crate::prepare::Prepared;
use crate::runtime::Runtime;

impl Runtime {
    /// Prepares a new run that reuses the finished work of `stored`, which failed or was stopped.
    ///
    /// The workflow and the request are the stored run's, and so are the options that `options`
    /// leaves out. Directories and grants are never inherited, so give them again. `from` names a
    /// root entry of an assembly's flow, which is done again with all that follows it.
    pub async fn prepare_resume(
        &self,
        stored: &Run,
        from: Option<&str>,
        options: RunOptions,
    ) -> Result<Prepared, StartError> {
        let (recorded, given) = start_of(stored)?;
        if stored.state == RunState::Running {
            return Err(StartError::Unfit(format!("The run {} is still going.", stored.id)));
        } else if stored.summary.output.is_some() && from.is_none() {
            let advice =
                if recorded.flow_file { "" } else { " To do part of it again, add --from STAGE." };
            return Err(StartError::Unfit(format!("The run {} succeeded.{advice}", stored.id)));
        } else if given.workspace && options.workspace.is_none() {
            let sentence = "The run had a view of a directory, and a resumed run inherits none. Give it again.";
            return Err(Diagnostic::new(Code::PathMissing, "--in", sentence).into());
        } else if options.on_top_of.is_some() {
            let sentence = "A resumed run starts where the stored one did.";
            return Err(Diagnostic::new(Code::RequestInvalid, "--on-top-of", sentence).into());
        } else if recorded.flow_file && from.is_some() {
            let sentence = "A flow file resumes from where it stopped.";
            return Err(Diagnostic::new(Code::RequestInvalid, "--from", sentence).into());
        }
        let mut prepared = if recorded.flow_file {
            flow::prepare(self, stored, options).await?
        } else {
            assembly::prepare(self, stored, from, options).await?
        };
        prepared.start_from(StartingPoint::of_stored(stored)?)?;
        let unfinished = history_of(stored)?.stages.into_iter().filter(|stage| !stage.succeeded());
        prepared.notes.extend(unfinished.filter_map(|stage| {
            Some(format!(
                "{} did not finish, and {}. That is not undone.",
                stage.name(),
                stage.external_calls()?
            ))
        }));
        prepared.continued_from = Some(recorded.run.clone());
        if stored.is_torn {
            prepared
                .notes
                .insert(0, "The last line of its record is torn, and is left out.".into());
        }
        Ok(prepared)
    }
}
