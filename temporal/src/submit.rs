//! `submit`.

use std::collections::HashMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use lockgate_batch::{Item, ItemResult, Ledger, Progress, check_items, put_on, read_items};
use lockgate_record::EventTime;
use lockgate_runtime::formats::assembly::Purpose;
use lockgate_runtime::{
    BatchInput, Code, Diagnostic, Dollars, RunOptions, Runtime, StartError, StopHandle, TimeLimit,
    Workflow,
};
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{Client, WorkflowStartOptions};

use crate::archive::Packer;
use crate::job::{
    StartId, Stopped, Target, Task, costs_of, fault_of_intelligence, repository_of, results_of,
};
use crate::store::Store;
use crate::workflow::{BatchWorkflow, Plan};

const REQUESTS_AT_ONCE: usize = 16;
const POLL_TIME: Duration = Duration::from_secs(2);
const SILENT_TIME: Duration = Duration::from_secs(30);
/// How long workers get to stop and upload their runs.
const CANCEL_TIME: Duration = Duration::from_secs(15);
/// Temporal lets one workflow have 2,000 activities pending.
const MAX_JOBS: u16 = 1000;

#[derive(Args)]
pub struct SubmitArgs {
    /// An assembly's flow, or a flow file
    target: String,
    /// JSON Lines or CSV, as for `lockgate batch run`. An item's `in` is GIT-URL#COMMIT
    items: PathBuf,
    /// The file that gets one line of JSON for each finished item
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How many items may be in flight, over all the workers
    #[arg(long, value_name = "COUNT", default_value = "64")]
    jobs: NonZeroU16,
    /// What the whole batch may cost, in US dollars, over all its starts
    #[arg(long, value_name = "DOLLARS")]
    max_cost: Option<Dollars>,
    /// How long this command may let the batch go on, such as 90m
    #[arg(long, value_name = "TIME")]
    deadline: Option<TimeLimit>,
    /// Put every agent on this intelligence of the workers', unless its item names one
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Do the items that have failed again
    #[arg(long)]
    retry_failed: bool,
}

/// Prints to stderr. Other people's text never reaches a terminal as a control sequence.
pub fn say(text: &str) {
    eprintln!("{}", text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{FFFD}"));
}

/// A batch on its way, and the items that have no result yet.
struct Submission {
    client: Client,
    store: Store,
    ledger: Ledger,
    batch: String,
    workflow_name: String,
    /// The items that are left, by their keys.
    left: HashMap<String, Item>,
    progress: Progress,
    stop: StopHandle,
}

/// Returns the exit code.
pub async fn submit(
    args: SubmitArgs,
    queue: &str,
    client: Client,
    store: Store,
    runtime: Runtime,
    stop: StopHandle,
) -> anyhow::Result<u8> {
    ensure!(args.jobs.get() <= MAX_JOBS, "--jobs can be {MAX_JOBS} at most");
    let mut items = read_items(&args.items).map_err(StartError::Refused)?;
    put_on(args.model.as_ref(), &mut items);
    check_for_workers(&items, &args.items, &runtime)?;
    let (target, archive) = pack_workflow(&args, &items, &runtime)?;
    let workflow_name = match &target {
        Target::Assembly { name, flow: Some(flow) } => format!("{name}/{flow}"),
        Target::Assembly { name, .. } | Target::Flow { name } => name.clone(),
    };
    let mut ledger = Ledger::open(&args.out, runtime.home())?;
    ledger.take_on(&items, &workflow_name, &args.items, args.retry_failed)?;
    let batch = format!("lockgate-{}", ledger.name()?);
    let progress = Progress::so_far(&items, &ledger);
    let left = items.into_iter().filter(|item| ledger.earlier_success(item).is_none());
    let left = left.map(|item| (ledger.key_of(&item, &workflow_name), item)).collect();
    let mut submission =
        Submission { client, store, ledger, batch, workflow_name, left, progress, stop };
    say(&format!("The batch is the Temporal workflow {}.", submission.batch));
    args.deadline.iter().for_each(|time| submission.stop.cancel_after(time.0));

    // An earlier start may still be going. How it ends says nothing of this one.
    let mut stopped = submission.follow().await?.filter(|_| submission.stop.is_stopped());
    if !submission.left.is_empty() && !submission.stop.is_stopped() {
        let plan = submission.upload(&args, &target, archive).await?;
        let options = WorkflowStartOptions::new(queue, &submission.batch).build();
        submission.client.start_workflow(BatchWorkflow::run, plan, options).await?;
        stopped = submission.follow().await?;
    }
    if !submission.left.is_empty() {
        say(&format!(
            "{} The same command goes on with the {} left.",
            why(stopped),
            submission.left.len()
        ));
    }
    println!("{}", counts(submission.progress));
    Ok(submission.progress.exit_code(submission.stop.signal()))
}

fn why(stopped: Option<Stopped>) -> &'static str {
    match stopped {
        Some(Stopped::Spent) => "The batch has spent its --max-cost.",
        Some(Stopped::Provider) => {
            "A provider has turned down a worker's key, or has no quota left. That worker's log says which."
        }
        Some(Stopped::Broken) => {
            "An item failed at each attempt, through no fault of its own. The workers' logs say why, and so does the workflow's history in Temporal."
        }
        Some(Stopped::Cancelled) | None => "The batch was cancelled, or passed its --deadline.",
    }
}

