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
use super::executor::FlowExecutor;
use super::frame::Frame;
use super::{Leaf, LeafVisit, NodeError, NodeExecutor, Worked, is_retried};
use crate::failure::{Failure, Outcome};
use crate::prepare::{StartError, input_of};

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
    /// The walker's events, each with its visit's `path`.
    pub journal: Vec<Value>,
    #[serde(skip)]
    journal_bytes: usize,
}

struct DryRunExecutor {
    answers: Mutex<Answers>,
    run: Mutex<DryRun>,
}

pub async fn dry_run(
    checked: &Checked,
    input: &[u8],
    answers: Answers,
) -> Result<DryRun, StartError> {
    let input = input_of(checked, input)?;
    let nodes = DryRunExecutor { answers: answers.into(), run: Mutex::default() };
    let walked = FlowExecutor::new(checked, &nodes).root(Frame::default(), input).await;
    let mut run = nodes.run.into_inner();
    match walked {
        Ok(Ok(output)) => (run.ok, run.output) = (true, output),
        Ok(Err(failed)) => run.fail_at(&failed.path, &failed.error),
        Err(_) if run.unscripted.is_some() || run.error.is_some() => {}
        Err(failure) => return Err(StartError::Unfit(failure.ending.reason.unwrap_or_default())),
    }
    Ok(run)
}

impl DryRun {
    fn fail_at(&mut self, path: &str, error: &NodeError) {
        (self.error, self.path) = (Some(error.recorded()), Some(path.into()));
    }
}

impl DryRunExecutor {
    fn answer(
        &self,
        LeafVisit { path, address, .. }: &LeafVisit,
    ) -> Outcome<Result<Value, ErrorKind>> {
        self.answers.lock().next(path, address).ok_or_else(|| {
            self.run.lock().unscripted.get_or_insert(path.to_string());
            Failure::fault("The script has no answer.")
        })
    }

    fn outcome(&self, visit: &LeafVisit, work: Leaf) -> Worked {
        let mut answer = self.answer(visit)?;
        match work {
            Leaf::Ask { ask, .. } => return Ok(answer.or_else(|kind| or_fallback(ask, kind))),
            Leaf::Agent(asking) => {
                let mut attempts = 1;
                while attempts <= asking.turn.retry
                    && answer.as_ref().is_err_and(|kind| is_retried(*kind))
                {
                    (answer, attempts) = (self.answer(visit)?, attempts + 1);
                }
                self.run.lock().turns += u64::from(attempts);
            }
            Leaf::Check { .. } | Leaf::Commit { .. } => {}
        }
        Ok(answer.map_err(scripted))
    }
}

fn scripted(kind: ErrorKind) -> NodeError {
    NodeError::new(kind, "The script says so.")
}

impl NodeExecutor for DryRunExecutor {
    fn record(&self, path: &str, event: Event) -> Outcome<()> {
        let (run, mut entry) = (&mut *self.run.lock(), json!(event));
        entry["path"] = path.into();
        run.journal_bytes += entry.to_string().len();
        if run.journal_bytes > MAX_JOURNAL_BYTES {
            return Err(Failure::fault("The dry run's journal passed the limit of 32 MiB."));
        }
        run.journal.push(entry);
        Ok(())
    }

    fn work<'a>(&'a self, visit: LeafVisit<'a>, work: Leaf<'a>) -> BoxFuture<'a, Worked> {
        Box::pin(async move {
            Ok(self.outcome(&visit, work)?.inspect_err(|error| {
                // This ends the walk at once, with a `Failure` that no longer has the error.
                if error.kind == ErrorKind::Stopped {
                    self.run.lock().fail_at(visit.path, error);
                }
            }))
        })
    }

    fn stand_in(&self, path: &str, address: &str) -> Option<Result<Value, NodeError>> {
        Some(self.answers.lock().next(path, address)?.map_err(scripted))
    }

    fn diff(&self, _: Option<Arc<Overlay>>) -> BoxFuture<'_, Worked<String>> {
        Box::pin(async { Ok(Ok(String::new())) })
    }
}
