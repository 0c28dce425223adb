//! A real run of a flow: each leaf is a stage of the record, in the sandbox.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use lockgate_assembly::ProgramKind;
use lockgate_flowfile::ErrorKind;
use lockgate_record::{Event, StageOutput};
use lockgate_sandbox::fs::{File, Tree};
use lockgate_sandbox::{Halt, Preopens};
use serde_json::{Value, json};

use super::job::FlowJob;
use super::site::Site;
use super::walk::Walker;
use super::{Error, PastVisits, Visit, Work, Worked, World, as_text, asking, attempt_at};
use crate::excerpt::{REASON_BYTES, excerpt};
use crate::failure::{Failure, Outcome};
use crate::git::Branch;
use crate::log::{RunLog, StageLog};
use crate::run::Shared;
use crate::stage::{Artifact, Role, Slots, Station, WORKSPACE};

const REPORT_BYTES: usize = 8000;

pub(super) struct Live {
    pub job: Arc<FlowJob>,
    pub shared: Arc<Shared>,
    pub log: Arc<RunLog>,
    cards: Arc<tokio::sync::Mutex<()>>,
    /// Held while a commit is made.
    branch: tokio::sync::Mutex<Option<Branch>>,
}

/// Walks the flow, and keeps its output.
pub(crate) async fn run(
    job: Arc<FlowJob>,
    shared: Arc<Shared>,
    log: Arc<RunLog>,
) -> Outcome<Artifact> {
    let (mut site, branch) =
        (Site::default(), job.earlier.as_ref().and_then(|earlier| earlier.branch()));
    site.view = Some(shared.view.clone());
    job.earlier.iter().for_each(|earlier| log.writer.continue_order(earlier.last_order()));
    let live = Live { job: job.clone(), shared, log, cards: Arc::default(), branch: branch.into() };
    match Walker::new(&job.checked, &live).root(site, job.input.clone()).await? {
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
pub(super) fn close(station: Station, worked: Worked) -> Worked {
    let StageLog { run, at, .. } = &station.log;
    let kept = match &worked {
        Ok(Ok(value)) => keep(run, &format!("{}/output", at.folder()), value)
            .and_then(|output| station.record_check("output", 0, "").map(|()| output.kept)),
        Ok(Err(error)) => Err(error.failure()),
        Err(failure) => Err(failure.clone()),
    };
    let output = kept.as_ref().ok().map(|kept| StageOutput {
        output: kept.clone(),
        sealed: true,
        judged: true,
    });
    let own = kept.as_ref().err().map(|failure| failure.ending.clone());
    match station.end(kept, output) {
        // The stage's own failure is one that the flow may go on from. Any other is the host's.
        Err(failure) if !matches!(worked, Ok(Err(_))) || Some(&failure.ending) != own.as_ref() => {
            Err(failure)
        }
        _ => worked,
    }
}

/// Whether the shell's last words name a program that it does not have, which no agent can mend.
/// A missing script of the project's is named by its path.
fn lacks_a_program(printed: &[u8]) -> bool {
    let printed = String::from_utf8_lossy(printed);
    let said =
        printed.lines().next_back().and_then(|line| line.split_once(": command not found. "));
    said.is_some_and(|(name, _)| !name.contains('/'))
}

impl World for Live {
    fn record(&self, path: &str, event: Event) -> Outcome<()> {
        if let Event::VisitStart(_) = event {
            self.log.check_not_stopped()?;
        }
        Ok(self.log.record(Some(&attempt_at(path)), event)?)
    }

    fn work<'a>(&'a self, visit: Visit<'a>, work: Work<'a>) -> BoxFuture<'a, Worked> {
        Box::pin(async move {
            let log = StageLog { run: self.log.clone(), at: attempt_at(visit.path), tape: None };
            let view = visit.site.view.clone().unwrap_or(self.shared.view.clone());
            let earlier = self.job.earlier.as_ref();
            if let Some(carried) = earlier
                .and_then(|earlier| earlier.carry(&visit, &view, &self.shared, &log).transpose())
            {
                return carried;
            }
            let conversation =
                if let Work::Agent(asking) = &work { asking.conversation.clone() } else { None };
            // Taken before a seat, so that a visit that waits for it keeps none.
            let mut history = match &conversation {
                Some(conversation) => Some(conversation.lock().await),
                None => None,
            };
            let mut station = Station::open(&self.shared, log, |log| {
                Ok(Slots::new(&self.shared, log, view, Arc::default()))
            })
            .await?;
            let recorded = earlier.and_then(|earlier| earlier.repeat(&visit, &work));
            match &work {
                Work::Agent(asking) => {
                    self.start_agent(&mut station, asking.agent, visit.site, asking.turn.timeout)?
                }
                _ => station.start(&[], Vec::new(), Vec::new())?,
            }
            let working = async {
                match (recorded, work) {
                    (Some(recorded), _) => recorded,
                    (_, Work::Agent(asking)) => {
                        self.turn(&mut station, &visit, &asking, history.as_deref_mut()).await
                    }
                    (_, Work::Check { script, timeout }) => {
                        self.check(&station, script, timeout).await
                    }
                    (_, Work::Ask { ask, card }) => {
                        station.wait_for(asking::put(ask, card, &self.log, &self.cards)).await
                    }
                    (_, Work::Commit { message }) => self.commit(&station, message).await,
                }
            };
            // Which branch a failure cuts is a matter of timing, so a replay cuts what the record did.
            let is_replayed = earlier.is_some_and(|earlier| earlier.is_replayed);
            let worked = match is_replayed {
                true => working.await,
                false => visit
                    .site
                    .cut
                    .run_until_cancelled(working)
                    .await
                    .unwrap_or(Ok(Err(Error::cancelled()))),
            };
            close(station, worked)
        })
    }

    fn earlier(&self) -> Option<&PastVisits> {
        self.job.earlier.as_ref()
    }

    fn diff(&self, view: Option<Arc<Tree>>) -> BoxFuture<'_, Worked<String>> {
        let (job, view) = (self.job.clone(), view.unwrap_or(self.shared.view.clone()));
        Box::pin(async move {
            let diff = tokio::task::spawn_blocking(move || job.repository()?.diff(&view)).await?;
            Ok(diff.map_err(|error| Error::new(ErrorKind::Unavailable, error)))
        })
    }
}

