//! The Temporal activity that takes one item to its result. Its error is a fault of the machinery, which
//! Temporal retries. A verdict is a result, and is never retried.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use lockgate_batch::{Attempted, ItemResult, attempt, is_of_the_item};
use lockgate_record::{ChildLink, Entry, Event, Run, Summary};
use lockgate_runtime::formats::flowfile::Catalogue;
use lockgate_runtime::home::Settings;
use lockgate_runtime::workspace::{CloneError, clone_into};
use lockgate_runtime::{
    Batch, BatchHalt, BatchInput, Code, Dollars, Observer, RunOptions, Runtime, StartError,
    StopHandle, Workflow,
};
use serde::{Deserialize, Serialize};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use crate::archive::{Packer, unpack};
use crate::job::{
    StartId, Stopped, Target, Task, costs_of, fault_of_intelligence, repository_of, results_of,
    runs_of,
};
use crate::store::Store;

const HEARTBEAT_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub struct ItemCall {
    pub id: StartId,
    pub index: u32,
    pub dollars_left: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct ItemEnd {
    /// What the item has cost, beyond what its start had counted before.
    pub dollars: f64,
    pub stopped: Option<Stopped>,
}

pub struct ItemActivities {
    pub store: Store,
    pub runtime: Runtime,
    /// The git URLs that an item's `in` may name.
    pub repositories: Vec<String>,
}

#[activities]
impl ItemActivities {
    #[activity(name = "LockgateItem")]
    pub async fn run_item(
        self: Arc<Self>,
        context: ActivityContext,
        call: ItemCall,
    ) -> Result<ItemEnd, ActivityError> {
        let stop = StopHandle::default();
        let beating = async {
            loop {
                // A heartbeat with no details cannot fail to be encoded.
                let _ = context.record_heartbeat(()).await;
                tokio::select! {
                    () = tokio::time::sleep(HEARTBEAT_TIME) => {}
                    () = context.cancelled(), if !stop.is_stopped() => stop.cancel(),
                }
            }
        };
        let ended = tokio::select! {
            ended = Box::pin(self.finish(&call, &stop)) => ended,
            never = beating => never,
        };
        ended.map_err(|error| {
            eprintln!(
                "Item {} of the batch {:?} is not finished: {:?}",
                call.index,
                call.id.batch,
                format!("{error:#}")
            );
            anyhow::anyhow!("{error:#}").into()
        })
    }
}

impl ItemActivities {
    async fn finish(&self, call: &ItemCall, stop: &StopHandle) -> anyhow::Result<ItemEnd> {
        let task: Task = self.store.get_json(&call.id.task(call.index)).await?;
        let batch_id = &call.id.batch;
        let scratch = tempfile::tempdir()?;
        let result = match self.open_batch(call, &task, scratch.path()).await {
            Ok((batch, input)) => {
                let earlier = self
                    .download_runs(&runs_of(batch_id, &task.key), &scratch.path().join("runs"))
                    .await?;
                match self
                    .attempt_uploading(&batch, &task, batch_id, &input, &earlier, stop)
                    .await?
                {
                    Attempted::Finished(result) => *result,
                    Attempted::Left => return self.leave(&batch, &task, batch_id, &earlier).await,
                }
            }
            Err(error) if is_of_the_item(&error) => {
                ItemResult::of_refusal(&task.item, error.to_string())
            }
            Err(error) => return Err(error.into()),
        };
        self.store.put_json(&format!("{}/{}", results_of(batch_id), task.key), &result).await?;
        Ok(ItemEnd { dollars: result.cost.unwrap_or(0.0) - task.counted_dollars, stopped: None })
    }

    /// Notes what an item that was stopped has cost.
    async fn leave(
        &self,
        batch: &Batch,
        task: &Task,
        batch_id: &str,
        earlier: &[PathBuf],
    ) -> anyhow::Result<ItemEnd> {
        let before = earlier.iter().filter_map(|run| Run::read(run).summary.tokens.spend.dollars());
        let dollars = before.sum::<f64>() + batch.spent();
        self.store.put_json(&format!("{}/{}", costs_of(batch_id), task.key), &dollars).await?;
        let stopped = match batch.halt() {
            Some(BatchHalt::Spent(_)) => Stopped::Spent,
            Some(BatchHalt::Provider(words)) => {
                eprintln!("The batch {batch_id:?} is stopped: {words:?}");
                Stopped::Provider
            }
            // If it is this worker that is ending, another takes the item.
            None => bail!("its run was stopped"),
        };
        Ok(ItemEnd { dollars: dollars - task.counted_dollars, stopped: Some(stopped) })
    }

    /// Reads the workflow and the item's repository into `scratch`. No grant or limit comes from the job,
    /// but for the cost that is left, which can only stop a run sooner.
    async fn open_batch(
        &self,
        call: &ItemCall,
        task: &Task,
        scratch: &Path,
    ) -> Result<(Batch, BatchInput), StartError> {
        let target: Target = self.store.get_json(&call.id.target()).await?;
        let archive = self.store.get(&call.id.workflow()).await?;
        let mut options = RunOptions::default();
        options.limits.max_cost = call.dollars_left.map(Dollars);
        let (runtime, allowed, item, scratch) = (
            self.runtime.clone(),
            self.repositories.clone(),
            task.item.clone(),
            scratch.to_owned(),
        );
        let open = move || {
            if let Some(sentence) = fault_of_intelligence(&item) {
                return Err(StartError::Unfit(sentence.into()));
            }
            let workspace = item
                .place
                .map(|place| clone(&place, &allowed, &scratch.join("in"), &runtime))
                .transpose()?;
            let may_choose = Settings::read(runtime.home())?.grants.only_intelligence.is_none();
            let input = BatchInput {
                request: item.request,
                workspace,
                intelligence: item.intelligence.filter(|_| may_choose),
            };
            let workflow = unpacked(target, &archive, &scratch.join("workflow"))?;
            let batch = match runtime.batch(workflow, options, &input) {
                Err(StartError::Refused(faults))
                    if input.intelligence.is_some()
                        && faults.iter().any(|it| it.code == Code::IntelligenceUnresolved) =>
                {
                    return Err(StartError::Refused(faults));
                }
                // Whatever else this home lacks for it, every item would lack.
                read => read.context("this worker cannot run the workflow")?,
            };
            Ok((batch, input))
        };
        spawn_blocking(open).await?
    }

    /// The directories of the runs under `folder` in the store, as far as each was uploaded.
    async fn download_runs(&self, folder: &str, into: &Path) -> anyhow::Result<Vec<PathBuf>> {
        let mut runs: Vec<PathBuf> = Vec::new();
        for key in self.store.list(folder).await? {
            let run = into.join(key.split('/').next().unwrap_or_default());
            unpack(&self.store.get(&format!("{folder}/{key}")).await?, &run)?;
            runs.push(run);
        }
        runs.dedup();
        Ok(runs)
    }

    /// Runs the item, and uploads its run after each stage and at its end.
    async fn attempt_uploading(
        &self,
        batch: &Batch,
        task: &Task,
        batch_id: &str,
        input: &BatchInput,
        earlier: &[PathBuf],
        stop: &StopHandle,
    ) -> anyhow::Result<Attempted> {
        let watcher = Arc::new(StageWatcher::default());
        let over = StopHandle::default();
        let running = async {
            let attempted = attempt(batch, &task.item, input, earlier, watcher.clone(), stop).await;
            over.cancel();
            attempted
        };
        let uploading = async {
            let mut packer = Packer::default();
            for part in 0_u32.. {
                tokio::select! {
                    () = watcher.sealed.notified() => {}
                    () = over.stopped() => {}
                }
                let is_last = over.is_stopped();
                if let Some(run) = watcher.run.get() {
                    let archive = tokio::task::block_in_place(|| {
                        packer.pack(&self.runtime.home().runs().join(run))
                    });
                    let key = format!("{}/{run}/{part:08}.tar", runs_of(batch_id, &task.key));
                    let uploaded = async { self.store.put(&key, archive?).await }.await;
                    match uploaded {
                        Err(error) if is_last => return Err(error),
                        // A file may have moved meanwhile. The next archive has all of them.
                        Err(_) => packer = Packer::default(),
                        Ok(()) => {}
                    }
                }
                if is_last {
                    break;
                }
            }
            Ok(())
        };
        let (attempted, uploaded) = tokio::join!(running, uploading);
        uploaded?;
        Ok(attempted?)
    }
}

fn unpacked(target: Target, archive: &[u8], folder: &Path) -> Result<Workflow, StartError> {
    let plain = |name: &str| {
        ensure!(
            !name.is_empty()
                && !name.contains('/')
                && !name.starts_with('.')
                && !name.ends_with(".md"),
            "the store has a path for a workflow's name"
        );
        Ok(name.to_owned())
    };
    Ok(match target {
        Target::Assembly { name, flow } => {
            let root = folder.join(plain(&name)?);
            unpack(archive, &root).context("the workflow cannot be unpacked")?;
            let flow = flow.as_deref().map(plain).transpose()?;
            Workflow::assembly(root.join(flow.unwrap_or_default()).to_string_lossy())
        }
        Target::Flow { name } => {
            unpack(archive, folder).context("the workflow cannot be unpacked")?;
            let checked = Catalogue::of_snapshot(folder.into()).check(&plain(&name)?);
            Workflow::CheckedFlow(checked.map_err(StartError::Flow)?.into())
        }
    })
}

/// Puts the commit that `place` names into the new `folder`, if its URL is one of `allowed`.
fn clone(
    place: &str,
    allowed: &[String],
    folder: &Path,
    runtime: &Runtime,
) -> Result<PathBuf, StartError> {
    let (url, commit) = repository_of(place).map_err(|why| StartError::Unfit(why.into()))?;
    if !allowed.iter().any(|own| own == url) {
        return Err(StartError::Unfit(
            "The worker's operator has not allowed the item's repository, with --allow-repo."
                .into(),
        ));
    }
    std::fs::create_dir(folder).context("no folder can be made for the repository")?;
    match clone_into(folder, url, Some(commit), runtime.environment()) {
        Ok(_) => Ok(folder.into()),
        Err(CloneError::NoSuchCommit) => {
            Err(StartError::Unfit("The item's repository has no such commit.".into()))
        }
        Err(error) => {
            Err(anyhow::Error::from(error).context("the item's repository cannot be cloned").into())
        }
    }
}

#[derive(Default)]
struct StageWatcher {
    run: OnceLock<String>,
    sealed: Notify,
}

impl Observer for StageWatcher {
    fn recorded(&self, lineage: &[ChildLink], entry: &Entry, _: &Summary) {
        match &entry.event {
            Event::RunStart(start) if lineage.is_empty() => _ = self.run.set(start.run.clone()),
            Event::StageEnd { .. } => self.sealed.notify_one(),
            _ => {}
        }
    }
}
