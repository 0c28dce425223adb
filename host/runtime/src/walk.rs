//! Walking one flow.

use std::sync::Arc;

use lockgate_assembly::{Depth, Flow, FlowId};
use lockgate_sandbox::fs::Tree;

use crate::failure::{Failure, Outcome};
use crate::log::RunLog;
use crate::run::Shared;
use crate::stage::{self, Artifact};

/// One run of one flow.
pub(crate) struct FlowRun {
    pub shared: Arc<Shared>,
    pub log: Arc<RunLog>,
    pub flow_id: FlowId,
    pub depth: Depth,
    /// The `$TMP` that its stages share, under `tmp: flow`.
    tmp: Option<Arc<Tree>>,
}

impl FlowRun {
    pub fn new(shared: Arc<Shared>, log: Arc<RunLog>, flow_id: FlowId, depth: Depth) -> Self {
        let mut run = Self { shared, log, flow_id, depth, tmp: None };
        run.tmp = run.flow().shares_tmp.then(|| run.tmp());
        run
    }

    pub fn flow(&self) -> &Flow {
        &self.shared.job.assembly[self.flow_id]
    }

    /// The `$TMP` for one stage.
    pub fn tmp(&self) -> Arc<Tree> {
        let limit = self.shared.job.assembly.tmp_max_bytes;
        let fresh = || Tree::empty(&self.shared.space.part("$TMP (tmp-max-bytes)", limit));
        self.tmp.clone().unwrap_or_else(fresh)
    }

    pub async fn walk(self, request: Artifact) -> Outcome<Artifact> {
        let mut passed = request;
        for (step, &id) in (1..).zip(&self.flow().steps) {
            let node = &self.shared.job.assembly[id];
            let stage = node.stage().ok_or_else(|| Failure::fault("Containers do not run yet."))?;
            passed = stage::run(&self, node, stage, step, &[passed]).await?;
        }
        Ok(passed)
    }
}
