//! A dry run: the executor, with a script in place of all that would touch the nodes.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockgate_flowfile::{Answers, Checked, ErrorKind};
use lockgate_record::{Event, VisitError};
use lockgate_sandbox::fs::Overlay;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::asking::or_fallback;
use super::error::{NodeError, NodeResult, failed};
use super::executor::FlowExecutor;
use super::frame::Frame;
use super::input::input_of;
use super::node_executor::{Leaf, LeafVisit, NodeExecutor};
use crate::error::StartError;
use crate::failure::{Failure, Outcome, StepError};

const MAX_JOURNAL_BYTES: usize = 32 << 20;

#[serde_with::skip_serializing_none]
#[derive(Default, Serialize)]
pub struct DryRun {
    pub ok: bool,
    pub output: Option<Value>,
    pub error: Option<VisitError>,
    /// The visit that the failure started at.
    pub path: Option<String>,
    /// The visit that the script has no answer for.
    pub unscripted: Option<String>,
    /// The attempts of all agents together.
    pub turns: u64,
    pub journal: Vec<DryRunEvent>,
    #[serde(skip)]
    journal_bytes: usize,
}

/// An event of a dry run, with the path of the visit that it belongs to.
#[derive(Serialize)]
pub struct DryRunEvent {
    #[serde(flatten)]
    pub event: Event,
    pub path: String,
}

struct DryRunExecutor {
    answers: Mutex<Answers>,
    run: Mutex<DryRun>,
}

/// Goes through a flow with `answers` in place of its agents, checks, asks and commits.
pub async fn dry_run(
    checked: &Checked,
    input: &[u8],
    answers: Answers,
) -> Result<DryRun, StartError> {
    let input = input_of(checked, input)?;
    let nodes = DryRunExecutor { answers: answers.into(), run: Mutex::default() };
    let result = FlowExecutor::new(checked, &nodes).root(Frame::default(), input).await;
    let mut run = nodes.run.into_inner();
    match result {
        Ok(output) => {
            run.ok = true;
            run.output = output;
        }
        Err(StepError::Recoverable(error)) => run.fail_at(error.path(), &error),
        Err(StepError::Fatal(_)) if run.unscripted.is_some() || run.error.is_some() => {}
        Err(StepError::Fatal(failure)) => {
            return Err(StartError::Unfit(failure.ending.reason.unwrap_or_default()));
        }
    }
    Ok(run)
}

impl DryRun {
    fn fail_at(&mut self, path: &str, error: &NodeError) {
        (self.error, self.path) = (Some(error.recorded()), Some(path.into()));
    }
}

impl DryRunExecutor {
    fn answer(&self, LeafVisit { path, address, .. }: &LeafVisit) -> NodeResult {
        self.stand_in(path, address).unwrap_or_else(|| {
            self.run.lock().unscripted.get_or_insert(path.to_string());
            Err(Failure::fault("The script has no answer.").into())
        })
    }

    fn result_of(&self, visit: &LeafVisit, leaf: Leaf) -> NodeResult {
        let mut answer = self.answer(visit);
        match (leaf, &answer) {
            (Leaf::Ask { ask, .. }, Err(StepError::Recoverable(error))) => {
                return or_fallback(ask, error.kind);
            }
            (Leaf::Agent(task), _) => {
                let mut attempts = 1;
                while attempts <= task.turn.retry
                    && matches!(&answer, Err(StepError::Recoverable(error)) if error.is_retried())
                {
                    answer = self.answer(visit);
                    attempts += 1;
                }
                if !matches!(answer, Err(StepError::Fatal(_))) {
                    self.run.lock().turns += u64::from(attempts);
                }
            }
            _ => {}
        }
        answer
    }
}

impl NodeExecutor for DryRunExecutor {
    fn record(&self, path: &str, event: Event) -> Outcome<()> {
        let entry = DryRunEvent { event, path: path.into() };
        let mut run = self.run.lock();
        run.journal_bytes += json!(entry).to_string().len();
        if run.journal_bytes > MAX_JOURNAL_BYTES {
            return Err(Failure::fault("The dry run's journal passed the limit of 32 MiB."));
        }
        run.journal.push(entry);
        Ok(())
    }

    fn work<'a>(&'a self, visit: LeafVisit<'a>, leaf: Leaf<'a>) -> BoxFuture<'a, NodeResult> {
        Box::pin(async move {
            let result = self.result_of(&visit, leaf);
            // This ends the run at once, with a `Failure` that no longer has the error.
            if let Err(StepError::Recoverable(error)) = &result
                && error.kind == ErrorKind::Stopped
            {
                self.run.lock().fail_at(visit.path, error);
            }
            result
        })
    }

    fn stand_in(&self, path: &str, address: &str) -> Option<NodeResult> {
        let answer = self.answers.lock().next(path, address)?;
        Some(answer.or_else(|kind| failed(kind, "The script says so.")))
    }

    fn diff(&self, _: Option<Arc<Overlay>>) -> BoxFuture<'_, NodeResult<String>> {
        Box::pin(async { Ok(String::new()) })
    }
}
