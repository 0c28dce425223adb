//! A real run of a flow: each leaf is a stage of the record, in the sandbox.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use lockgate_assembly::{Edition, ProgramKind};
use lockgate_flowfile::ErrorKind;
use lockgate_record::{Event, StageOutput, ViewChange, WORKSPACE};
use lockgate_sandbox::fs::{Denial, Difference, File, Overlay};
use lockgate_workspace::{Committed, Keeping, Proposal, RunBranch, keep_all, refuse_risky};
use serde_json::{Value, json};

use super::executor::FlowExecutor;
use super::frame::Frame;
use super::job::FlowJob;
use super::reuse::PriorVisits;
use super::{Leaf, LeafVisit, NodeError, NodeExecutor, Worked, as_text, asking, attempt_at};
use crate::exec::{Artifact, NoVerdict, Role, Slots, StageContext};
use crate::failure::{Failure, Outcome};
use crate::log::{RunLog, StageLog};
use crate::run::RunContext;

const REPORT_BYTES: usize = 8000;

pub(super) struct SandboxExecutor {
    pub job: Arc<FlowJob>,
    pub shared: Arc<RunContext>,
    pub log: Arc<RunLog>,
    cards: Arc<tokio::sync::Mutex<()>>,
    /// Held while a commit is made.
    branch: tokio::sync::Mutex<Option<RunBranch>>,
}

/// Walks the flow, and keeps its output.
pub(crate) async fn run(
    job: Arc<FlowJob>,
    shared: Arc<RunContext>,
    log: Arc<RunLog>,
) -> Outcome<Artifact> {
    let (mut frame, branch) =
        (Frame::default(), job.earlier.as_ref().and_then(|earlier| earlier.branch()));
    frame.view = Some(shared.view.clone());
    job.earlier.iter().for_each(|earlier| log.writer.continue_order(earlier.last_order()));
    let live = SandboxExecutor {
        job: job.clone(),
        shared,
        log,
        cards: Arc::default(),
        branch: branch.into(),
    };
    match FlowExecutor::new(&job.checked, &live).root(frame, job.input.clone()).await? {
        Ok(output) => keep(&live.log, "output", &output.unwrap_or("".into())),
        Err(failed) => {
            Err(Failure { at: Some(attempt_at(&failed.path)), ..failed.origin.failure() })
        }
    }
}

/// Keeps a text as `.txt`, and any other value as `.json`.
pub(super) fn keep(log: &RunLog, stem: &str, value: &Value) -> Outcome<Artifact> {
    let (extension, end) = if value.is_string() { ("txt", "") } else { ("json", "\n") };
    let file = File::from_bytes((as_text(value) + end).into_bytes().into());
    Ok(Artifact {
        name: "output".into(),
        kept: log.keep(&format!("{stem}.{extension}"), &file)?,
        file,
    })
}

/// Ends a leaf's stage with how its work went.
pub(super) fn close(stage_context: StageContext, worked: Worked) -> Worked {
    let StageLog { run, at, .. } = &stage_context.log;
    let kept = match &worked {
        Ok(Ok(value)) => keep(run, &format!("{}/output", at.folder()), value)
            .and_then(|output| stage_context.record_check("output", 0, "").map(|()| output.kept)),
        Ok(Err(error)) => Err(error.failure()),
        Err(failure) => Err(failure.clone()),
    };
    let output = kept.as_ref().ok().map(|kept| StageOutput {
        output: kept.clone(),
        sealed: true,
        judged: true,
    });
    let own = kept.as_ref().err().map(|failure| failure.ending.clone());
    match stage_context.end(kept, output) {
        // The stage's own failure is one that the flow may go on from. Any other is the host's.
        Err(failure) if !matches!(worked, Ok(Err(_))) || Some(&failure.ending) != own.as_ref() => {
            Err(failure)
        }
        _ => worked,
    }
}

impl NodeExecutor for SandboxExecutor {
    fn record(&self, path: &str, event: Event) -> Outcome<()> {
        if let Event::VisitStart(_) = event {
            self.log.check_not_stopped()?;
        }
        Ok(self.log.record(Some(&attempt_at(path)), event)?)
    }

