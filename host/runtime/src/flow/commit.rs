//! A `commit` node: the view's changes go onto the run's own branch.

use lockgate_flowfile::ErrorKind;
use lockgate_record::{Event, WORKSPACE};
use lockgate_sandbox::fs::{DeniedAccess, Difference};
use lockgate_workspace::{Committed, Proposal, RunBranch, refuse_risky};
use serde_json::json;

use super::error::{NodeError, NodeResult};
use super::node_executor::as_text;
use super::sandboxed::SandboxExecutor;
use crate::exec::StageContext;

impl SandboxExecutor {
    pub(super) async fn commit(&self, stage: &StageContext, message: String) -> NodeResult {
        let mut branch = self.branch.lock().await;
        let job = self.job.clone();
        let view = stage.slots.view.clone();
        let before = branch.clone();
        let is_forced = self.context.granted.force;
        let environment = self.context.runtime.environment.clone();
        let commit = move || {
            let vet = |taken: &[Difference]| {
                if is_forced {
                    Ok(())
                } else {
                    refuse_risky(job.workspace.as_deref(), taken, &environment)
                }
            };
            job.repository()?.commit(&Proposal {
                view: &view,
                branch: before.as_ref(),
                title: &as_text(&job.input),
                message: &message,
                vet: &vet,
            })
        };
        let committed = tokio::task::spawn_blocking(commit).await?;
        let Committed { branch: after, is_new, left_out } =
            committed.map_err(|error| NodeError::new(ErrorKind::Unavailable, error))?;
        for (path, why) in left_out {
            stage.slots.journal.note_denial(DeniedAccess::new(&format!("{WORKSPACE}/{path}"), why));
        }
        let RunBranch { name, tip } = after.clone();
        if branch.replace(after).is_none() {
            stage.log.record(Event::BranchOpened { branch: name.clone() })?;
        }
        stage.log.record(Event::BranchTip { branch: name.clone(), tip: tip.clone() })?;
        Ok(if is_new {
            json!({ "committed": true, "sha": tip, "branch": name })
        } else {
            json!({ "committed": false, "branch": name })
        })
    }
}
