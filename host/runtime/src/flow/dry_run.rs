//! A dry run: the walker, with a script in place of all that would touch the world.

use std::sync::Arc;

use futures::future::BoxFuture;
use lockgate_flowfile::{Answers, Checked, ErrorKind};
use lockgate_record::{Event, VisitError};
use lockgate_sandbox::fs::Tree;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::asking::or_fallback;
use super::executor::Walker;
use super::frame::Site;
use super::{Error, Visit, Work, Worked, World, is_retried};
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

struct Dry {
    answers: Mutex<Answers>,
    run: Mutex<DryRun>,
}

pub async fn dry_run(
    checked: &Checked,
    input: &[u8],
    answers: Answers,
) -> Result<DryRun, StartError> {
    let input = input_of(checked, input)?;
    let world = Dry { answers: answers.into(), run: Mutex::default() };
    let walked = Walker::new(checked, &world).root(Site::default(), input).await;
    let mut run = world.run.into_inner();
    match walked {
        Ok(Ok(output)) => (run.ok, run.output) = (true, output),
        Ok(Err(failed)) => run.fail_at(&failed.path, &failed.error),
        Err(_) if run.unscripted.is_some() || run.error.is_some() => {}
        Err(failure) => return Err(StartError::Unfit(failure.ending.reason.unwrap_or_default())),
    }
    Ok(run)
}

impl DryRun {
    fn fail_at(&mut self, path: &str, error: &Error) {
        (self.error, self.path) = (Some(error.recorded()), Some(path.into()));
    }
}

impl Dry {
    fn answer(&self, Visit { path, address, .. }: &Visit) -> Outcome<Result<Value, ErrorKind>> {
        self.answers.lock().next(path, address).ok_or_else(|| {
            self.run.lock().unscripted.get_or_insert(path.to_string());
            Failure::fault("The script has no answer.")
        })
    }

    fn outcome(&self, visit: &Visit, work: Work) -> Worked {
        let mut answer = self.answer(visit)?;
        match work {
            Work::Ask { ask, .. } => return Ok(answer.or_else(|kind| or_fallback(ask, kind))),
            Work::Agent(asking) => {
                let mut attempts = 1;
                while attempts <= asking.turn.retry
                    && answer.as_ref().is_err_and(|kind| is_retried(*kind))
                {
                    (answer, attempts) = (self.answer(visit)?, attempts + 1);
                }
                self.run.lock().turns += u64::from(attempts);
            }
            Work::Check { .. } | Work::Commit { .. } => {}
        }
        Ok(answer.map_err(scripted))
    }
}

fn scripted(kind: ErrorKind) -> Error {
    Error::new(kind, "The script says so.")
}

impl World for Dry {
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

    fn work<'a>(&'a self, visit: Visit<'a>, work: Work<'a>) -> BoxFuture<'a, Worked> {
        Box::pin(async move {
            Ok(self.outcome(&visit, work)?.inspect_err(|error| {
                // This ends the walk at once, with a `Failure` that no longer has the error.
                if error.kind == ErrorKind::Stopped {
                    self.run.lock().fail_at(visit.path, error);
                }
            }))
        })
    }

    fn stand_in(&self, path: &str, address: &str) -> Option<Result<Value, Error>> {
        Some(self.answers.lock().next(path, address)?.map_err(scripted))
    }

    fn diff(&self, _: Option<Arc<Tree>>) -> BoxFuture<'_, Worked<String>> {
        Box::pin(async { Ok(Ok(String::new())) })
    }
}