    fn work<'a>(&'a self, visit: LeafVisit<'a>, work: Leaf<'a>) -> BoxFuture<'a, Worked> {
        Box::pin(async move {
            let log = StageLog { run: self.log.clone(), at: attempt_at(visit.path), replay: None };
            let view = visit.frame.view.clone().unwrap_or(self.shared.view.clone());
            let earlier = self.job.earlier.as_ref();
            if let Some(carried) = earlier
                .and_then(|earlier| earlier.carry(&visit, &work, &view, self, &log).transpose())
            {
                return carried;
            }
            let conversation =
                if let Leaf::Agent(asking) = &work { asking.conversation.clone() } else { None };
            // Taken before a permit, so that a visit that waits for it keeps none.
            let mut history = match &conversation {
                Some(conversation) => Some(conversation.history.lock().await),
                None => None,
            };
            let mut stage_context = StageContext::open(&self.shared, log, |log| {
                let mut slots = Slots::new(&self.shared, log, view, Arc::default());
                slots.copy = visit.frame.copy.clone();
                Ok(slots)
            })
            .await?;
            let recorded = earlier.and_then(|earlier| earlier.repeat(&visit, &work));
            let values = Some(visit.shown.hashes());
            match &work {
                Leaf::Agent(asking) => self.start_agent(
                    &mut stage_context,
                    asking.agent,
                    visit.frame,
                    asking.turn.timeout,
                    values,
                )?,
                _ => stage_context.start(&[], values, Vec::new(), Vec::new())?,
            }
            let working = async {
                match (recorded, work) {
                    (Some(recorded), _) => recorded,
                    (_, Leaf::Agent(asking)) => {
                        self.turn(&mut stage_context, &visit, &asking, history.as_deref_mut()).await
                    }
                    (_, Leaf::Check { script, timeout }) => {
                        self.check(&stage_context, script, timeout).await
                    }
                    (_, Leaf::Ask { ask, card }) => {
                        stage_context.wait_for(asking::put(ask, card, &self.log, &self.cards)).await
                    }
                    (_, Leaf::Commit { message }) => self.commit(&stage_context, message).await,
                }
            };
            // Which branch a failure cuts is a matter of timing, so a replay cuts what the record did.
            let is_replayed = earlier.is_some_and(|earlier| earlier.is_replayed);
            let worked = match is_replayed {
                true => working.await,
                false => visit
                    .frame
                    .cut
                    .run_until_cancelled(working)
                    .await
                    .unwrap_or(Ok(Err(NodeError::cancelled()))),
            };
            close(stage_context, worked)
        })
    }

    fn earlier(&self) -> Option<&PriorVisits> {
        self.job.earlier.as_ref()
    }

    fn diff(&self, view: Option<Arc<Overlay>>) -> BoxFuture<'_, Worked<String>> {
        let (job, view) = (self.job.clone(), view.unwrap_or(self.shared.view.clone()));
        Box::pin(async move {
            let diff = tokio::task::spawn_blocking(move || job.repository()?.diff(&view)).await?;
            Ok(diff.map_err(|error| NodeError::new(ErrorKind::Unavailable, error)))
        })
    }

    fn land<'a>(
        &'a self,
        copy: &'a Frame,
        frame: &'a Frame,
    ) -> BoxFuture<'a, Outcome<Option<String>>> {
        let (shared, outer) = (self.shared.clone(), frame.copy.clone());
        let trees = frame.view.clone().zip(copy.copy.clone()).zip(copy.view.clone());
        let land = move || {
            let Some(((view, origin), copy)) = trees else { return Ok(None) };
            let conflict = lockgate_workspace::land(&view, &origin.start, &copy)?.err();
            let changes = copy.differences_from(Some(&origin.start))?;
            let paths = changes.into_iter().map(|change| change.path);
            shared.checkpoint.save(&view, outer.as_deref(), paths)?;
            Ok(conflict)
        };
        Box::pin(async { tokio::task::spawn_blocking(land).await? })
    }

    fn set_aside(&self, copy: &Frame) -> Outcome<Vec<ViewChange>> {
        let Some((view, origin)) = copy.view.as_ref().zip(copy.copy.as_ref()) else {
            return Ok(Vec::new());
        };
        let differences = view.differences_from(Some(&origin.start))?;
        Ok(keep_all(differences, &self.log.writer, Keeping::WhileRunning)?)
    }
}

