//! What a caller asks for: a workflow, and the options of one run of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lockgate_assembly::{Invocation, LocalContext, RequestSource};
use lockgate_flowfile::Checked;
use lockgate_home::Limits;

use crate::grants::Grants;
use crate::observer::Observer;

/// Names the workflow to run.
pub enum Workflow {
    Assembly(String),
    Flow(String),
    /// A flow file that the caller has found and checked itself.
    CheckedFlow(Box<Checked>),
}

impl Workflow {
    /// A flow of an assembly: `./FOLDER/FLOW`, or `NAME/FLOW` for an assembly in the home.
    pub fn assembly(target: impl Into<String>) -> Self {
        Self::Assembly(target.into())
    }

    /// A flow file: its path, or the name of one that is shipped or in the home.
    pub fn flow(target: impl Into<String>) -> Self {
        Self::Flow(target.into())
    }
}

/// How one run is to go. By default it has no directory and no grant, and the home's limits.
#[derive(Clone, Default)]
pub struct RunOptions {
    /// An assembly's request, or a flow file's input. A resume or a replay has the stored run's.
    pub request: Option<RequestSource>,
    /// The directory that agents get a copy-on-write view of.
    pub workspace: Option<PathBuf>,
    /// The branch, tag or commit whose fork from `HEAD` a flow file's `diff` starts at.
    pub base: Option<String>,
    /// The directory of an earlier run. The view starts as that run left its own, and this run's changes
    /// then include that run's.
    pub on_top_of: Option<PathBuf>,
    /// A path for each slot that the assembly declares, by the slot's name.
    pub slots: BTreeMap<String, PathBuf>,
    /// The intelligence of each stage of the flow itself, but not of an assembly's subflows.
    pub intelligence: Option<String>,
    /// The intelligence of every agent, whatever the workflow says.
    pub only_intelligence: Option<String>,
    /// The time that each agent gets, and in an assembly each gate and hook, rounded up to whole seconds.
    pub timeout: Option<Duration>,
    /// How often a failed check may send an assembly's agent back, or a flow's agent may try again.
    pub retries: Option<u32>,
    /// What agents are told of the workspace's `AGENTS.md` and skills.
    pub local_context: Option<LocalContext>,
    /// Options and slots as a command line has them, each a flag's name without its dashes and its
    /// value. A bad one is refused in the format's own terms.
    pub flags: Vec<(String, Option<String>)>,
    /// What the run may have on top of the grants in `lockgate.yaml`.
    pub grants: Grants,
    pub limits: Limits,
    /// A JSON file of replies that stand in for every model.
    pub script: Option<PathBuf>,
    /// The caller's own tag for the run, which is kept in its record.
    pub correlation: Option<String>,
    /// A file to write the run's id to, as soon as it has one.
    pub id_file: Option<PathBuf>,
    /// What follows the run in step with it, and answers a flow's questions.
    pub observer: Option<Arc<dyn Observer>>,
}

impl RunOptions {
    /// The default options, with a request.
    pub fn with_request(request: impl Into<RequestSource>) -> Self {
        Self { request: Some(request.into()), ..Self::default() }
    }

    /// The part of the options that an assembly's check reads.
    pub fn invocation(&self, target: String) -> Invocation {
        Invocation {
            target,
            request: self.request.clone(),
            flags: self.all_flags(),
            workspace: self.workspace.clone(),
            only_intelligence: self.only_intelligence.clone(),
        }
    }

    /// The typed options and slots as flags, and then [`Self::flags`].
    pub(crate) fn all_flags(&self) -> Vec<(String, Option<String>)> {
        let seconds = self.timeout.map(|time| time.as_nanos().div_ceil(1_000_000_000));
        let options = [
            ("intelligence", self.intelligence.clone()),
            ("timeout", seconds.map(|seconds| seconds.to_string())),
            ("retries", self.retries.map(|retries| retries.to_string())),
            ("local-context", self.local_context.map(|how| how.to_string())),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        let slots =
            self.slots.iter().map(|(name, path)| (name.clone(), path.to_string_lossy().into()));
        let typed = options.chain(slots).map(|(name, value)| (name, Some(value)));
        typed.chain(self.flags.iter().cloned()).collect()
    }

    pub(crate) fn observer(&self) -> Arc<dyn Observer> {
        self.observer.clone().unwrap_or_else(|| Arc::new(()))
    }
}
