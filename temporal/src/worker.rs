//! `worker`.

use std::num::NonZeroU16;
use std::time::Duration;

use clap::Args;
use lockgate_runtime::{Runtime, StopHandle};
use temporalio_client::Client;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Worker, WorkerOptions};

use crate::activity::ItemActivities;
use crate::store::Store;
use crate::workflow::BatchWorkflow;

/// The workflow's own tasks are quick, and there is one at a time for each batch.
const OTHER_SLOTS: usize = 8;

#[derive(Args)]
pub struct WorkerArgs {
    /// How many items this worker runs at once
    #[arg(long, value_name = "COUNT", default_value = "8")]
    jobs: NonZeroU16,
    /// Let items work on the git repository at exactly this URL. It can be repeated
    #[arg(long, value_name = "URL")]
    allow_repo: Vec<String>,
}

/// Works until `stop` is used. The runs that are going are then stopped and uploaded, for other workers.
pub async fn work(
    args: WorkerArgs,
    queue: &str,
    client: Client,
    store: Store,
    runtime: Runtime,
    stop: StopHandle,
) -> anyhow::Result<u8> {
    let slots = TunerHolder::builder()
        .activity_task_slot_supplier(FixedSizeSlotSupplier::new(args.jobs.get().into()))
        .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(OTHER_SLOTS))
        .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(OTHER_SLOTS))
        .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(OTHER_SLOTS))
        .build();
    let options = WorkerOptions::new(queue)
        .tuner(slots)
        .graceful_shutdown_period(Duration::ZERO)
        // A cancellation reaches a run only in the answer to a heartbeat.
        .max_heartbeat_throttle_interval(Duration::from_secs(2))
        .register_workflow::<BatchWorkflow>()?
        .register_activities(ItemActivities { store, runtime, repositories: args.allow_repo })
        .build();
    let temporal = temporalio_sdk::Runtime::from_current_tokio(Default::default())?;
    let mut worker = Worker::new(&temporal, client, options)?;
    let shut_down = worker.shutdown_handle();
    let on_stop = async {
        stop.stopped().await;
        shut_down();
        std::future::pending().await
    };
    eprintln!("Working on the queue {queue:?}.");
    tokio::select! {
        ended = worker.run() => Ok(ended.map(|()| 0)?),
        never = on_stop => never,
    }
}