impl SandboxExecutor {
    async fn check(&self, stage_context: &StageContext, script: &str, timeout: Duration) -> Worked {
        let program = self
            .job
            .checks
            .get(script)
            .ok_or_else(|| Failure::fault(format!("{script} was not read at launch.")))?;
        let call = stage_context.program_call(script, timeout, Role::Gate)?;
        let path = format!("{WORKSPACE}/{}", program.name);
        // The fork gets the script as it was at launch, in its own place, which it may look around from.
        if let ProgramKind::Script { .. } = program.kind
            && let Err(error) = call.mount_table().restore_file(&path, &*program.file.bytes, None)
        {
            let words = format!("{script} cannot be put in place: {error}.");
            return Ok(Err(NodeError::new(ErrorKind::Unavailable, words)));
        }
        let ended = stage_context.run_program(program, &call, &path).await?;
        let capture = stage_context.log.capture("checks/check", &ended.capture)?;
        let (file, sha256, exit) =
            (Some(script.into()), Some(program.sha256.clone()), ended.code());
        stage_context.log.record(Event::Check {
            check: "check".into(),
            file,
            exit,
            capture,
            sha256,
        })?;
        let passed = match stage_context.verdict(program, &ended, timeout)? {
            Ok(code) => code == 0,
            Err(NoVerdict::Broke(_)) if exit.is_some() && self.was_red(stage_context) => false,
            Err(NoVerdict::Broke(words)) => {
                return Ok(Err(NodeError::new(ErrorKind::Unavailable, words)));
            }
            Err(NoVerdict::TimedOut(words)) => {
                return Ok(Err(NodeError::new(ErrorKind::Timeout, words)));
            }
        };
        let report = &ended.capture[ended.capture.len().saturating_sub(REPORT_BYTES)..];
        Ok(Ok(json!({ "passed": passed, "report": String::from_utf8_lossy(report) })))
    }

    /// Whether this replays a run of the first edition, which took a check that could not run for a red one.
    fn was_red(&self, stage_context: &StageContext) -> bool {
        let has_no_error =
            |earlier: &PriorVisits| earlier.error(&stage_context.log.at.stage).is_none();
        self.job.edition < Edition::SECOND && self.job.earlier.as_ref().is_some_and(has_no_error)
    }

    async fn commit(&self, stage_context: &StageContext, message: String) -> Worked {
        let mut branch = self.branch.lock().await;
        let (job, view, before) =
            (self.job.clone(), stage_context.slots.view.clone(), branch.clone());
        let is_forced = self.shared.granted.force;
        let commit = move || {
            let vet = |taken: &[Difference]| match is_forced {
                true => Ok(()),
                false => refuse_risky(job.workspace.as_deref(), taken),
            };
            let (title, branch) = (&as_text(&job.input), before.as_ref());
            job.repository()?.commit(&Proposal {
                view: &view,
                branch,
                title,
                message: &message,
                vet: &vet,
            })
        };
        let Committed { branch: after, is_new: committed, left_out } =
            match tokio::task::spawn_blocking(commit).await? {
                Ok(made) => made,
                Err(error) => return Ok(Err(NodeError::new(ErrorKind::Unavailable, error))),
            };
        for (path, why) in left_out {
            stage_context
                .slots
                .journal
                .note_denial(Denial::new(&format!("{WORKSPACE}/{path}"), why));
        }
        let RunBranch { name, tip } = after.clone();
        if branch.replace(after).is_none() {
            stage_context.log.record(Event::BranchOpened { branch: name.clone() })?;
        }
        stage_context.log.record(Event::BranchTip { branch: name.clone(), tip: tip.clone() })?;
        Ok(Ok(if committed {
            json!({ "committed": true, "sha": tip, "branch": name })
        } else {
            json!({ "committed": false, "branch": name })
        }))
    }
}
