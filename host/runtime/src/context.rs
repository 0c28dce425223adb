//! What all the stages of a run share, those of its children included.

use std::sync::Arc;

use lockgate_assembly::Edition;
use lockgate_record::{Kept, RequestFile, RunStart};
use lockgate_sandbox::fs::File;
use lockgate_workspace::ProviderKeys;

use crate::budget::Budget;
use crate::failure::Outcome;
use crate::files::SharedFiles;
use crate::grants::Granted;
use crate::guests::Guests;
use crate::history::{PriorRun, ResumedRun};
use crate::log::RunLog;
use crate::mcp::McpTools;
use crate::models::Models;
use crate::native::NativePrograms;
use crate::observer::Observer;
use crate::runtime::Runtime;

pub(crate) struct RunContext {
    pub runtime: Runtime,
    pub observer: Arc<dyn Observer>,
    pub identity: RunIdentity,
    pub budget: Arc<Budget>,
    pub granted: Granted,
    pub natives: NativePrograms,
    pub mcp: McpTools,
    /// The values of the providers' keys, which no guest may be given.
    pub keys: ProviderKeys,
    pub files: SharedFiles,
    /// The user's directory that the view is of.
    pub workspace: Option<std::path::PathBuf>,
    pub guests: Guests,
    pub models: Models,
    /// The stored run that this one replays, or the assembly's run that it resumes.
    pub prior: Option<PriorRun>,
}

/// What the record says of which run this is, and of which workflow.
pub(crate) struct RunIdentity {
    pub run_id: String,
    pub installation_id: String,
    /// The assembly's name, or the flow file's.
    pub workflow_name: String,
    pub workflow_hash: String,
    pub edition: Edition,
    pub is_flow_file: bool,
}

impl RunContext {
    pub fn resumed(&self) -> Option<&ResumedRun> {
        match self.prior.as_ref()? {
            PriorRun::Resumed(resumed) => Some(resumed),
            PriorRun::Replayed(_) => None,
        }
    }

    /// Copies a guest's file into the run of `log`, if the budget has room for it.
    pub fn keep(&self, log: &RunLog, path: &str, file: &File) -> Outcome<Kept> {
        let _room = self.budget.reserve_disk(file.size())?;
        Ok(log.writer.keep(path, file.reader())?)
    }

    /// The first event of a run of `flow`. A child run has the root run's id.
    pub fn start_event(&self, flow: Option<String>, request: RequestFile) -> RunStart {
        RunStart {
            runtime: env!("CARGO_PKG_VERSION").into(),
            edition: Some(self.identity.edition.0),
            run: self.identity.run_id.clone(),
            assembly: self.identity.workflow_name.clone(),
            assembly_hash: self.identity.workflow_hash.clone(),
            flow,
            correlation: None,
            installation_id: self.identity.installation_id.clone(),
            request,
            model_source: matches!(self.models, Models::Scripted(_)).then(|| "scripted".into()),
            plugins: self.guests.pins.clone(),
            allow_exec: self.natives.names.clone(),
            unsafe_exec: self.granted.unconfined.lines(),
            flow_file: self.identity.is_flow_file,
            continued_from: None,
            given: None,
        }
    }
}