impl Live {
    async fn check(&self, station: &Station, script: &str, timeout: Duration) -> Worked {
        let program = self
            .job
            .checks
            .get(script)
            .ok_or_else(|| Failure::fault(format!("{script} was not read at launch.")))?;
        let (call, path) = (
            station.program_call(script, timeout, Role::Gate)?,
            format!("{WORKSPACE}/{}", program.name),
        );
        let guests = &self.shared.guests;
        let outcome = if let ProgramKind::Script { interpreter, .. } = &program.kind {
            // The fork gets the script as it was at launch, in its own place, which it may look around from.
            if let Err(error) = call.mount_table().restore_file(&path, &*program.file.bytes, None) {
                return Ok(Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("{script} cannot be put in place: {error}."),
                )));
            }
            guests
                .interpreter(interpreter)?
                .run(&call, &[interpreter.clone(), path], Preopens::Root)
                .await
        } else {
            guests.component(program)?.run(&call, &[path], Preopens::EachMount).await
        };
        station.slots.journal.absorb(&call.journal);
        let capture = station.log.capture("checks/check", &outcome.printed)?;
        let (file, sha256, exit) = (
            Some(script.into()),
            Some(program.sha256.clone()),
            outcome.result.as_ref().ok().copied(),
        );
        station.log.record(Event::Check { check: "check".into(), file, exit, capture, sha256 })?;
        outcome.result.as_ref().err().map_or(Ok(()), |halt| self.log.outlive(halt))?;
        let (kind, how) = match outcome.result {
            Ok(127) if lacks_a_program(&outcome.printed) => {
                (ErrorKind::Unavailable, "could not run".into())
            }
            Ok(code) => {
                let report = &outcome.printed[outcome.printed.len().saturating_sub(REPORT_BYTES)..];
                return Ok(Ok(
                    json!({ "passed": code == 0, "report": String::from_utf8_lossy(report) }),
                ));
            }
            Err(halt @ Halt::TimedOut) => {
                (ErrorKind::Timeout, format!("{halt}: `timeout` is {} s", timeout.as_secs()))
            }
            Err(halt) => (ErrorKind::Unavailable, halt.to_string()),
        };
        Ok(Err(Error::new(
            kind,
            format!("{script} {how}.\n{}", excerpt(&outcome.printed, REASON_BYTES / 2)).trim_end(),
        )))
    }

    async fn commit(&self, station: &Station, message: String) -> Worked {
        let mut branch = self.branch.lock().await;
        let (job, view, before) = (self.job.clone(), station.slots.view.clone(), branch.clone());
        let commit = move || {
            job.repository()?.commit(&view, before.as_ref(), &as_text(&job.input), &message)
        };
        let (after, committed) = match tokio::task::spawn_blocking(commit).await? {
            Ok(made) => made,
            Err(error) => return Ok(Err(Error::new(ErrorKind::Unavailable, error))),
        };
        let Branch { name, tip } = after.clone();
        if branch.replace(after).is_none() {
            station.log.record(Event::BranchOpened { branch: name.clone() })?;
        }
        station.log.record(Event::BranchTip { branch: name.clone(), tip: tip.clone() })?;
        Ok(Ok(if committed {
            json!({ "committed": true, "sha": tip, "branch": name })
        } else {
            json!({ "committed": false, "branch": name })
        }))
    }
}