fn counts(Progress { items, done, failed, dollars }: Progress) -> String {
    format!("{done} of {items} done, {failed} failed, ${:.4} spent on those", dollars.abs())
}

fn check_for_workers(items: &[Item], file: &Path, runtime: &Runtime) -> Result<(), StartError> {
    let fault_of_request = runtime.request_check()?;
    let fault = items.iter().find_map(|item| {
        let sentence = fault_of_request(&item.request)
            .or_else(|| fault_of_intelligence(item))
            .or_else(|| repository_of(item.place.as_ref()?).err())?;
        Some(
            Diagnostic::new(Code::RequestInvalid, file.to_string_lossy(), sentence)
                .at_line(Some(item.line)),
        )
    });
    fault.map_or(Ok(()), |fault| Err(fault.into()))
}

/// Checks the workflow as far as can be done without a worker's home, and packs its files.
fn pack_workflow(
    args: &SubmitArgs,
    items: &[Item],
    runtime: &Runtime,
) -> anyhow::Result<(Target, Vec<u8>)> {
    let copy = tempfile::tempdir()?;
    let target = if let Workflow::CheckedFlow(checked) = runtime.find(&args.target, None)? {
        checked.write_to(copy.path())?;
        let name = checked.flow.name.clone();
        let batch = runtime.batch(
            Workflow::CheckedFlow(checked),
            RunOptions::default(),
            &BatchInput::default(),
        )?;
        let bare =
            items.iter().map(|item| Item { place: None, intelligence: None, ..item.clone() });
        check_items(&batch, &Vec::from_iter(bare), &args.items).map_err(StartError::Refused)?;
        Target::Flow { name }
    } else {
        let job =
            runtime.check(RunOptions::default().invocation(args.target.clone()), Purpose::Plan);
        let job = job.map_err(StartError::Refused)?;
        ensure!(
            job.assembly.slots.is_empty(),
            "the assembly has slots, which no worker could supply"
        );
        job.assembly.snapshot.write_to(copy.path())?;
        let name = job.name.rsplit('/').next().unwrap_or_default().trim_start_matches('.').into();
        Target::Assembly { name, flow: job.flow_name(job.flow) }
    };
    Ok((target, Packer::default().pack(copy.path())?))
}

impl Submission {
    /// Puts the workflow and the items that are left into the store, as a new start.
    async fn upload(
        &self,
        args: &SubmitArgs,
        target: &Target,
        archive: Vec<u8>,
    ) -> anyhow::Result<Plan> {
        let id = StartId {
            batch: self.batch.clone(),
            start: EventTime::now().0.as_nanosecond().to_string(),
        };
        let costs: HashMap<String, f64> =
            self.fetch_left(&costs_of(&self.batch)).await?.into_iter().collect();
        self.store.put(&id.workflow(), archive).await?;
        self.store.put_json(&id.target(), target).await?;
        let mut left = Vec::from_iter(&self.left);
        left.sort_by_key(|(_, item)| item.line);
        let uploads = (0..).zip(&left).map(async |(index, (key, item))| {
            let task = Task {
                item: (*item).clone(),
                key: key.to_string(),
                counted_dollars: costs.get(*key).copied().unwrap_or(0.0),
            };
            self.store.put_json(&id.task(index), &task).await
        });
        stream::iter(uploads).buffer_unordered(REQUESTS_AT_ONCE).try_collect::<()>().await?;
        let spent = self.progress.dollars + costs.values().sum::<f64>();
        let dollars_left = args.max_cost.map(|most| most.0 - spent);
        Ok(Plan {
            id: id.clone(),
            next_index: 0,
            count: left.len().try_into()?,
            jobs: args.jobs.get(),
            dollars_left,
        })
    }

