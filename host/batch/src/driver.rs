//! Running a batch's items on this machine, some at once.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lockgate_record::{ChildLink, Entry, Event, Run, Summary};
use lockgate_runtime::{Batch, BatchHalt, Home, Observer, Signal, StartError, StopHandle};
use tokio::task::JoinSet;

use crate::attempt::{Attempted, attempt};
use crate::items::Item;
use crate::ledger::Ledger;
use crate::results::ItemResult;

/// How far a batch is, over all its starts.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub items: usize,
    /// The items that have a result, the failed ones included.
    pub done: usize,
    pub failed: usize,
    pub dollars: f64,
}

impl Progress {
    /// What earlier starts have done of `items`.
    pub fn so_far(items: &[Item], ledger: &Ledger) -> Self {
        let earlier = items.iter().filter_map(|item| ledger.earlier_success(item));
        let failed = earlier.clone().filter(|is_success| !is_success).count();
        Self {
            items: items.len(),
            done: earlier.count(),
            failed,
            dollars: ledger.earlier_dollars(),
        }
    }

    /// The exit code of a start that has come this far, and that `signal` may have stopped.
    pub fn exit_code(self, signal: Option<Signal>) -> u8 {
        let is_unfinished = self.done < self.items;
        match signal.filter(|_| is_unfinished) {
            Some(signal) => 128 + signal as u8,
            None if self.failed > 0 => 1,
            None => 2 * u8::from(is_unfinished),
        }
    }

    pub fn count(&mut self, result: &ItemResult) {
        self.done += 1;
        self.failed += usize::from(!result.is_success());
    }
}

/// Why a start ended.
pub enum BatchEnd {
    /// Every item has a result.
    Done,
    /// The caller's handle stopped it.
    Stopped,
    Halted(BatchHalt),
    /// Something failed that no item could do without.
    Broken(StartError),
}

/// What the tasks of one start share.
struct Start {
    batch: Arc<Batch>,
    ledger: Ledger,
    /// The folder that holds the file of items.
    folder: PathBuf,
    runs: PathBuf,
    stop: StopHandle,
    broken: OnceLock<StartError>,
}

/// Runs those `items` of `file` that have no result in `ledger`, `jobs` at a time, and adds their
/// results to it. `report` is told of each, and once before the first.
pub async fn run_all(
    batch: Arc<Batch>,
    (items, file): (Vec<Item>, &Path),
    (ledger, home): (Ledger, &Home),
    jobs: usize,
    stop: &StopHandle,
    mut report: impl FnMut(Progress, Option<&ItemResult>),
) -> (Progress, BatchEnd) {
    let mut progress = Progress::so_far(&items, &ledger);
    let cut = ledger
        .cut_runs()
        .filter_map(|run| Run::read(&home.runs().join(run)).summary.tokens.spend.dollars());
    batch.count_spent(progress.dollars + cut.sum::<f64>());
    report(Progress { dollars: batch.spent(), ..progress }, None);
    let folder = file.parent().unwrap_or(file).into();
    let start = Arc::new(Start {
        batch,
        ledger,
        folder,
        runs: home.runs(),
        stop: stop.clone(),
        broken: OnceLock::new(),
    });
    let mut to_do = items.into_iter().filter(|item| start.ledger.earlier_success(item).is_none());
    let mut tasks = JoinSet::new();
    loop {
        let is_open =
            !stop.is_stopped() && start.batch.halt().is_none() && start.broken.get().is_none();
        for item in to_do.by_ref().take(if is_open { jobs - tasks.len() } else { 0 }) {
            tasks.spawn(start.clone().finish(item));
        }
        let Some(ended) = tasks.join_next().await else { break };
        match ended.map_err(StartError::from).flatten() {
            Ok(Attempted::Finished(result)) => {
                progress.count(&result);
                report(Progress { dollars: start.batch.spent(), ..progress }, Some(&result));
            }
            Ok(Attempted::Left) => {}
            Err(error) => _ = start.broken.set(error),
        }
    }
    drop(to_do);
    progress.dollars = start.batch.spent();
    let halt = start.batch.halt().cloned();
    let end = match (Arc::into_inner(start).and_then(|start| start.broken.into_inner()), halt) {
        _ if progress.done == progress.items => BatchEnd::Done,
        (Some(error), _) => BatchEnd::Broken(error),
        (None, Some(halt)) => BatchEnd::Halted(halt),
        (None, None) => BatchEnd::Stopped,
    };
    (progress, end)
}

impl Start {
    async fn finish(self: Arc<Self>, item: Item) -> Result<Attempted, StartError> {
        let fingerprint = item.fingerprint(&self.batch.name());
        let earlier: Vec<PathBuf> =
            self.ledger.cut_runs_of(&item, &fingerprint).map(|run| self.runs.join(run)).collect();
        let journalist =
            Arc::new(JournalWriter { start: self.clone(), id: item.id.to_string(), fingerprint });
        let attempted = attempt(
            &self.batch,
            &item,
            &item.input(&self.folder),
            &earlier,
            journalist,
            &self.stop,
        )
        .await?;
        if let Attempted::Finished(result) = &attempted {
            self.ledger.add(result).map_err(unwritable)?;
        }
        Ok(attempted)
    }
}

fn unwritable(error: std::io::Error) -> StartError {
    anyhow::Error::from(error).context("the batch's results cannot be written").into()
}

/// Notes a run in the journal as it starts.
struct JournalWriter {
    start: Arc<Start>,
    id: String,
    fingerprint: String,
}

impl Observer for JournalWriter {
    fn recorded(&self, lineage: &[ChildLink], entry: &Entry, _: &Summary) {
        if let (Event::RunStart(run), []) = (&entry.event, lineage)
            && let Err(error) = self.start.ledger.note_start(
                self.id.clone(),
                self.fingerprint.clone(),
                run.run.clone(),
            )
        {
            let _ = self.start.broken.set(unwritable(error));
        }
    }
}
