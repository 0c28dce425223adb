//! What a whole run has spent, its children included. Passing a limit stops the run.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lockgate_sandbox::fs::DiskQuota;
use lockgate_sandbox::{Ends, Halt, Limit, Memory};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::batch_state::{BatchHalt, BatchState};
use crate::failure::{Failure, Outcome};
use crate::limits::RunLimits;
use crate::stop::{StopHandle, StopReason};

pub(crate) struct Budget {
    pub limits: RunLimits,
    pub stop: StopHandle,
    pub disk: Arc<DiskQuota>,
    pub memory: Arc<Memory>,
    batch: Option<Arc<BatchState>>,
    /// The bytes that count against the disk quota without having been reserved there.
    unreserved_bytes: Arc<AtomicU64>,
    tokens: AtomicU64,
    dollars: Mutex<f64>,
    turns: AtomicU64,
    stages: AtomicU64,
    stage_permits: Arc<Semaphore>,
    helper_permits: Semaphore,
}

impl Budget {
    /// Guests' large files go in `scratch`. The record counts what it writes in `record_bytes`.
    pub fn new(
        limits: RunLimits,
        stop: StopHandle,
        scratch: &Path,
        record_bytes: Arc<AtomicU64>,
        batch: Option<Arc<BatchState>>,
    ) -> Self {
        Self {
            limits,
            stop,
            batch,
            disk: DiskQuota::new(scratch, limits.disk_bytes, record_bytes.clone()),
            memory: Memory::new(limits.memory_bytes, limits.total_memory_bytes),
            unreserved_bytes: record_bytes,
            tokens: AtomicU64::default(),
            dollars: Mutex::default(),
            turns: AtomicU64::default(),
            stages: AtomicU64::default(),
            stage_permits: Semaphore::new(limits.agents as usize).into(),
            helper_permits: Semaphore::new(1),
        }
    }

    pub fn spend_tokens(&self, count: u64) -> Outcome<()> {
        self.spend(&self.tokens, count, self.limits.tokens, "tokens (--max-tokens)")
    }

    pub fn spend_dollars(&self, dollars: f64) -> Outcome<()> {
        self.batch.iter().for_each(|batch| batch.spend(dollars));
        let mut spent = self.dollars.lock();
        *spent += dollars;
        // A sum that is over only by rounding has not passed the limit.
        match self.limits.cost.filter(|most| *spent > most + 1e-9) {
            Some(most) => Err(self.stop_at(Limit::dollars("cost (--max-cost)", most))),
            None => Ok(()),
        }
    }

    /// Halts the run's batch, if it is in one, since no other run would fare better with the provider.
    pub fn halt_batch(&self, why: impl FnOnce() -> String) -> Outcome<()> {
        if let Some(batch) = &self.batch {
            batch.halt.get_or_init(|| BatchHalt::Provider(why()));
        }
        self.check_batch()
    }

    fn check_batch(&self) -> Outcome<()> {
        let why = match self.batch.as_ref().and_then(|batch| batch.halt.get()) {
            None => return Ok(()),
            Some(BatchHalt::Spent(_)) => "It has spent its --max-cost.".into(),
            Some(BatchHalt::Provider(words)) => words.clone(),
        };
        self.stop.because(StopReason::Batch(why));
        Err(Failure::stopped(&self.stop))
    }

    pub fn spend_turn(&self) -> Outcome<()> {
        self.check_batch()?;
        self.spend(&self.turns, 1, self.limits.turns, "model replies (--max-turns)")
    }

    pub fn spend_stage(&self) -> Outcome<()> {
        self.spend(&self.stages, 1, self.limits.stages, "stage runs (--max-stages)")
    }

    fn spend(&self, used: &AtomicU64, amount: u64, most: u64, what: &'static str) -> Outcome<()> {
        let before = used.update(Relaxed, Relaxed, |used| used.saturating_add(amount));
        if before.saturating_add(amount) > most {
            return Err(self.stop_at(Limit::count(what, most)));
        }
        Ok(())
    }

    /// Counts bytes that are on the disk already. The next check stops the run if they do not fit.
    pub fn count_disk(&self, bytes: u64) {
        self.unreserved_bytes.fetch_add(bytes, Relaxed);
    }

    /// Holds room on the disk until the result is dropped.
    pub fn reserve_disk(&self, bytes: u64) -> Outcome<impl Sized + use<>> {
        self.disk.reserve(bytes).map_err(|limit| self.stop_at(limit))
    }

    /// Stops the whole run, because it passed `limit`.
    pub fn stop_at(&self, limit: Limit) -> Failure {
        self.stop.because(StopReason::Budget(limit));
        Failure::stopped(&self.stop)
    }

    /// Fails if the run has been stopped. Call it before anything new starts.
    pub fn check_not_stopped(&self) -> Outcome<()> {
        // The record's own writes are counted but never refused, so this is where they can end it.
        self.reserve_disk(0)?;
        self.stop.reason().map_or(Ok(()), |_| Err(Failure::stopped(&self.stop)))
    }

    /// Fails if what halted a guest ends the whole run.
    pub fn propagate_fatal(&self, halt: &Halt) -> Outcome<()> {
        match halt {
            Halt::Cancelled => Err(Failure::stopped(&self.stop)),
            Halt::Limit(limit) if limit.ends == Ends::Run => Err(self.stop_at(limit.clone())),
            _ => Ok(()),
        }
    }

    /// Waits for a stage's turn to work, which lasts until the permit is dropped.
    pub async fn stage_permit(&self) -> Option<OwnedSemaphorePermit> {
        self.stage_permits.clone().acquire_owned().await.ok()
    }

    /// Waits until no other helper process is running, so that its cap on memory is the run's.
    pub async fn helper_permit(&self) -> Option<SemaphorePermit<'_>> {
        self.helper_permits.acquire().await.ok()
    }
}