    /// What the store's `folder` has for the items that are left, by their keys.
    async fn fetch_left<T: serde::de::DeserializeOwned>(
        &self,
        folder: &str,
    ) -> anyhow::Result<Vec<(String, T)>> {
        let keys =
            self.store.list(folder).await?.into_iter().filter(|key| self.left.contains_key(key));
        let fetches = keys.map(async |key| {
            self.store.get_json(&format!("{folder}/{key}")).await.map(|value| (key, value))
        });
        stream::iter(fetches).buffer_unordered(REQUESTS_AT_ONCE).try_collect().await
    }

    /// Adds the results that have come since this was last done.
    async fn gather(&mut self) -> anyhow::Result<()> {
        let results = self.fetch_left::<ItemResult>(&results_of(&self.batch)).await?;
        for (key, result) in &results {
            let Some(item) = self.left.remove(key) else { continue };
            let fingerprint = item.fingerprint(&self.workflow_name);
            self.ledger
                .add(&ItemResult { id: item.id, fingerprint, ..result.clone() })
                .context("the results cannot be written")?;
            self.progress.count(result);
            self.progress.dollars += result.cost.unwrap_or(0.0);
        }
        if !results.is_empty() {
            say(&counts(self.progress));
        }
        Ok(())
    }

    fn why_silent(&self) -> String {
        format!(
            "No result has come for {} seconds. If the runs do not take so long, see that a worker \
             is on the batch's queue. This shows the queue, and why any item is being retried:\n\
             temporal workflow describe --workflow-id {}",
            SILENT_TIME.as_secs(),
            self.batch
        )
    }

    /// Gathers results until the batch's Temporal workflow has ended, if there is one. A signal cancels it.
    async fn follow(&mut self) -> anyhow::Result<Option<Stopped>> {
        let handle = self.client.get_workflow_handle::<BatchWorkflow>(&self.batch);
        let stop = self.stop.clone();
        let mut ended = std::pin::pin!(async {
            loop {
                match handle.get_result(Default::default()).await {
                    Err(WorkflowGetResultError::Rpc(_)) if stop.is_stopped() => {
                        bail!("the Temporal server is gone, so the batch may go on when it is back")
                    }
                    // The server may be starting again, and the workflow outlasts that.
                    Err(WorkflowGetResultError::Rpc(status)) => {
                        say(&format!("Waiting for the Temporal server: {}", status.message()));
                        tokio::time::sleep(POLL_TIME).await;
                    }
                    Err(WorkflowGetResultError::NotFound(_)) => return Ok(None),
                    ended => return Ok(ended.unwrap_or(Some(Stopped::Cancelled))),
                }
            }
        });
        let mut ending = std::pin::pin!(async {
            stop.stopped().await;
            let cannot = "the batch cannot be cancelled, and goes on";
            handle.cancel(Default::default()).await.context(cannot)?;
            // Only a worker can carry out a cancellation, and there may be none.
            tokio::time::sleep(CANCEL_TIME).await;
            handle.terminate(Default::default()).await.context(cannot)?;
            std::future::pending().await
        });
        let mut pause = POLL_TIME;
        let mut last_result = Some(Instant::now());
        loop {
            tokio::select! {
                stopped = &mut ended => return self.gather().await.and(stopped),
                failed = &mut ending => return failed,
                () = tokio::time::sleep(pause) => {
                    let began = Instant::now();
                    let left = self.left.len();
                    if let Err(error) = self.gather().await {
                        say(&format!("The batch goes on, but its results must wait: {error:#}"));
                    }
                    if self.left.len() < left {
                        last_result = Some(began);
                    } else if last_result.take_if(|time| time.elapsed() > SILENT_TIME).is_some() {
                        say(&self.why_silent());
                    }
                    // A listing takes longer as the batch grows.
                    pause = POLL_TIME.max(began.elapsed() * 4);
                }
            }
        }
    }
}
